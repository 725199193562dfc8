"""The sweep that `show --sweep` prints: of one model, to be saved anywhere on this machine."""

import sys
from pathlib import Path

from simtune.sharing.standalone import Sections, Standalone, plug_ins
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Store
from simtune.stored.code import then_and_now


def sweep_of_model(record: SweepRecord, models: list[ModelRecord], store: Store) -> Sections:
    """`models` are the uses of one model, which differ in how it is scored."""
    alone = Standalone(record, models, store, place=str)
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
    installed = {Path(folder) for folder in sys.path} - {Path.cwd()}
    for top in (module.today.top for module in found if module.today):
        if str(top) in listed or top.parent not in installed:
            modules = [*modules, str(top)]
    if modules:
        sections["runtime_env"] = {"py_modules": list(dict.fromkeys(modules))}
    return sections
