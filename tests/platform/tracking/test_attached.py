"""What `run` attaches by itself, and where the user's sentences go."""

import json
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

from lab import cli, run_here
from lab.tracking import copy_database, embedded, files, report, runs, write
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.tracking import update
from simtune.tracking.attachments import keep_report
from simtune.tracking.database import embedded_uri
from simtune.tracking.outdated import outdated_sweeps
from simtune.tracking.process import Tracker
from simtune_dashboards.report import attachments

SWEEP = {"name": "texts", "trainable": "papers.subtitles:Subtitles", "config": {"offline": True}}
SENTENCES = '<script class="sentences"'


@pytest.fixture
def own(store, tmp_path, monkeypatch):
    """A store whose writers work in this process."""

    def send(store, names, destination):
        behind = outdated_sweeps(store, names, destination)
        return {name: why for name in behind if (why := write(store, name, destination.uri))}

    monkeypatch.setattr(update, "_send", send)
    copy_database(store, tmp_path)
    Store(tmp_path).create()
    return Store(tmp_path)


def finish(store, **sections):
    """Returns the warnings."""
    warnings = []
    run_here(SWEEP | sections, store.home)
    sweep = Sweep(SWEEP | sections, home=store.home)
    with update.tracked(Store(store.home), sweep, True, warnings.append):
        pass
    return warnings


def result_of(client):
    [result] = runs(client, "texts", "result").values()
    return result


def translations(client):
    run_id = result_of(client).info.run_id
    if client.list_artifacts(run_id):
        return json.loads(Path(client.download_artifacts(run_id, "translations.json")).read_text())
    return None


def test_a_finished_sweep_gets_its_files_once_and_again_when_they_are_lost(own, monkeypatch):
    assert finish(own) == []
    client = MlflowClient(embedded_uri(own))
    table = translations(client)
    assert table["columns"] == ["source", "output", "reference", "test set", "line"]
    assert len(table["data"]) == 24 and {row[3] for row in table["data"]} == {"新闻", "talks"}
    assert ["新闻猫吃鱼2", "the cat eats fish", "", "新闻", 3] in table["data"]
    attached = files(client, "texts")
    # BLEU is the mean of 0 to 11, plus 5.
    assert ",10.50," in attached["results.csv"] and SENTENCES in attached["report.html"]

    monkeypatch.setattr(attachments, "write_attachments", None)
    monkeypatch.setattr(Tracker, "_start", None)
    assert outdated_sweeps(own, ["texts"], embedded(own)) == [] and finish(own) == []
    shutil.rmtree(own.home / "mlflow-artifacts" / result_of(client).info.run_id)
    assert finish(own) == [] and len(translations(client)["data"]) == 24


def test_links_follow_the_sweeps_run_and_keep_what_a_user_wrote(own, tmp_path_factory):
    def linked_sweep():
        [sweep] = runs(client, "texts", "sweep").values()
        note = result_of(client).data.tags["mlflow.note.content"]
        assert note.count("report.html") == 1
        assert f"runs/{sweep.info.run_id}/artifacts/report.html" in note
        return sweep.info.run_id, note

    finish(own)
    client = MlflowClient(embedded_uri(own))
    first, note = linked_sweep()
    client.set_tag(result_of(client).info.run_id, "mlflow.note.content", f"Mine.\n\n{note}")
    fuller = {"report.html": "page", "results.csv": "table", "index.md": "more"}
    folder = report(tmp_path_factory.mktemp("fuller"), **fuller)
    keep_report(own, [own.read_sweep("texts")], folder)
    assert finish(own) == [] and files(client, "texts") == fuller and linked_sweep()[0] == first

    assert finish(own, evaluate={"margins": {"bleu": 3}}) == []
    second, note = linked_sweep()
    assert second != first and "Mine." in note
    assert set(files(client, "texts")) == {"report.html", "results.csv"}


def test_sentences_leave_the_store_only_when_asked(own, store, tmp_path_factory, monkeypatch):
    other = Store(tmp_path_factory.mktemp("other"))
    copy_database(store, other.home)
    client = MlflowClient(embedded_uri(other))
    finish(own)
    assert cli("sync", "--home", own.home, "--uri", embedded_uri(other)).status == 0
    assert files(client, "texts") == {} and translations(client) is None

    elsewhere = {"tracking": {"uri": embedded_uri(other)}}
    assert finish(own, **elsewhere) == [] and translations(client) is None
    assert SENTENCES not in files(client, "texts")["report.html"]
    assert "Translations" not in result_of(client).data.tags["mlflow.note.content"]

    monkeypatch.setenv("SIMTUNE_MLFLOW_TEXT", "1")
    assert finish(own, **elsewhere) == [] and len(translations(client)["data"]) == 24
    assert SENTENCES in files(client, "texts")["report.html"]


def test_a_report_that_cannot_be_kept_is_only_a_warning(own):
    run_here(SWEEP, own.home)
    (own.sweep("texts").path / "reports").touch()
    [warning] = finish(own)
    assert "MLflow gets no report" in warning
    assert len(translations(MlflowClient(embedded_uri(own)))["data"]) == 24
