"""Every format says which --set its numbers come from."""

import csv
import io

import pytest

import simtune
from lab import cli, run_here, write_sweep
from papers import report, table

SET = "config.train.rate=2"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    search = {"sampler": "grid", "space": {"boost.weight": {"values": [1]}}}
    variants = {"base": {"boost.enabled": False}, "tuned": {}}
    sections = {"variants": variants, "search": search, "evaluate": {"metrics": ["quality"]}}
    run_here(sweep := write_sweep(folder, **sections), folder / "home")
    run_here(sweep, folder / "home", [SET])
    run_here(write_sweep(folder, "only"), folder / "home", [SET])
    return folder / "home"


def test_the_files_own_results_are_shown_with_one_line_on_the_later_run(home):
    own, later = (
        cli("results", "lab", "--json", "--split", "test", "--home", home, *more)
        for more in ([], ["--latest"])
    )
    assert (own.json()[0]["quality"], own.json()[0]["overrides"]) == (105, [])
    assert (later.json()[0]["quality"], later.json()[0]["overrides"]) == (109, [SET])
    [line] = own.err.splitlines()
    assert "--latest" in line and SET in line and later.err == ""


def test_a_sweep_that_only_ran_with_overrides_shows_and_names_them(home):
    outcome = cli("results", "only", "--home", home)
    assert f"only was run with --set {SET}" in outcome.out and outcome.err == ""
    assert simtune.results("only", home=home).overrides.tolist() == [[SET]] * 2


@pytest.mark.parametrize("options", [[], ["--trials"], ["--verdicts"]])
@pytest.mark.parametrize("form", ["table", "csv", "json", "latex", "markdown"])
def test_every_format_names_them(home, form, options):
    command = ("results", "lab", "--home", home, "--format", form, *options)
    assert SET not in cli(*command).out and SET in cli(*command, "--latest").out


def test_the_report_and_each_of_its_files_name_them(home, tmp_path):
    report(home, tmp_path, "lab", "--latest", "--no-mlflow")
    assert table(tmp_path, "ablation")[0]["Quality"] == "109.00"
    for path in [tmp_path / "report.html", *(tmp_path / "paper").glob("*/*")]:
        assert SET.encode() in path.read_bytes(), path


def test_a_sample_of_the_later_run_is_read_back_from_it(scored, tmp_path):
    sweep = scored.sweep | {"name": "twice"}
    run_here(sweep, scored.home)
    better = scored.sweep["variants"]["better"]["outputs"][0]["hypothesis"]
    run_here(sweep, scored.home, [change := f"config.data.test.target={better}"])
    command, path = ("sample", "twice", "--latest", "--home", scored.home), tmp_path / "s.csv"
    said = cli(*command, "--output", path).out
    assert change in said and "--latest" in said.splitlines()[-1]
    header, *rows = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
    assert any("unicorn" in row[header.index("reference")] for row in rows)
    path.write_text("id,hallucinated\n" + "".join(f"{row[0]},no\n" for row in rows))
    assert cli(*command, "--read", path, "--json").json()[0]["overrides"] == [change]
