"""`simtune results` in each format, against numbers worked out by hand."""

import csv
import io
import re

import pytest

from lab import cli, run_here, sweep_of

SEARCH = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2, 3]}}}
ODD = ["=1+1", "[bold]x[/bold] :smile:", 'a,"b"', "50%_&#${}\\~^", "-λ 中"]


def results(home, *options):
    outcome = cli("results", "lab", "--home", home, *options)
    assert outcome.status == 0, outcome.err
    return outcome


def table(home, *options):
    """The title, the header and the rows as lists of cells, and the notes."""
    parts = results(home, *options).out.strip().split("\n\n")
    title, grid, notes, *_ = parts[2:] if parts[0].endswith(": verdicts") else parts
    header, _, *rows = grid.splitlines()
    return title, [re.split(r" {2,}", line.strip()) for line in (header, *rows)], notes


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    sweep = sweep_of(
        variants={"base": {"boost.enabled": False}, "tuned": {}},
        search=SEARCH | {"constraints": {"cost": {"max": 2}}},
        seeds=[1, 2, 6],
        evaluate={"latency": [0, 0.1234567], "metrics": ["quality", "thrift"]},
    )
    run_here(sweep, home)
    return home


def test_the_table_has_the_mean_and_sample_deviation_over_seeds(home):
    # Seeds 1, 2 and 6 have mean 3, and deviation √((4 + 1 + 9) / 2) = 2.646.
    title, lines, notes = table(home)
    assert title == "lab: test"
    assert lines == [
        ["Variant", "Setting", "Quality", "Thrift %", "Cost"],
        ["base", "0", "107.00 ± 2.65", "–", "0.0 ± 0.0"],
        ["base", "0.1234567", "107.12 ± 2.65", "–", "0.0 ± 0.0"],
        ["tuned", "0", "115.00 ± 2.65", "50 ± 0", "2.0 ± 0.0"],
        ["tuned", "0.1234567", "115.12 ± 2.65", "50 ± 0", "2.0 ± 0.0"],
    ]
    assert notes.splitlines() == [
        "Higher is better: Quality, Thrift %. Lower is better: Cost.",
        "Mean ± standard deviation over 3 seeds.",
        "Setting is what sets the latency at test time, such as k in wait-k.",
        "Sentences: 7.",
        "Search for tuned: trial 1 won, with boost.weight=2.",
        "origin: synthetic",
    ]


def test_seeds_gives_a_line_for_each_with_an_id_that_show_knows(home):
    title, (header, *rows), _ = table(home, "--seeds", "--split", "valid")
    assert (title, header[:5]) == ("lab: valid", ["Variant", "Model", "Seed", "Setting", "Quality"])
    assert [row[2:5:2] for row in rows[:6:2]] == [["1", "5.00"], ["2", "6.00"], ["6", "10.00"]]
    assert cli("show", rows[-1][1], "--home", home, "--json").json()["seed"] == 6


def test_trials_are_marked_and_scored_as_the_search_saw_them(home):
    _, (_, *rows), notes = table(home, "--trials")
    assert [row[2:6] for row in rows] == [
        ["boost.weight=1", "done", "0", "9.06"],
        ["boost.weight=2", "winner, pareto", "1", "13.06"],
        ["boost.weight=3", "infeasible", "2", "17.06"],
    ]
    assert notes == "Objectives: max quality."


@pytest.mark.parametrize("width", [40, 50])
def test_a_narrow_terminal_loses_nothing_of_the_trials(home, monkeypatch, width):
    _, (header, *rows), _ = table(home, "--trials")
    monkeypatch.setenv("COLUMNS", str(width))
    _, *blocks, _ = results(home, "--trials").out.strip().split("\n\n")
    lines = [line for block in blocks for line in block.splitlines()]
    assert max(map(len, lines)) <= width and len(blocks) > 1
    found = {}
    for block in blocks:
        names, _, *own = (re.split(" {2,}", x) for x in block.splitlines() if x[0] != " ")
        for cells in own:
            found.setdefault(cells[2], {}).update(zip(names, cells, strict=True))
    below = " ".join(line.strip() for line in lines if line[0] == " ")
    for row in (dict(zip(header, cells, strict=True)) for cells in rows):
        assert row.pop("Model") in below and row.pop("Values") in below
        assert found[row["Trial"]] == row


def test_json_has_a_flat_unrounded_row_for_each_model_split_and_latency(home):
    rows = results(home, "--json").json()
    assert len(rows) == 2 * 3 * 2 * 2 and rows == results(home, "--format", "json").json()
    assert re.fullmatch(r"\w{10}-\w{4}", rows[-1].pop("model"))
    assert rows[-1] == {
        **{"variant": "tuned", "cell": "tuned", "curve": "tuned", "against": "base"},
        **{"params": {"boost.weight": 2}, "seed": 6, "split": "test", "latency": 0.1234567},
        **{
            "quality": pytest.approx(118.1234567, abs=1e-9),
            "thrift": 0.5,
            "cost": 2,
            "sentences": 7,
            "overrides": [],
        },
    }
    assert rows[0]["thrift"] is None


@pytest.mark.parametrize("options", [[], ["--trials"], ["--split", "valid"]])
def test_csv_holds_the_same_numbers_as_json(home, options):
    rows = results(home, "--json", *options).json()
    lines = list(csv.DictReader(io.StringIO(results(home, "--format", "csv", *options).out)))
    for line, row in zip(lines, rows, strict=True):
        assert (line["model"], float(line["quality"])) == (row["model"], row["quality"])
        assert line["thrift"] == str(row["thrift"] or "")
        assert line["params.boost.weight"] == str(row["params"].get("boost.weight", ""))


def test_latex_is_a_booktabs_tabular(home):
    lines = [x for x in results(home, "--format", "latex").out.splitlines() if x[0] != "%"]
    assert lines[:5] == [
        r"\begin{tabular}{lrrrr}",
        r"\toprule",
        r"Variant & Setting & Quality & Thrift \% & Cost \\",
        r"\midrule",
        r"base & 0 & 107.00 $\pm$ 2.65 & -- & 0.0 $\pm$ 0.0 \\",
    ]
    assert lines[8:] == [r"\bottomrule", r"\end{tabular}"]


def test_an_unknown_sweep_or_split_is_bad_input(home):
    for words, remedy in ((["lba"], "lab"), (["lab", "--split", "vaild"], "valid")):
        outcome = cli("results", *words, "--home", home)
        assert outcome.status == 2 and f"did you mean {remedy}?" in outcome.err


def test_a_users_text_stays_text(tmp_path):
    run_here(sweep_of(variants={name: {"train.rate": -50} for name in ODD}), tmp_path)
    assert [row[0] for row in table(tmp_path)[1][1:]] == ODD
    text = results(tmp_path, "--format", "csv", "--split", "test").out
    lines = list(csv.DictReader(io.StringIO(text)))
    assert [line["variant"] for line in lines] == ["'=1+1", *ODD[1:4], "'-λ 中"]
    assert (lines[0]["quality"], lines[0]["params.train.rate"]) == ("-99.0", "-50")
    latex = results(tmp_path, "--format", "latex").out
    assert "\n{[}bold{]}x{[}/bold{]} :smile: & " in latex
    assert r"50\%\_\&\#\$\{\}\textbackslash{}\textasciitilde{}\textasciicircum{} & " in latex


def test_control_codes_do_not_reach_the_terminal(tmp_path):
    run_here(sweep_of(grid={"note": ["a\x1b[2Jb\nc"]}), tmp_path)
    assert table(tmp_path)[1][1][:2] == ["default", "note=a [2Jb c"]


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ({"news": 10, "talks": 30}, [["news", "15.00"], ["talks", "35.00"], ["mean", "25.00"]]),
        ({"news": 10, "test": 30}, [["news", "15.00"], ["test", "35.00"]]),
    ],
)
def test_only_a_mean_of_test_sets_is_called_one(tmp_path, tests, expected):
    run_here(sweep_of(config={"tests": tests}), tmp_path)
    _, (_, *rows), notes = table(tmp_path)
    assert [row[1:4:2] for row in rows] == expected
    assert "One seed, so seed variance is unmeasured." in notes


def test_a_sweep_without_test_sets_shows_validation_and_says_so(tmp_path):
    run_here(sweep_of(config={"tests": {}}), tmp_path)
    title, lines, _ = table(tmp_path)
    assert (title, lines[1][2]) == ("lab: valid", "5.00")


def test_every_format_says_that_a_sweep_is_incomplete(tmp_path):
    run_here(sweep_of(seeds=[1, 2]), tmp_path)
    variants = {"whole": {}, "half": {"train.rate": 2}}
    run_here(sweep_of("part", variants=variants), tmp_path)
    run_here(sweep_of(variants=variants, seeds=[1, 2]), tmp_path, stop_after=0)
    _, lines, notes = table(tmp_path)
    assert [line[:4] for line in lines] == [
        ["Variant", "Seeds", "Setting", "Quality"],
        ["whole", "2", "0", "105.50 ± 0.71"],
        ["half", "1", "0", "109.00"],
    ]
    assert "Incomplete: half" in notes and "over 2 seeds" not in notes
    assert "Incomplete: half" in results(tmp_path, "--trials").out
    for output in ("csv", "latex", "json"):
        assert "Incomplete: half" in results(tmp_path, "--format", output).err
