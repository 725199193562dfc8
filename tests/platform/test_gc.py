"""`simtune gc` frees what it says, and no result loses what it rests on."""

import pytest

from lab import cli, qualities, run_here, start, sweep_of
from simtune import stored
from simtune.store.heartbeat import sole_driver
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
    steps = driver.steps_here()
    for _ in range(reports):
        next(steps)
    gc(tmp_path, "--unused", "--yes")
    record = run_here(sweep_of(), tmp_path)
    assert qualities(record) == {"default": 105} and "pretraining" not in record.built
    assert capsys.readouterr().out.count("working on step") == 4


def test_after_a_rerun_the_old_result_stays_while_another_sweep_uses_it(tmp_path):
    old = run_here(sweep_of("steady"), tmp_path).finals[0]
    run_here(sweep_of("redone"), tmp_path, rerun=["pretraining"])
    assert gc(tmp_path, "--unused")["bytes"] == 0
    run_here(sweep_of("steady"), tmp_path, rerun=["training"])
    gc(tmp_path, "--unused", "--yes")
    assert Store(tmp_path).attempt(old.attempt).manifest is None
    assert [run_here(sweep_of(name), tmp_path).built for name in ("steady", "redone")] == [{}, {}]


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
