"""Time a little of some stages' work, in a temporary folder.

It happens in another process, which loads the recipe's libraries and can be ended at any moment.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simtune.credentials import redact
from simtune.plugins import load_object, use_code
from simtune.recipe import Cost, Stage, Workspace
from simtune.scheduling.scheduler import Scheduler
from simtune.store.files import Record
from simtune.store.keys import File, Task
from simtune.store.records import Timing
from simtune.store.store import Store
from simtune.sweep.resources import Need

MOST_SECONDS = 60


class _Part(Record):
    kind: str
    version: int
    build: str
    settings: dict[str, Any]
    training: bool
    cost: Cost
    need: Need
    stages: dict[str, str]
    """By name, the likeness of each input that is an earlier part."""
    files: dict[str, Path]


class _Script(Record):
    import_folders: list[str]
    modules: dict[str, str]
    parts: dict[str, _Part]


class _Outcome(Record):
    likeness: str
    timing: Timing | None = None
    problem: str | None = None


def rehearse(tasks: Sequence[Task], scheduler: Scheduler) -> str | None:
    """Adds to the scheduler's timings. Says what kept any of these from being timed."""
    script, problems = _script(tasks, scheduler)
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        (file := Path(scratch, "script.json")).write_text(script.model_dump_json(), "utf-8")
        (results := file.with_name("outcomes.jsonl")).touch()
        command = [sys.executable, "-P", "-m", __name__, str(file), str(results)]
        try:
            variables = os.environ | {"TMPDIR": scratch}
            done = subprocess.run(command, env=variables, capture_output=True, timeout=MOST_SECONDS)
            ending = done.returncode and f"timing them ended with status {done.returncode}"
        except subprocess.TimeoutExpired:
            ending = f"timing them takes more than {MOST_SECONDS} seconds on this machine"
        for outcome in map(_Outcome.model_validate_json, results.read_bytes().splitlines()):
            if outcome.timing:
                scheduler.timings.rehearsed[outcome.likeness] = outcome.timing
            else:
                problems.append(f"timing them failed: {outcome.problem}")
    return next(iter(problems), ending or None)


def _script(tasks: Sequence[Task], scheduler: Scheduler) -> tuple[_Script, list[str]]:
    """Trainings go first, as they matter most. Also gives the reasons for what is left out."""
    likeness, sweep, store = scheduler.timings.likeness, scheduler.sweep, scheduler.store
    ordered = sorted(tasks, key=lambda task: not task.stage.training)
    needed = {likeness(each): each for task in ordered for each in task.walk()}
    parts: dict[str, _Part] = {}
    problems = []
    for like, task in needed.items():
        stages = {name: likeness(i) for name, i in task.inputs.items() if isinstance(i, Task)}
        files = {name: item for name, item in task.inputs.items() if isinstance(item, File)}
        paths = {name: _path(file, store) for name, file in files.items()}
        if absent := [path.name for path in paths.values() if not path.is_file()]:
            problems.append(f"{absent[0]} is not downloaded yet")
        elif task.stage.cost.rehearse and parts.keys() >= set(stages.values()):
            own = vars(task.stage) | {"settings": task.settings}
            need = sweep.file.resources.of(task.stage)
            parts[like] = _Part(**own, need=need, stages=stages, files=paths)
    sources = (source for task in needed.values() for source in task.sources)
    modules = {module.name: module.sha256 for source in sources for module in source.modules}
    return _Script(import_folders=sweep.import_folders, modules=modules, parts=parts), problems


def _path(file: File, store: Store) -> Path:
    """Where it is if it needs no download."""
    return file.origin if isinstance(file.origin, Path) else store.kept_path(file.key, file.name)


def _perform(file: Path, results: Path) -> None:
    script, done = _Script.model_validate_json(file.read_bytes()), set[str]()
    use_code(script.import_folders, script.modules)
    for like, part in script.parts.items():
        if not (part.cost.rehearse and done.issuperset(part.stages.values())):
            continue
        inputs = part.files | {name: file.with_name(each) for name, each in part.stages.items()}
        (out := file.with_name(like)).mkdir()
        workspace = Workspace(inputs, out, cpus=part.need.cpu, gpus=part.need.gpu)
        stage = Stage(**{name: v for name, v in part if name not in ("need", "stages", "files")})
        outcome = _Outcome(likeness=like)
        try:
            once, step = load_object(part.cost.rehearse)(stage, workspace)
            outcome.timing = Timing(kind=part.kind, once=once, step=step)
            done.add(like)
        except Exception as error:
            outcome.problem = redact(str(error) or repr(error)).splitlines()[0]
        with results.open("a", encoding="utf-8") as lines:
            print(outcome.model_dump_json(), file=lines)


if __name__ == "__main__":
    _perform(*map(Path, sys.argv[1:]))
