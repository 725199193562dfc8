"""Choose one of a sweep's final models by the names that its results show."""

from simtune.errors import InputError, suggest
from simtune.names import normal_name
from simtune.store.records import ModelRecord, SweepRecord


def final_model(record: SweepRecord, variant: str | None, seed: int | None) -> ModelRecord:
    """`variant` may also be a cell's name. Without a `seed` it is the first, and not the best."""
    cell = _cell(record, variant and normal_name(variant))
    models = {model.seed: model for model in record.finals if model.cell == cell}
    if seed is not None and models and seed not in models:
        seeds = ", ".join(map(str, models))
        raise InputError(f"--seed {seed}: {cell} has no such model; choose from {seeds}")
    model = next((each for each in models.values() if seed in (None, each.seed)), None)
    if model is None or model.state != "done":
        raise InputError(
            f"{model.label if model else cell} of the sweep {record.name} has not finished; "
            "`simtune status` shows how far it is, and `simtune run` goes on with it"
        )
    return model


def _cell(record: SweepRecord, name: str | None) -> str:
    if any(cell.name == name for cell in record.cells):
        return str(name)
    cells = [cell.name for cell in record.cells if name in (None, cell.variant)]
    if not cells:
        known = dict.fromkeys(n for cell in record.cells for n in (cell.variant, cell.name))
        raise InputError(f"the sweep {record.name} has no variant {name}; {suggest(name, known)}")
    if len(cells) > 1:
        raise InputError(
            f"{name or record.name} has several models; give --variant with one of these: "
            + ", ".join(cells)
        )
    return cells[0]
