"""What `report` and `sample` write, replace and leave alone."""

import errno
import stat

import pytest

from lab import cli, run_here, sweep_of, write_sweep
from papers import report
from simtune.writing import LISTING

SEARCH = {"sampler": "grid", "space": {"boost.weight": {"values": [1]}}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    run_here(sweep_of("first", search=SEARCH, evaluate={"metrics": ["cost"]}), home)
    run_here(sweep_of("second", evaluate={"metrics": ["quality"]}), home)
    return home


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_report_replaces_a_report_and_nothing_else(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, sweep = ("report", "second", "--home", home, "--no-mlflow"), write_sweep(tmp_path)
    before = sweep.read_bytes()
    refused = cli(*command, "--output", sweep)
    assert refused.status == 2 and "lab.yaml is there" in refused.err
    assert sweep.read_bytes() == before
    assert cli(*command).status == cli(*command).status == 0
    # As the report of the sweep `First` would be, where the file system ignores case.
    (tmp_path / "second.html").rename("first.html")
    assert cli("report", "first", *command[2:]).status == 2
    assert cli(*command, "--output", "first.html").status == 0
    assert names(tmp_path) == {"lab.yaml", "first.html"}


@pytest.mark.parametrize("listed", [True, False])
def test_a_paper_keeps_the_users_files_and_none_of_an_earlier_sweep(home, tmp_path, listed):
    paper = tmp_path / "paper"
    paper.mkdir()
    paper.chmod(0o775)
    report(home, tmp_path, "first", "--no-mlflow")
    assert {"optuna.log", "figures/cost.pdf", "tables/first-test.tex"} < names(paper)
    if not listed:
        (paper / LISTING).unlink()
    edited = paper / "tables" / "first-valid.tex"
    edited.write_text(edited.read_text().replace("default", r"\textbf{default}"))
    users = {"main.tex", "figures/model.pdf", "figures/model.csv", "tables/data.csv"}
    for name in users:
        (paper / name).write_text("mine\n")
    report(home, tmp_path, "second", "--no-mlflow")
    tables = ("ablation", "second-test", "second-valid", "second-cost-and-failures")
    assert names(paper) == {
        *(LISTING, "index.md", "tables/first-valid.tex", *users),
        *(f"figures/quality.{suffix}" for suffix in ("pdf", "svg", "csv")),
        *(f"tables/{name}.{suffix}" for name in tables for suffix in ("tex", "md", "csv")),
    }
    assert "textbf" in edited.read_text() and stat.S_IMODE(paper.stat().st_mode) == 0o775


def test_a_store_that_cannot_be_written_to_is_reported_on(home, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    # Modes do not stop root, as whom tests may run.
    monkeypatch.setattr("simtune.store.storage.Storage.put", refuse)
    outcome = cli("report", "second", "--home", home, "--output", tmp_path / "page.html")
    assert outcome.status == 0 and outcome.err.startswith("warning: ")
    assert (tmp_path / "page.html").read_text("utf-8").endswith("</html>")
