"""Results by length and by a user's groups, and further kinds of BLEU, against sacreBLEU."""

import copy
import csv
import html
import io
import json
import random
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

import pytest
from pytest import approx
from sacrebleu import corpus_bleu

import simtune
from lab import cli, run_here
from papers import report, table
from simtune.comparing.sentences import Sentences
from simtune.stored import read_sweep, result_rows
from simtune_trainables.data.toy import toy_pairs

ODD = "=SUM(A1) <b>50% & a_b"
DOMAINS = ["news", "talks", ODD] * 24 + ["rare"] * 3 + ["", "news", ""]
PAIRS = list(toy_pairs("test"))[: len(DOMAINS)]
SOURCES, REFERENCES = ([pair[side] for pair in PAIRS] for side in (0, 1))
EDGE, SEEDS, KS = 7, (1, 2), (1, 3)
LENGTHS = [f"1–{EDGE}" if len(source.split()) <= EDGE else f"{EDGE + 1}+" for source in SOURCES]
KINDS = {"bleu": {}, "bleu_char": {"tokenize": "char", "lowercase": True}}


def output(system, seed, k):
    """Words are wrong or in capitals at a rate that depends on the system and on the domain."""
    rng, rates = random.Random(f"{system}{seed}{k}"), {"base": 0.4, "new": 0.2}
    return [
        " ".join(
            rng.choice(["unicorn", word.upper()])
            if rng.random() < rates[system] / (1 + (domain == "news"))
            else word
            for word in reference.split()
        )
        for reference, domain in zip(REFERENCES, DOMAINS, strict=True)
    ]


def delays(k):
    return [[min(k + n, len(s.split())) for n in range(len(r.split()))] for s, r in PAIRS]


def members(grouping, group):
    labels = {"length": LENGTHS, "domain": DOMAINS}[grouping]
    return [index for index, label in enumerate(labels) if label == group]


def peer(metric, system, seed, k, chosen):
    outputs = output(system, seed, k)
    texts = [outputs[n] for n in chosen], [[REFERENCES[n] for n in chosen]]
    return corpus_bleu(*texts, **KINDS[metric]).score


@dataclass
class Grouped:
    folder: Path
    sweep: dict

    def results(self, *options):
        return cli("results", "grouped", "--home", self.folder / "home", *options)


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grouped")
    test = {"source": write(folder / "de", SOURCES), "target": write(folder / "en", REFERENCES)}
    test["groups"] = {"domain": write(folder / "domains", DOMAINS)}

    def entry(system, seed, k):
        timed = (" ".join(map(str, own)) for own in delays(k))
        hypothesis = write(folder / f"{system}{seed}{k}", output(system, seed, k))
        files = {"hypothesis": hypothesis, "delays": write(folder / f"delays{k}", timed)}
        return files | {"seed": seed, "latency": k}

    sweep = {
        "name": "grouped",
        "trainable": "outputs",
        "config": {"data": {"corpus": "toy", "source": "de", "target": "en", "test": test}},
        "variants": {
            name: {"outputs": [entry(name, seed, k) for seed in SEEDS for k in KS]}
            for name in ("base", "new")
        },
        "seeds": list(SEEDS),
        "evaluate": {
            "metrics": ["bleu", "al", "anticipation"],
            "analyses": ["length"],
            "length": {"edges": [EDGE]},
            "bleu_kinds": {name.removeprefix("bleu_"): o for name, o in KINDS.items() if o},
        },
    }
    record = run_here(sweep, folder / "home")
    assert record.state == "done", record.cells
    return Grouped(folder, sweep)


@pytest.fixture(scope="module")
def rows(grouped):
    return grouped.results("--groups", "--json").json()


@pytest.fixture(scope="module")
def paper(grouped):
    return report(grouped.folder / "home", grouped.folder, "grouped", "--no-mlflow")


def test_each_groups_bleu_is_sacrebleus_on_its_sentences(grouped, rows):
    by_seed = grouped.results("--groups", "--seeds", "--json").json()
    checked = [row for row in (*rows, *by_seed) if row["metric"] in KINDS]
    assert len(checked) == (2 + 4) * 2 * len(KS) * len(KINDS) * (1 + len(SEEDS))
    for row in checked:
        chosen, seeds = members(row["grouping"], row["group"]), [row["seed"]]
        scores = [
            peer(row["metric"], row["variant"], seed, row["latency"], chosen)
            for seed in (seeds if row["seed"] else SEEDS)
        ]
        assert row["value"] == approx(statistics.fmean(scores), abs=1e-9), row
        assert (row["sentences"], row["seeds"]) == (len(chosen), len(scores))


def test_an_interval_is_that_of_the_groups_own_sentences(rows):
    def lagging(index, k):
        own, source = delays(k)[index], len(SOURCES[index].split())
        counted = own[: own.index(source) + 1] if source in own else own
        return statistics.fmean(d - n * source / len(own) for n, d in enumerate(counted))

    timed = [row for row in rows if row["metric"] == "al"]
    assert {row["group"] for row in timed if row["low"] is None} == {"rare"}
    for row in (row for row in timed if row["low"] is not None):
        values = [lagging(n, row["latency"]) for n in members(row["grouping"], row["group"])]
        margin = 1.96 * statistics.pstdev(values) / len(values) ** 0.5
        assert row["value"] == approx(statistics.fmean(values))
        assert row["high"] - row["value"] == approx(margin, rel=0.1)


def test_a_difference_is_the_mean_over_the_curve_of_that_groups_differences(grouped):
    found = grouped.results("--groups", "--verdicts", "--json").json()
    own = {row["group"]: row for row in found if row["metric"] == "bleu"}
    assert list(own) == [*sorted(set(LENGTHS)), "news", "talks", ODD]
    for group, row in own.items():
        chosen = members(row["grouping"], group)
        gaps = [
            peer("bleu", "new", seed, k, chosen) - peer("bleu", "base", seed, k, chosen)
            for seed in SEEDS
            for k in KS
        ]
        assert (row["system"], row["against"]) == ("new", "base")
        assert row["low"] < row["difference"] == approx(statistics.fmean(gaps))


def test_each_sentences_groups_are_details_of_its_row(grouped):
    row = read_sweep("grouped", home := grouped.folder / "home").finals[0].rows[0]
    details = Sentences(home).details(row)
    assert details["group_length"] == LENGTHS
    assert details["group_domain"] == [domain or None for domain in DOMAINS]


def test_every_format_has_the_same_numbers(grouped, rows):
    first = next(row for row in rows if row["group"] == ODD)
    shown = f"{first['value']:.2f} ({first['low']:.2f} to {first['high']:.2f})"
    names = {"table": ODD, "markdown": r"\<b\>50%", "latex": r"50\% \& a\_b"}
    for form, name in names.items():
        lines = grouped.results("--groups", "--format", form).out.splitlines()
        assert any(shown in line and name in line for line in lines), form
    cells = list(csv.DictReader(io.StringIO(grouped.results("--groups", "--format=csv").out)))
    assert [float(cell["value"]) for cell in cells] == [row["value"] for row in rows]
    assert cells[rows.index(first)]["group"] == f"'{ODD}"
    frame = simtune.results("grouped", home=grouped.folder / "home", groups=True)
    assert frame.value.tolist() == [row["value"] for row in rows]


def test_the_summary_has_the_groups_and_each_bleu_with_its_signature(grouped):
    text = " ".join(grouped.results().out.split())
    assert "Setting BLEU BLEU (char) AL" in text
    assert "bleu signature: nrefs:1|case:mixed|eff:no|tok:13a" in text
    assert "bleu char signature: nrefs:1|case:lc|eff:no|tok:char" in text
    assert "latency unit" not in text
    assert "BLEU by length in source words (grouped: test)" in text
    assert "Sentences 25 24 24 3" in text and "In no group: 2 sentences." in text


def test_each_kind_of_bleu_is_sacrebleus_and_is_compared_on_sentences(grouped):
    for row in grouped.results("--json").json():
        for name in KINDS:
            where = row["variant"], row["seed"], row["latency"], range(len(PAIRS))
            assert row[name] == approx(peer(name, *where))
        assert "tok:char" in row["bleu_char_signature"] and "tok:13a" in row["bleu_signature"]
    record = read_sweep("grouped", home := grouped.folder / "home")
    assert Sentences(home).score(record, record.finals[0].rows[0], "bleu_char")


def test_the_papers_files_hold_the_tables_and_the_figures(paper, rows):
    def own(grouping, variant, k):
        wanted = {"grouping": grouping, "metric": "bleu", "variant": variant, "latency": k}
        return {row["group"]: row for row in rows if wanted.items() <= row.items()}

    for grouping, drawn in (("length", sorted(set(LENGTHS))), ("domain", ["news", "talks", ODD])):
        points = [p for p in table(paper, f"bleu_by_{grouping}", "figures") if "new" in p["line"]]
        assert [point["x"].lstrip("'") for point in points] == drawn
        for point, group in zip(points, drawn, strict=True):
            row = own(grouping, "new", 1)[group]
            assert (point["line"], float(point["y"])) == ("new at setting 1", approx(row["value"]))
            assert max(0, row["value"] - float(point["margin"])) == approx(row["low"])
    sizes, base, *_ = table(paper, "grouped-test-by-domain")
    assert (sizes["news"], base["news"]) == (
        "25",
        f"{own('domain', 'base', 1)['news']['value']:.2f}",
    )
    assert len(table(paper, "grouped-test-by-domain-all")) == 4 * 2 * len(KS)
    assert len(table(paper, "grouped-test-by-domain-differences")) == 3
    index = (paper / "paper" / "index.md").read_text("utf-8")
    assert "Groups of fewer than 10 sentences are left out" in index and "tok:char" in index


def test_the_page_names_the_groups_under_its_figure(paper):
    page = (paper / "report.html").read_text("utf-8")
    drawn = re.search(r'data-figure="([^"]*)"></div><figcaption>BLEU by domain', page)[1]
    figure = json.loads(html.unescape(drawn))
    ticks = [tick.replace("<br>", " ") for tick in figure["layout"]["xaxis"]["ticktext"]]
    assert ticks == ["news", "talks", html.escape(ODD)]
    assert [(own["mode"], len(own["error_y"]["array"])) for own in figure["data"]] == [
        ("markers", 3)
    ] * 2


def test_an_edit_to_the_groups_or_a_further_bleu_costs_nothing_else(grouped):
    sweep, home = copy.deepcopy(grouped.sweep) | {"name": "edited"}, grouped.folder / "home"
    sweep["config"]["data"]["test"]["groups"] = write(grouped.folder / "halves", "ab" * 39)
    sweep["evaluate"]["length"] = {"edges": [4, 5], "side": "reference"}
    record = run_here(sweep, home)
    assert record.built == {"groups": 2}
    assert result_rows(record) == result_rows(read_sweep("grouped", home))
    found = cli("results", "edited", "--home", home, "--groups", "--json").json()
    long = sum(len(reference.split()) > 5 for reference in REFERENCES)
    sizes = {(row["grouping"], row["group"]): row["sentences"] for row in found}
    assert (sizes["group", "a"], sizes["length", "6+"]) == (39, long)
    sweep["evaluate"]["bleu_kinds"]["intl"] = {"tokenize": "intl"}
    assert run_here(sweep, home).built == {"scoring": 2 * len(SEEDS) * len(KS)}


def test_test_sets_and_variants_with_other_groups_are_kept_apart(grouped):
    data, folder = copy.deepcopy(grouped.sweep["config"]["data"]), grouped.folder
    plain = {side: data["test"][side] for side in ("source", "target")}
    data["test"] = {"a": data["test"], "b": plain}
    outputs = [{"hypothesis": str(folder / "base11"), "test": name} for name in "ab"]
    other = {"data.test.a.groups.domain": write(folder / "one", ["news"] * len(PAIRS))}
    config, variants = {"data": data, "outputs": outputs}, {"base": {}, "other": other}
    sweep = {"name": "two", "trainable": "outputs", "config": config, "variants": variants}
    run_here(sweep | {"evaluate": {"metrics": ["bleu"]}}, folder / "home")
    asked = "results", "two", "--home", folder / "home", "--groups"
    found = [row for row in cli(*asked, "--json").json() if row["metric"] == "bleu"]
    assert {(row["split"], row["system"], row["sentences"]) for row in found} == {
        *(("a", "base", size) for size in (25, 24, 3)),
        ("a", "other", len(PAIRS)),
    }
    assert "Results by domain (two: a), for other" in cli(*asked).out
    assert cli(*asked, "--verdicts", "--json").json() == []
    refused = cli(*asked, "--split", "b")
    assert refused.status == 2 and "no results by group on b; add length" in refused.err
