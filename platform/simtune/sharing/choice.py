"""Which models go into a bundle."""

from simtune.errors import InputError, suggest
from simtune.names import normal_name
from simtune.store.attempts import STAGE_ID
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Store

_GO_ON = "`simtune status` shows how far it is, and `simtune run` goes on with it"


def chosen_models(
    store: Store, name: str, variant: str | None, seed: int | None, latest: bool
) -> tuple[SweepRecord, list[ModelRecord], list[str]]:
    """With a warning for each that is left out. `name` is a sweep's, or a model's id."""
    if STAGE_ID.fullmatch(name) and name not in store.sweep_names():
        if variant or seed is not None or latest:
            raise InputError(f"{name} is one model; leave out --variant, --seed and --latest")
        return _of_id(store, name)
    record = store.read_sweep(name, latest)
    wanted = variant and normal_name(variant)
    cells = [cell for cell in record.cells if wanted in (None, cell.variant, cell.name)]
    if not cells:
        known = dict.fromkeys(n for cell in record.cells for n in (cell.variant, cell.name))
        raise InputError(f"the sweep {name} has no variant {variant}; {suggest(variant, known)}")
    names = {cell.name for cell in cells}
    finals = [model for model in record.finals if model.cell in names]
    models = [model for model in finals if seed in (None, model.seed)]
    unfinished = [cell.name for cell in cells if cell.state == "searching"]
    unfinished += [model.label for model in models if model.state in ("waiting", "running")]
    if unfinished:
        raise InputError(f"{unfinished[0]} of the sweep {name} has not finished; {_GO_ON}")
    if finals and not models:
        seeds = ", ".join(dict.fromkeys(str(model.seed) for model in finals))
        raise InputError(f"--seed {seed}: {variant or name} has no such model; choose from {seeds}")
    if not (done := [model for model in models if model.state == "done"]):
        raise InputError(f"{variant or name} has no result to bundle; `simtune status` says why")
    lost = [model.label for model in models if model.state != "done"]
    lost += sorted(names - {model.cell for model in finals})
    return record, done, [f"{each} has no result, so the bundle expects none." for each in lost]


def _of_id(store: Store, model_id: str) -> tuple[SweepRecord, list[ModelRecord], list[str]]:
    if not (found := store.find_model(model_id)):
        raise InputError(
            f"no sweep in {store.address} has a model {model_id}; "
            "`simtune results NAME --seeds` lists the ids"
        )
    record, model = found
    # Cells that differ only in how they score a model share it.
    finals = [final for final in record.finals if final.id == model.id and final.state == "done"]
    if not finals and model.state != "done":
        raise InputError(f"{model.label} of {record.name} has no result; it is {model.state}")
    return record, finals or [model], []
