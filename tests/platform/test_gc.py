"""`simtune gc` frees what it says, and no result loses what it rests on."""

import shutil

import pytest

from lab import cli, qualities, run_here, start, sweep_of, write_sweep
from simtune import InputError, stored
from simtune.engine.executor import InProcess
from simtune.single import SingleModel
from simtune.store.files import describe_files
from simtune.store.heartbeat import sole_driver
from simtune.store.storage import Storage
from simtune.store.store import Store

EVERYTHING = ("--checkpoints", "--unused", "--yes")


def files(home):
    return {path: path.stat().st_size for path in home.rglob("*") if path.is_file()}


def gc(home, *options):
    before = files(home)
    report = cli("gc", "--home", home, "--json", *options).json()
    gone = {path: size for path, size in before.items() if not path.exists()}
    assert sum(gone.values()) == (report["bytes"] if "--yes" in options else 0)
    return report


def test_it_only_shows_until_it_is_told_yes(tmp_path):
    record = run_here(sweep_of(config={"fault": {"kind": "crash", "times": 1}}), tmp_path)
    before, said = files(tmp_path), cli("gc", "--home", tmp_path)
    assert "Nothing was removed. --yes frees" in said.out and files(tmp_path) == before
    shown = gc(tmp_path)
    assert [item["path"][-12:] for item in shown["items"]] == ["000000000002"]
    costs = stored.stage_costs(record, tmp_path)
    assert gc(tmp_path, "--yes") == shown | {"removed": True}
    assert stored.stage_costs(record, tmp_path) == costs
    assert len(stored.stage_checkpoints(record.finals[0].id, tmp_path)) == 1


def test_checkpoints_that_an_average_reads_go_only_when_asked(tmp_path):
    config = {"fault": {"kind": "crash", "times": 1}, "train.keep_last": 4}
    model = run_here(sweep_of(config=config), tmp_path).finals[0].id
    assert gc(tmp_path, "--yes", "--unused")["bytes"] == 0
    assert len(stored.stage_checkpoints(model, tmp_path)) == 4
    gc(tmp_path, "--yes", "--checkpoints")
    assert stored.stage_checkpoints(model, tmp_path) == [] and stored.stage_output(model, tmp_path)


def test_a_dropped_variant_goes_and_every_sweeps_results_stay(tmp_path):
    space = {"boost.weight": {"values": [2, 1, 3]}}
    search = {"sampler": "grid", "pruner": "successive_halving", "space": space}
    frail = {"fault": {"kind": "diverge"}}
    sweeps = [
        sweep_of("edited", grid={"train.rate": [1, 2]}),
        sweep_of("other", grid={"train.rate": [3]}, seeds=[1, 2]),
        sweep_of("searched", search=search),
        sweep_of("failed", variants={"sound": {}, "frail": frail}),
    ]
    wide = run_here(sweep_of("edited", grid={"train.rate": [1, 2, 3, 4]}), tmp_path)
    records = [run_here(sweep, tmp_path) for sweep in sweeps]
    assert "pruned" in [trial.state for trial in records[2].trials]
    assert stored.stage_output(wide.finals[3].id, tmp_path)
    gc(tmp_path, *EVERYTHING)
    assert Store(tmp_path).find(wide.finals[3].id) is None
    for sweep, record in zip(sweeps, records, strict=True):
        again = run_here(sweep, tmp_path)
        assert (again.built, again.finals) == ({}, record.finals)
        assert [(t.id, t.state) for t in again.trials] == [(t.id, t.state) for t in record.trials]
    assert run_here(sweep_of(grid={"train.rate": [4]}), tmp_path).trained == 1


@pytest.mark.parametrize("reports", [1, 3, 6])
def test_a_killed_sweep_keeps_all_that_it_would_go_on_from(tmp_path, capsys, reports):
    driver = start(sweep_of(), tmp_path)
    driver.write_record(running=True)
    steps = InProcess.steps(driver)
    for _ in range(reports):
        next(steps)
    gc(tmp_path, "--unused", "--yes")
    record = run_here(sweep_of(), tmp_path)
    assert qualities(record) == {"default": 105} and "pretraining" not in record.built
    assert capsys.readouterr().out.count("working on step") == 4


def test_after_a_rerun_the_old_result_stays_while_another_sweep_uses_it(tmp_path, monkeypatch):
    old = run_here(sweep_of("steady"), tmp_path).finals[0]
    monkeypatch.setenv("LAB_DRIFT", "1")
    run_here(sweep_of("redone"), tmp_path, rerun=["pretraining"])
    assert gc(tmp_path, "--unused")["bytes"] == 0
    run_here(sweep_of("steady"), tmp_path, rerun=["training"])
    gc(tmp_path, "--unused", "--yes")
    assert not Store(tmp_path).attempt(old.attempt).whole
    assert [run_here(sweep_of(name), tmp_path).built for name in ("steady", "redone")] == [{}, {}]


@pytest.mark.parametrize("kind", ["pretraining", "training", "measuring"])
def test_of_two_results_with_the_same_bytes_the_one_set_aside_goes(tmp_path, kind):
    run_here(sweep_of(), tmp_path)
    old = Store(tmp_path).attempts(kind, "*")
    model = run_here(sweep_of(), tmp_path, rerun=[kind]).finals[0].id
    gc(tmp_path, *EVERYTHING)
    assert not any(attempt.whole for attempt in old)
    assert run_here(sweep_of(), tmp_path).built == {}
    assert all(
        inputs["reading"].is_dir() for inputs in stored.scored_inputs(model, tmp_path).values()
    )


def test_each_model_that_would_go_is_named_with_its_sweep_and_cost(tmp_path):
    dropped = run_here(sweep_of(config={"pause": 0.05}), tmp_path).finals[0]
    run_here(sweep_of(), tmp_path)
    models = {model["id"]: model for model in gc(tmp_path, "--unused")["models"]}
    assert len(models) == 2 and models[dropped.id]["sweep"] == "lab"
    assert models[dropped.id]["seconds"] >= 8 * 0.05  # four steps and four checkpoints
    assert (
        f"{dropped.id}  of sweep lab, trained for 0:00:0"
        in cli("gc", "--home", tmp_path, "--unused").out
    )
    assert gc(tmp_path, "--checkpoints")["models"] == []


def searching(**search):
    space = {"boost.weight": {"values": [1, 3, 2]}}
    return sweep_of(search={"sampler": "grid", "space": space} | search)


@pytest.mark.parametrize("search", [{}, {"pruner": "successive_halving", "at": {"train.steps": 2}}])
def test_trials_that_lost_give_up_their_models_and_keep_their_scores(tmp_path, search):
    before = run_here(searching(**search), tmp_path)
    losers = {t.id for t in before.trials if t.state == "done" and not t.winner}
    assert gc(tmp_path, "--unused", "--checkpoints", "--yes")["models"] == []
    assert {model["id"] for model in gc(tmp_path, "--losers", *EVERYTHING)["models"]} == losers
    with pytest.raises(InputError, match="was removed"):
        stored.stage_output(min(losers), tmp_path)
    after = run_here(searching(**search), tmp_path)
    assert (after.built, after.trials, after.finals) == ({}, before.trials, before.finals)


@pytest.mark.parametrize("drift", [0, 0.5])
@pytest.mark.parametrize(
    ("override", "quality", "trainings"),
    [("search.objectives={cost: min}", 109, 1), ("evaluate.latency=[1]", 118, 2)],
)
def test_a_freed_model_is_trained_again_when_it_is_needed(
    tmp_path, monkeypatch, override, quality, trainings, drift
):
    path = write_sweep(tmp_path, search=searching()["search"])
    run_here(path, tmp_path)
    gc(tmp_path, "--losers", *EVERYTHING)
    plan = cli("plan", path, "--home", tmp_path, "--set", override, "--json").json()
    monkeypatch.setenv("LAB_TRAINING_DRIFT", str(drift))
    record = run_here(path, tmp_path, [override])
    assert record.trained == plan["trainings"] == trainings
    # Scores are never those of the freed model beside the weights of another.
    assert qualities(record) == {"default": quality + drift * (trainings == 1)}
    assert stored.stage_output(record.finals[0].id, tmp_path)
    assert run_here(path, tmp_path, [override]).built == {}


def test_a_former_base_goes_although_it_shares_a_file_with_the_present_one(tmp_path):
    store, model = Store(tmp_path), run_here(sweep_of(), tmp_path).finals[0]
    attempt = store.attempt(model.attempt)
    (attempt.out / "weights").write_text("of the former base")
    manifest = attempt.manifest.model_copy(update={"files": describe_files(attempt.out)})
    store.storage.write_record(attempt.folder / "manifest.json", manifest)
    record = run_here(sweep_of(seeds=[2]), tmp_path)
    record.finals[0].files = {manifest.files["state.json"].sha256: "state.json"}
    store.sweep("lab").write(record)
    gc(tmp_path, *EVERYTHING)
    assert not attempt.folder.exists()


def test_a_run_that_starts_beside_gc_takes_up_nothing_that_it_removes(tmp_path, monkeypatch):
    run_here(sweep_of(), tmp_path)
    shutil.rmtree(tmp_path / "sweeps" / "lab")
    remove, records = Storage.remove, []

    def held_up(storage, path):
        if path.is_relative_to(tmp_path / "stages") and not records:
            records.append(None)
            records.append(run_here(sweep_of(), tmp_path))
        remove(storage, path)

    monkeypatch.setattr(Storage, "remove", held_up)
    assert cli("gc", "--home", tmp_path, *EVERYTHING).status == 0
    assert all(Store(tmp_path).attempt(ref).intact() for ref in records[1].used)
    assert len(records[1].used) == 6 and run_here(sweep_of(), tmp_path).built == {}


def test_nothing_goes_while_a_trial_of_a_users_own_tuner_runs(tmp_path):
    validations = SingleModel(sweep_of(), tmp_path).validations()
    next(validations)
    assert "a Tuner's trial is already being run" in cli("gc", "--home", tmp_path, *EVERYTHING).err
    list(validations)
    assert len(gc(tmp_path, *EVERYTHING)["models"]) == 2


def test_a_missing_record_stops_it(tmp_path):
    run_here(sweep_of(), tmp_path)
    (tmp_path / "sweeps" / "lab" / "sweep.json").unlink()
    before, outcome = files(tmp_path), cli("gc", "--home", tmp_path, *EVERYTHING)
    assert (outcome.status, files(tmp_path)) == (1, before)
    assert "sweep.json is missing" in outcome.err


def test_a_sweep_that_was_edited_since_it_ran_keeps_all_that_it_has_used(tmp_path):
    for rate in (2, 3):
        run_here(write_sweep(tmp_path, config={"train.rate": rate}), tmp_path)
    path = write_sweep(tmp_path, config={"train.rate": 2})
    assert "lab was edited" in cli("gc", "--home", tmp_path, *EVERYTHING).out
    assert run_here(path, tmp_path).built == {}
    assert len(gc(tmp_path, *EVERYTHING)["models"]) == 1


def test_a_model_whose_files_a_sweep_starts_from_stays(tmp_path):
    model = run_here(sweep_of(), tmp_path).finals[0]
    record = run_here(sweep_of(seeds=[2]), tmp_path)
    record.finals[0].files = {
        Store(tmp_path).attempt(model.attempt).manifest.files["state.json"].sha256: "state.json"
    }
    Store(tmp_path).sweep("lab").write(record)
    assert gc(tmp_path, *EVERYTHING)["bytes"] and stored.stage_output(model.id, tmp_path)


def test_nothing_goes_while_a_sweep_runs_or_its_record_is_damaged(tmp_path):
    run_here(sweep_of(), tmp_path)
    with sole_driver(Store(tmp_path).sweep("starting")):
        assert "already being run" in cli("gc", "--home", tmp_path, *EVERYTHING).err
    (tmp_path / "sweeps" / "lab" / "sweep.json").write_text("{")
    before, outcome = files(tmp_path), cli("gc", "--home", tmp_path, *EVERYTHING)
    assert (outcome.status, files(tmp_path)) == (1, before) and "damaged" in outcome.err
    assert len(list(tmp_path.glob("stages/training/*/*/checkpoints/*"))) == 1


def test_files_of_the_folders_owner_are_never_garbage(tmp_path):
    own = [tmp_path / "files/corpus/train.de", tmp_path / "stages/a/b/c/notes.txt"]
    for path in own:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    assert gc(tmp_path, *EVERYTHING)["bytes"] == 0
    run_here(sweep_of(), tmp_path)
    gc(tmp_path, *EVERYTHING)
    assert all(path.exists() for path in own)


def test_the_cache_of_a_killed_run_is_a_leftover(tmp_path):
    run_here(sweep_of(), tmp_path)
    (cache := Store(tmp_path).sweep("lab").cache).mkdir()
    (cache / "pass").write_bytes(b"12345")
    assert cli("gc", "--yes", "--json", "--home", tmp_path).json()["bytes"] == 5
    assert not cache.exists()
