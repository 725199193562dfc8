"""The files of finished stages, by the ids that results give."""

from pathlib import Path

from simtune.errors import InputError
from simtune.store.attempts import Attempt, last_checkpoints
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Home, Store


def stage_output(stage_id: str, home: Home = None) -> Path:
    """The checked result folder of a finished stage, such as a model."""
    return _finished(Store(home), stage_id).result()


def stage_input(stage_id: str, name: str, home: Home = None) -> Path | None:
    """The checked result of the stage that a finished one was built from, if it had that input."""
    store = Store(home)
    about = _finished(store, stage_id).about
    assert about
    if name not in about.inputs:
        return None
    # Of two attempts with the same bytes, `gc` keeps one.
    used = store.attempt(about.inputs[name])
    twins = (a for a in store.attempts(*used.ref.split("/")[:2]) if a.content == used.content)
    return (used if used.whole else next((a for a in twins if a.whole), used)).result()


def find_model(model_id: str, home: Home = None) -> tuple[SweepRecord, ModelRecord] | None:
    """The latest sweep of the store that still has a model, and what it says of it."""
    return Store(home).find_model(model_id)


def stage_checkpoints(stage_id: str, home: Home = None) -> list[Path]:
    """A finished stage's checkpoints, from its last validation back to the first that has none."""
    store = Store(home)
    attempt = _finished(store, stage_id)
    attempts = store.attempts(*attempt.ref.split("/")[:2])
    return [saved.files for saved in last_checkpoints(attempt, attempts, read=True)]


def scored_inputs(
    model_id: str, home: Home = None
) -> dict[tuple[str, int | float | None], dict[str, Path]]:
    """For each split and latency that any sweep has scored a model at, what the scoring read.

    Where an earlier sweep meant other data by a split's name, its own is called SWEEP/SPLIT. Where
    several cells or trials of a sweep score the model, each one's is called by its label.
    """
    store = Store(home)
    whole_id = _finished(store, model_id).id
    records = [record for folder in store.sweep_folders() for record in folder.records()]
    found: dict[tuple[str, int | float | None], dict[str, Path]] = {}
    contents: dict[tuple[str, int | float | None], dict[str, str | None]] = {}
    for record in sorted(records, key=lambda record: -record.updated):
        models = record.uses_of(whole_id)
        for model, row in ((m, row) for m in models for row in m.rows if row.attempts):
            about = store.attempt(row.attempts[0]).about
            assert about
            inputs = {n: store.attempt(ref) for n, ref in about.input_stages.items()}
            name = f"{model.label}/{row.split}" if len(models) > 1 else row.split
            content = {n: each.content for n, each in inputs.items()}
            while contents.setdefault((name, row.latency), content) != content:
                name = f"{record.name}/{name}"
            if (name, row.latency) not in found:
                found[name, row.latency] = {n: each.result() for n, each in inputs.items()}
    if not found:
        raise InputError(f"no sweep in {store.address} has evaluated {model_id}; run one first")
    return found


def _finished(store: Store, stage_id: str) -> Attempt:
    attempt = store.find(stage_id)
    if attempt is None or attempt.manifest is None:
        raise InputError(
            f"{store.address} has no finished model {stage_id}; "
            "`simtune results NAME --seeds` lists the ids"
        )
    return attempt
