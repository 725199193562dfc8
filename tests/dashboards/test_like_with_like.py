"""Only results that were measured alike meet, and what is undefined stays so."""

import csv
import io

import pytest

import simtune
from lab import cli, run_here, sweep_of
from papers import drawn, four, report, table
from papers.recipe import mean_or_zero
from simtune_dashboards.report.content import Content


def content(home, *sweeps, split=None):
    return Content([run_here(sweep, home) for sweep in sweeps], split, None, home)


def systems(found, name):
    return [[row[0] for row in each.rows] for stem, each in found.tables() if stem == name]


def lines(found, name):
    return [[line.name for line in each.lines] for each in found.figures if each.name == name]


@pytest.mark.parametrize(
    ("config", "obstacle"),
    [
        ({"tests": ["talks"]}, "test sentences differ"),
        ({"scoring_version": 2}, "other versions"),
        ({"decoding_version": 2}, "other versions"),
        ({"unit": "character"}, "units"),
    ],
)
def test_sweeps_measured_differently_share_no_figure_table_or_front(tmp_path, config, obstacle):
    found = content(tmp_path, four("a"), four("b", config))
    apart = [["a: base", "a: new"], ["b: base", "b: new"]]
    assert lines(found, "bleu") == lines(found, "hr") == systems(found, "ablation") == apart
    assert systems(found, "pareto") == [["a: new at setting 1"], ["b: new at setting 1"]]
    across = [c for c in found.comparisons if c.curve.record is not c.baseline.record]
    assert across and all(c.estimate is None and obstacle in c.obstacle for c in across)


def test_sweeps_measured_alike_share_them_in_whatever_order_they_list_their_test_sets(tmp_path):
    theirs = four("b", {"tests": ["y", "x"]}, variants={"best": {"gain": 2}})
    found = content(tmp_path, four("a", {"tests": ["x", "y"]}), theirs)
    together = [["a: base", "a: new", "b: best"]]
    assert lines(found, "bleu") == systems(found, "ablation") == together
    assert systems(found, "pareto") == [["b: best at setting 1"]]


def test_other_sentences_under_the_same_name_get_figures_and_a_front_of_their_own(scored, tmp_path):
    data, better = scored.sweep["config"]["data"], scored.sweep["variants"]["better"]
    test = data["test"] | {"target": better["outputs"][0]["hypothesis"]}
    other = {"name": "easy", "config": {"data": data | {"test": test}}, "variants": {"own": better}}
    run_here(scored.sweep | other, scored.home)
    report(scored.home, tmp_path, "made-up", "easy", "--no-mlflow")
    assert drawn(tmp_path, "bleu-2") == {"easy: own"} and "easy: own" not in drawn(tmp_path, "bleu")
    front = [row["System"] for row in table(tmp_path, "pareto")]
    assert front == ["made-up: better at setting 1", "made-up: better at setting 3"]


def components(home, sweep):
    [found] = (each for name, each in content(home, sweep).tables() if name == "components")
    return {row[1]: row[3:] for row in found.rows if row[0] == "base"}


def test_an_empty_subset_has_no_score(tmp_path, monkeypatch):
    monkeypatch.setattr("simtune.comparing.sentences.ratio", mean_or_zero)
    assert components(tmp_path, four("a", {"fails": False})) == {
        "all": ["25.00", "0.00"],
        "hallucinated": ["–", "–"],
        "clean": ["25.00", "0.00"],
    }


def test_no_model_is_split_by_its_own_failures_where_there_is_another_seed(tmp_path):
    assert components(tmp_path, four("a"))["hallucinated"] == ["10.00", "100.00"]
    found = components(tmp_path, four("a", seeds=[1, 2]))
    assert found["hallucinated"] == ["15.00 ± 7.07", "0.00 ± 0.00"]


def test_a_figure_draws_no_interval_where_no_noise_is_known(tmp_path):
    [figure, _] = content(tmp_path, sweep_of()).figures
    assert figure.lines[0].margins is None and "interval" not in figure.caption
    [figure, _] = content(tmp_path, sweep_of(seeds=[1, 2])).figures
    assert figure.lines[0].margins == [pytest.approx(12.706 / 2, abs=1e-3)]
    assert figure.caption.endswith("over seeds only.")


def test_a_test_set_that_is_called_test_is_not_taken_for_the_mean(tmp_path):
    run_here(four("a", {"tests": ["test", "longer"]}), tmp_path)
    for options, gain in (([], 5), (["--split", "test"], 4)):
        rows = cli("results", "a", "--verdicts", "--json", "--home", tmp_path, *options).json()
        assert rows[0]["difference"] == pytest.approx(gain)


def test_the_data_that_a_search_chose_by_gives_no_verdict(tmp_path):
    search = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2]}}}
    variants = {"base": {"boost.enabled": False}, "tuned": {}}
    run_here(sweep_of(variants=variants, search=search, seeds=[1, 2]), tmp_path)
    command = ("results", "lab", "--home", tmp_path, "--split")
    assert "helped" in cli(*command, "test").out
    text = cli(*command, "valid").out
    assert "helped" not in text and "verdicts need a test set" in text
    first = cli(*command, "valid", "--verdicts", "--json").json()[0]
    assert (first["verdict"], first["difference"]) == ("exploratory", pytest.approx(8))


def test_every_row_and_table_says_how_its_own_numbers_were_scored(tmp_path):
    run_here(four("a", {"tests": ["x", "y"]}), tmp_path)
    command = ("results", "a", "--home", tmp_path)
    for rows in (
        cli(*command, "--json").json(),
        csv.DictReader(io.StringIO(cli(*command, "--format", "csv").out)),
        simtune.results("a", home=tmp_path).to_dict("records"),
    ):
        assert {(row["split"], row["bleu_signature"], row["latency_unit"]) for row in rows} == {
            ("x", "on x", "word"),
            ("y", "on y", "word"),
            ("test", "on x; on y", "word"),
        }
    text = cli(*command, "--split", "y").out
    assert "bleu signature: on y" in text and "on x" not in text


def test_a_translations_row_has_its_signature_aligner_unit_and_the_references_hr(scored):
    row = cli("results", "made-up", "--json", "--home", scored.home).json()[0]
    assert "tok:13a" in row["bleu_signature"] and "IBM-2" in row["aligner"]
    assert "character" in row["latency_unit"] and 0 <= row["hr_reference"] < 1
