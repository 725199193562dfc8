"""Published numbers in the report: always marked, and never judged. All sources are made up."""

import re

import pytest

from lab import cli, run_here, sweep_of
from papers import four, report, table
from simtune.stored import read_sweep
from simtune_dashboards.report.content import Content

CITATION = "A. Nobody & <b>N. One</b> (2999), Table 0"
TABLE = (
    "system,AL,BLEU,HR,csd\nLantern,4,99.0,0,-\nLantern,0.5,90.123,0,-\nLantern,2.5,95,0,-\n"
    "=Moth,-,98,-,-\n"
)
LANTERN, MOTH = "Lantern, Nobody 2999 (cited)", "=Moth, Nobody 2999 (cited)"


def source(folder, text, **more):
    (path := folder / f"{len(list(folder.glob('*.csv')))}.csv").write_text(text)
    return {"file": str(path), "citation": CITATION, **more}


def content(home, *names, split=None):
    return Content([read_sweep(name, home) for name in names], split, None, home)


def cited(found):
    """For each figure of quality, its cited lines."""
    figures = (figure for figure in found.figures if figure.name == "quality")
    return [[line.name for line in figure.lines if line.style.cited] for figure in figures]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The cited systems beat ours on everything. Their file is gone before the report is made."""
    home = tmp_path_factory.mktemp("cited")
    run_here(four("plain", seeds=[1, 2]), home)
    published = {"Nobody 2999": source(home, TABLE)}
    assert run_here(four("cites", seeds=[1, 2], published=published), home).built == {}
    (home / "0.csv").unlink()
    return report(home, home, "cites", "--no-mlflow", "--latency", 2)


def test_they_are_a_curve_a_level_line_and_rows_with_the_published_digits(made):
    points = [(r["line"], r["x"], r["y"], r["margin"]) for r in table(made, "bleu", "figures")]
    assert points[4:] == [
        (LANTERN, "0.5", "90.123", ""),
        (LANTERN, "2.5", "95.0", ""),
        (LANTERN, "4.0", "99.0", ""),
        (f"'{MOTH}", "", "98.0", ""),
    ]
    assert {row["line"] for row in table(made, "csd", "figures")} == {"base", "new"}
    rows = [(r["System"], r["AL"], r["BLEU"], r["HR"]) for r in table(made, "ablation")]
    assert rows[2:] == [(LANTERN, "2.5", "95", "0"), (f"'{MOTH}", "", "98", "")]
    assert [r["BLEU"] for r in table(made, "cites-cited-numbers")] == ["99.0", "90.123", "95", "98"]


def test_they_are_marked_wherever_they_stand(made):
    files = [path for path in (made / "paper").rglob("*") if path.suffix in (".csv", ".md", ".tex")]
    texts = [path.read_text("utf-8") for path in (*files, made / "report.html")]
    for options in ([], ["--format", "latex"], ["--format", "markdown"]):
        texts.append(cli("results", "cites", "--home", made, *options).out)
        assert LANTERN in texts[-1] and "(2999), Table 0" in texts[-1]
    after = [found for text in texts for found in re.findall(r"(?:Lantern|Moth), (.{19})", text)]
    assert set(after) == {"Nobody 2999 (cited)"}
    assert "<b>N. One" not in (made / "report.html").read_text("utf-8")
    found = content(made, "cites")
    assert CITATION in found.main_figure.caption
    assert all(CITATION in " ".join(own[0][1].notes) for own in found.at_latency.values())
    assert "(2999), Table 0" in (made / "paper" / "index.md").read_text("utf-8")


def test_verdicts_and_the_front_are_those_of_the_sweep_without_them(made):
    ours, plain = content(made, "cites"), content(made, "plain")
    assert [name for name, _ in ours.sections["verdicts"]] == ["verdicts", "pareto"]
    for part in ("verdicts", "exploratory"):
        assert ours.sections[part] == plain.sections[part]
    assert ours.at_latency.keys() == plain.at_latency.keys()
    for options in (["--verdicts"], []):
        both = (cli("results", n, "--json", "--home", made, *options) for n in ("cites", "plain"))
        assert next(both).json() == next(both).json()


def test_they_stand_only_beside_results_on_their_test_set(tmp_path):
    splits = {"News": "news", "Mean": "test", "Dev": "valid"}
    published = {name: source(tmp_path, "quality\n7", split=s) for name, s in splits.items()}
    run_here(sweep_of(config={"tests": {"news": 1, "talks": 2}}, published=published), tmp_path)
    shown = {None: "Mean", "test": "Mean", "news": "News", "valid": "Dev"}
    for split, name in shown.items():
        assert cited(content(tmp_path, "lab", split=split)) == [[f"{name} (cited)"]]
    talks = content(tmp_path, "lab", split="talks")
    [(_, every)] = talks.sections["published"]
    assert cited(talks) == [[]] and len(every.rows) == 3
    assert "No figure has News, Mean and Dev" in every.notes[-1]


def test_two_sweeps_show_a_shared_table_once_and_not_beside_other_sentences(tmp_path):
    published = {"Nobody": source(tmp_path, "quality\n7")}
    for name in ("first", "second"):
        run_here(sweep_of(name, published=published), tmp_path)
    run_here(sweep_of("other", config={"tests": {"talks": 2}}), tmp_path)
    assert cited(content(tmp_path, "first", "second", "other")) == [["Nobody (cited)"], []]


def test_where_systems_have_different_sentences_the_sweep_must_say_whose(scored, tmp_path):
    data, outputs = scored.sweep["config"]["data"], scored.sweep["variants"]["better"]["outputs"]
    other = {"data.test": data["test"] | {"target": outputs[0]["hypothesis"]}}
    variants = {"first": {"outputs": outputs[1:]}, "second": {"outputs": outputs[1:], **other}}
    published = {
        "Vague": source(tmp_path, "bleu\n7"),
        "Placed": source(tmp_path, "al,bleu\n1,7\n2,8", beside="second"),
    }
    run_here(
        scored.sweep | {"name": "two", "variants": variants, "published": published}, scored.home
    )
    figures = [figure for figure in content(scored.home, "two").figures if figure.name == "bleu"]
    assert [[line.name for line in figure.lines] for figure in figures] == [
        ["first"],
        ["second", "Placed (cited)"],
    ]
    # Each of ours has one latency, and still stands against the cited curve.
    assert figures[1].lines[1].x == [1, 2] and len(figures[1].lines[0].x) == 1
