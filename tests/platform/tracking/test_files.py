"""Files in MLflow: where they lie, and when a report is shown."""

import shutil
import stat

import pytest
from mlflow import MlflowClient
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from lab import run_here, sweep_of
from lab.tracking import copy_database, embedded, files, mirror, report, runs, write
from simtune import stored
from simtune.store.store import Store
from simtune.tracking.attachments import keep_report
from simtune.tracking.database import embedded_uri
from simtune.tracking.outdated import outdated_sweeps


def test_all_that_is_written_follows_the_umask(store):
    written = [p for top in store.home.glob("mlflow*") for p in (top, *top.rglob("*"))]
    assert {"mlflow.db", "config.json"} <= {path.name for path in written}
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in written}
    assert modes == {(True, 0o775), (False, 0o664)}


def test_attachments_go_to_the_mlflow_that_the_sweep_used(client, store, tmp_path):
    run_here(sweep_of("elsewhere", tracking={"uri": embedded_uri(store)}), tmp_path / "home")
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / "table.txt").write_text("105")
    assert (
        stored.attach(
            [stored.read_sweep("elsewhere", tmp_path / "home")],
            tmp_path / "report",
            tmp_path / "home",
        )
        is None
    )
    [sweep] = runs(client, "elsewhere", "sweep").values()
    assert "table.txt" in [file.path for file in client.list_artifacts(sweep.info.run_id)]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_store_keeps_its_artifacts_whatever_its_path_holds(store, tmp_path, move):
    old, new = Store(tmp_path / "a%20b?c"), tmp_path / "d%2Fe? #f"
    copy_database(store, old.home)
    keep_report(old, [run_here(sweep_of("moved"), old.home)], report(tmp_path, page="105"))
    assert write(Store(old.home), "moved", embedded_uri(old)) is None
    move(old.home, new)
    _artifact_repos_cache.clear()  # a real writer is a new process
    moved = Store(new)
    assert outdated_sweeps(moved, ["moved"], embedded(moved)) == ["moved"]
    assert write(moved, "moved", embedded_uri(moved)) is None
    assert outdated_sweeps(moved, ["moved"], embedded(moved)) == []
    shutil.rmtree(old.home, ignore_errors=True)
    client = MlflowClient(embedded_uri(moved))
    assert files(client, "moved") == {"page": "105"}

    shutil.rmtree(new / "mlflow-artifacts")
    assert outdated_sweeps(moved, ["moved"], embedded(moved)) == ["moved"]
    assert write(moved, "moved", embedded_uri(moved)) is None
    assert files(client, "moved") == {"page": "105"}
    assert {path.name for path in tmp_path.iterdir()} == {new.name, "report"}


def test_a_report_is_shown_only_while_its_numbers_are_current(client, store, tmp_path):
    def shown(record):
        mirror(client, store, record)
        [sweep], [model] = (runs(client, "shown", kind).values() for kind in ("sweep", "model"))
        assert model.data.tags["mlflow.parentRunId"] == sweep.info.run_id
        return files(client, "shown")

    record, other = (run_here(sweep_of(name), store.home) for name in ("shown", "other"))
    keep_report(store, [record], report(tmp_path / "1", page="105", figure="old"))
    keep_report(store, [record, other], report(tmp_path / "2", both="105, 105"))
    assert shown(record) == {"page": "105", "figure": "old", "both": "105, 105"}
    keep_report(store, [record], report(tmp_path / "3", page="105 again"))
    assert shown(run_here(sweep_of("shown"), store.home)) == {
        "page": "105 again",
        "both": "105, 105",
    }
    run_here(sweep_of("other", seeds=[2]), store.home)
    assert shown(record) == {"page": "105 again"}
    assert shown(run_here(sweep_of("shown", config={"train.rate": 2}), store.home)) == {}


def test_a_run_with_set_neither_replaces_the_files_own_nor_passes_for_it(client, store, tmp_path):
    def run(*overrides, **options):
        record = run_here(sweep_of("set"), store.home, overrides, **options)
        mirror(client, store, record)
        assert outdated_sweeps(store, ["set"], embedded(store)) == []
        return record

    def results(name):
        found = runs(client, name, "result").values()
        return [(run.data.tags["overrides"], run.data.metrics["quality"]) for run in found]

    run("config.train.rate=21")
    assert results("set") == [("config.train.rate=21", 185)]
    run(stop_after=0)
    assert ("config.train.rate=21", 185) not in results("set")
    own = run()
    ids = {each.info.run_id for each in runs(client, "set").values()}
    keep_report(store, [own], report(tmp_path / "1", page="105"))
    keep_report(store, [run("config.train.rate=22")], report(tmp_path / "2", page="189"))
    mirror(client, store, own)
    assert (results("set"), results("set --set")) == ([("", 105)], [("config.train.rate=22", 189)])
    assert (files(client, "set"), files(client, "set --set")) == ({"page": "105"}, {"page": "189"})
    run("config.train.rate=21")
    assert results("set --set") == [("config.train.rate=21", 185)]
    assert files(client, "set --set") == {}
    run()
    assert {each.info.run_id for each in runs(client, "set").values()} == ids
    assert runs(client, "set --set") == {} and files(client, "set") == {"page": "105"}
