"""MLflow's runs, for real, as a view of the store."""

import json

import pytest
from mlflow import MlflowClient

from lab import run_here, start, sweep_of
from lab.tracking import SEARCH, history, mirror, runs, write
from simtune.engine.executor import InProcess
from simtune.store.store import Store
from simtune.tracking.database import embedded_uri
from simtune.tracking.keys import legal_key
from simtune.tracking.layout import planned_runs


def test_the_layout(client):
    [sweep] = runs(client, "lab", "sweep").values()
    trials, models, results = (runs(client, "lab", kind) for kind in ("trial", "model", "result"))
    assert (len(trials), len(models), len(results)) == (2, 2, 4)
    for run in (*trials.values(), *models.values()):
        assert run.data.tags["mlflow.parentRunId"] == sweep.info.run_id
        assert "quality" not in run.data.metrics
    assert {run.info.status for run in runs(client, "lab").values()} == {"FINISHED"}
    assert [trials[f"50% [λ] trial {n}"].data.tags["winner"] for n in (0, 1)] == ["false", "true"]

    model, result = models["50% [λ] seed 1"], results["50% [λ] seed 1 latency 1"]
    assert history(client, model, "valid/quality") == [(1, 4), (2, 7), (3, 10), (4, 13)]
    assert model.data.metrics["valid_quality"] == 13.5
    assert result.data.tags["mlflow.parentRunId"] == model.info.run_id
    expected = {"quality": 164, legal_key("news (A)/quality"): 114, "talks/quality": 214}
    assert expected.items() <= result.data.metrics.items()
    expected = {"variant": "50% [λ]", "seed": "1", "latency": "1", "boost.weight": "2.0"}
    assert expected.items() <= result.data.params.items()

    checksum_of_0 = "5feceb66ffc86f38d952786c6d696c79c2dbc239dd4e91b46729d73a27fb57e9"
    assert json.loads(model.data.tags["data_checksums"]) == {checksum_of_0: "level"}
    assert "+" in model.data.tags["code_version"]
    with open(client.download_artifacts(model.info.run_id, "config.json")) as file:  # noqa: PTH123
        assert json.load(file)["boost"]["weight"] == 2


def test_a_live_then_interrupted_then_resumed_training_is_one_run(client, store):
    sweep = sweep_of("resumed", config={"train.rate": 3})
    driver = start(sweep, store.home)
    steps = InProcess.steps(driver)
    for _ in range(3):
        next(steps)
    mirror(client, store, driver.write_record(running=True), alive=True)
    [live] = runs(client, "resumed", "model").values()
    assert (live.info.status, history(client, live, "valid/quality")) == (
        "RUNNING",
        [(1, 4), (2, 7)],
    )
    steps.close()
    mirror(client, store, store.read_sweep("resumed"))  # as after a killed driver
    assert {run.info.status for run in runs(client, "resumed").values()} == {"KILLED"}

    for _ in range(2):
        mirror(client, store, run_here(sweep, store.home))
        [done] = runs(client, "resumed", "model").values()
        assert (done.info.run_id, done.info.status) == (live.info.run_id, "FINISHED")
        assert history(client, done, "valid/quality") == [(1, 4), (2, 7), (3, 10), (4, 13)]
        assert history(client, done, "valid_quality") == [(0, 13)]


def test_a_step_that_was_sent_unrecorded_and_then_trained_again_is_one_point(client, store):
    sweep = sweep_of("repeated", config={"train.rate": 11, "train.keep_last": 2})
    record = run_here(sweep, store.home, stop_after=3)
    mirror(client, store, record)
    [model] = runs(client, "repeated", "model").values()
    # As if the writer had been killed before it noted step 2, and the worker before it saved it.
    tag = "mlflow.simtune.curve"
    client.set_tag(model.info.run_id, tag, model.data.tags[tag].replace("@2", "@1"))
    store.attempt(record.finals[0].attempt).checkpoints()[0].record_file.unlink()
    mirror(client, store, run_here(sweep, store.home))
    assert history(client, model, "valid/quality") == [(1, 12), (2, 23), (3, 34), (4, 45)]


def test_a_new_winner_and_a_dropped_variant_leave_no_stale_result(client, store):
    def results(**sections):
        mirror(client, store, run_here(sweep_of("edited", **sections), store.home))
        return {
            n: run.data.metrics["quality"] for n, run in runs(client, "edited", "result").items()
        }

    variants = {"a": {}, "b": {"boost.enabled": False}}
    first = results(variants=variants, search=SEARCH | {"trials": 1})
    assert first == {"a seed 1 latency 0": 109, "b seed 1 latency 0": 105}
    assert results(variants={"a": {}}, search=SEARCH) == {"a seed 1 latency 0": 113}
    assert results(variants=variants, search=SEARCH) == first | {"a seed 1 latency 0": 113}


def test_a_rebuilt_training_replaces_its_curve(client, store):
    sweep = sweep_of("rebuilt", config={"train.rate": 5})
    for rerun in ((), ["training"]):
        mirror(client, store, run_here(sweep, store.home, rerun=rerun))
    [model], [result] = (runs(client, "rebuilt", kind).values() for kind in ("model", "result"))
    assert len(history(client, model, "train/loss")) == 4
    assert result.data.tags["mlflow.parentRunId"] == model.info.run_id


def test_a_failed_model_shows_its_cause(client, store):
    sweep = sweep_of("broken", config={"fault": {"kind": "crash"}})
    mirror(client, store, run_here(sweep, store.home))
    [model] = runs(client, "broken", "model").values()
    assert model.info.status == "FAILED" and "the flask broke" in model.data.tags["error"]


def test_two_stores_keep_their_own_runs_on_one_server(store, client, tmp_path):
    for seed in (1, 2):
        run_here(sweep_of("shared", seeds=[seed]), tmp_path / str(seed))
        assert write(Store(tmp_path / str(seed)), "shared", embedded_uri(store)) is None
    assert sorted(runs(client, "shared", "model")) == ["default seed 1", "default seed 2"]


@pytest.mark.parametrize("kind", ["database", "folder"])
def test_odd_and_long_names_keep_their_own_values(store, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    uri = embedded_uri(store) if kind == "database" else (tmp_path / "mlruns").as_uri()
    names = ["a//b", "a=b", "a%b", "a_b", "हिन्दी", "x" * 249 + "1", "x" * 249 + "2"]
    tests = {name: 100 * number for number, name in enumerate(names)}
    variants = {"v" * 249 + "1": {}, "v" * 249 + "2": {"train.rate": 2}}
    run_here(sweep_of("odd", config={"tests": tests}, variants=variants), tmp_path)
    assert write(Store(tmp_path), "odd", uri) is None
    results = sorted(
        runs(MlflowClient(uri), "odd", "result").values(), key=lambda r: r.data.metrics["quality"]
    )
    for run, level in zip(results, (5, 9), strict=True):
        assert len(run.info.run_name) <= 250 and run.info.run_name.endswith("seed 1 latency 0")
        apart = [v for key, v in run.data.metrics.items() if key.endswith("/quality")]
        assert sorted(apart) == [level + offset for offset in tests.values()]
        assert sum(key.startswith("tests.") for key in run.data.params) == len(names)


def test_a_result_says_how_each_of_its_test_sets_was_scored(store):
    record = store.read_sweep("lab")
    model = record.finals[0]
    model.notes |= {"bleu_signature": ["valid", "13a", "zh"], "kind": ["a recipe's own"]}
    signatures = {"valid": "valid", "news (A)": "13a", "talks": "zh", "test": "13a; zh"}
    for row in model.rows:
        row.notes = {"bleu_signature": signatures[row.split], "latency_unit": "words"}
    tags = next(r.tags for r in planned_runs(record, False) if r.tags["kind"] == "result")
    assert (tags["bleu_signature"], tags["talks/bleu_signature"]) == ("13a; zh", "zh")
    assert tags["latency_unit"] == "words" and "talks/latency_unit" not in tags
    assert "a recipe's own" in tags.values()


def test_a_deleted_experiment_stays_deleted(client, store):
    theirs = client.create_experiment("taken")
    their_run = client.create_run(theirs).info.run_id
    client.delete_experiment(theirs)
    for name in ("taken", "taken (2)", "taken"):
        mirror(client, store, run_here(sweep_of(name), store.home))
    assert client.get_run(their_run).info.lifecycle_stage == "deleted"
    assert list(runs(client, "taken (2)", "sweep")) == ["taken"]
    assert list(runs(client, "taken (2) (2)", "sweep")) == ["taken (2)"]


def test_code_versions_and_durations_are_those_of_the_stages(client, store, tmp_path):
    record = run_here(sweep_of("timed"), tmp_path)
    day = 86_400
    spans = {"pretraining": (0, 10), "training": (5, 65), "measuring": (day, day + 7)}
    spans["scoring"] = (2 * day, 2 * day + 2)
    for kind, (began, ended) in spans.items():
        for attempt in Store(tmp_path).attempts(kind, "*"):
            code = attempt.about.environment | {"code": f"code of {kind}"}
            about = attempt.about.model_copy(update={"started": 1e9 + began, "environment": code})
            manifest = attempt.manifest.model_copy(update={"finished": 1e9 + ended})
            attempt.storage.write_record(attempt.folder / "attempt.json", about)
            attempt.storage.write_record(attempt.folder / "manifest.json", manifest)
    for sweep in (sweep_of("timed"), sweep_of("timed", config={"note": "edited"})):
        record = run_here(sweep, tmp_path)
        assert record.built == {} and write(Store(tmp_path), "timed", client.tracking_uri) is None
        found = {run.data.tags["kind"]: run for run in runs(client, "timed").values()}
        assert {run.data.tags["code_version"] for run in found.values()} == {"code of training"}
        times = {
            kind: (
                run.info.start_time / 1000 - 1e9,
                (run.info.end_time - run.info.start_time) / 1000,
            )
            for kind, run in found.items()
        }
        assert times == {"sweep": (0, 65 + 7 + 2), "model": (5, 60), "result": (day, 7 + 2)}
