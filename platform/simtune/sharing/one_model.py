"""The sweep that `show --sweep` prints: of one model, to be saved in the working directory."""

import os
import sys
from pathlib import Path

from simtune.sharing.standalone import Sections, Standalone, plug_ins
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Store
from simtune.stored.code import then_and_now

_MOST_STEPS_UP = 2


def sweep_of_model(record: SweepRecord, models: list[ModelRecord], store: Store) -> Sections:
    """`models` are the uses of one model, which differ in how it is scored."""
    alone = Standalone(record, models, store, _from_here)
    systems = {"config": alone.configs[0]}
    if len(models) > 1:
        systems = alone.as_variants([model.label for model in models], {})
    sections = alone.sections(f"model-{models[0].id}", systems)
    sections["seeds"] = [models[0].seed]
    named = plug_ins(sections)
    code = {name: ref for name, ref in (record.sources or {}).items() if name in named} | alone.code
    listed = record.pinned.get("runtime_env", {}).get("py_modules", [])
    modules = listed if named and not (alone.is_known and named <= alone.used) else []
    found = then_and_now(code, alone.stages, record, store)
    for top in (module.today.top for module in found if module.today):
        is_at_hand = top.parent == Path.cwd() or str(top.parent) in sys.path
        modules = [*modules, str(top)] if str(top) in listed or not is_at_hand else modules
    if modules:
        sections["runtime_env"] = {"py_modules": list(map(_from_here, dict.fromkeys(modules)))}
    return sections


def _from_here(path: str) -> str:
    """Relative to the working directory, unless it lies far from there."""
    relative = Path(os.path.relpath(path))
    shared = Path(os.path.commonpath([path, Path.cwd()]))
    is_near = len(shared.parts) > 1 and relative.parts.count("..") <= _MOST_STEPS_UP
    return relative.as_posix() if is_near else path
