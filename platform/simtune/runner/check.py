"""Take a sweep's cases through a little of their work, in this process and a temporary folder."""

import contextlib
import inspect
import shutil
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from simtune.credentials import redact
from simtune.engine.debugger import is_quit
from simtune.engine.failures import explain_error
from simtune.errors import frames_in, place_in
from simtune.plugins import load_object
from simtune.recipe import Code, Progress, Workspace
from simtune.runner.cases import Case
from simtune.scheduling.reuse import Reuse
from simtune.store.attempts import Attempt, Point
from simtune.store.keys import File, Task
from simtune.store.store import Store
from simtune.sweep.load import Sweep

REPORTS, SECONDS = 2, 2.0
"""A training without a `check` of its own is stopped once it has had both of these."""


@dataclass(frozen=True)
class Mistake:
    stage: str
    message: str
    traceback: str
    error: BaseException


@dataclass
class Checked:
    case: Case
    built: list[str] = field(default_factory=list)
    stored: list[str] = field(default_factory=list)
    """Trainings that were finished, and so were not run."""
    skipped: list[str] = field(default_factory=list)
    """Stages that need a training which was stopped. All three hold kinds."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The last `train/` values of its trainings that run the user's code."""
    notes: list[str] = field(default_factory=list)
    mistake: Mistake | None = None


def check_cases(cases: Sequence[Case], sweep: Sweep, store: Store) -> Iterator[Checked]:
    """Ends with the first that has a mistake. The store is only read."""
    last_use = {t.key: n for n, c in enumerate(cases) for task in c.tasks for t in task.walk()}
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        bench = _Bench(sweep, store, Path(scratch), cases)
        for number, case in enumerate(cases):
            checked = Checked(case)
            for task in case.tasks:
                bench.result(task, checked)
            yield checked
            if checked.mistake:
                return
            for key in (key for key, last in last_use.items() if last == number):
                shutil.rmtree(Path(scratch, key), ignore_errors=True)


class _Bench:
    def __init__(self, sweep: Sweep, store: Store, scratch: Path, cases: Sequence[Case]) -> None:
        self._sweep, self._store, self._scratch = sweep, store, scratch
        self._reuse = Reuse(store, store.sweep(sweep.name).ledger(), sweep.run)
        tasks = {t.key: t for case in cases for task in case.tasks for t in task.walk()}.values()
        # A whole evaluation from the store would not fit another that has only a few sentences.
        firm = (task for task in tasks if task.stage.training or not _input_tasks(task))
        self._reusable = {each.key for task in firm for each in task.walk()}
        self._attempts: dict[str, Attempt | None] = {}
        self._results: dict[str, Path | None] = {}

    def result(self, task: Task, checked: Checked) -> Path | None:
        """None if it, or a stage that it needs, has failed or was stopped."""
        if task.key not in self._results and not checked.mistake:
            self._results[task.key] = self._make(task, checked)
        return self._results.get(task.key)

    def _stored(self, task: Task) -> Attempt | None:
        if task.key in self._reusable and task.key not in self._attempts:
            needed = _input_tasks(task)
            inputs = {name: found for name, i in needed.items() if (found := self._stored(i))}
            whole = inputs.keys() == needed.keys()
            attempt = self._reuse.outcome(task, inputs, with_files=True) if whole else None
            self._attempts[task.key] = attempt if attempt and attempt.manifest else None
        return self._attempts.get(task.key)

    def _make(self, task: Task, checked: Checked) -> Path | None:
        kind, needed = task.stage.kind, _input_tasks(task)
        if attempt := self._stored(task):
            checked.stored += [kind] * task.stage.training
            return attempt.result()
        inputs = {name: path for name, i in needed.items() if (path := self.result(i, checked))}
        if inputs.keys() != needed.keys():
            checked.skipped += [] if checked.mistake else [kind]
            return None
        inputs |= {n: self._file(item) for n, item in task.inputs.items() if isinstance(item, File)}
        (out := self._scratch / task.key / "out").mkdir(parents=True)
        cpus, gpus, _ = self._sweep.file.resources.of(task.stage)
        try:
            ended = _work(task, Workspace(inputs, out, cpus=cpus, gpus=gpus), checked)
        except (Exception, SystemExit) as error:
            if is_quit(error):
                raise
            checked.mistake = _mistake(task, error, str(self._scratch))
            return None
        checked.built.append(kind)
        return out if ended else None

    def _file(self, file: File) -> Path:
        """A download that the store lacks goes to the temporary folder."""
        kept = self._store.kept_path(file.key, file.name)
        if not isinstance(file.origin, Path) and self._store.storage.fetch(kept, file.key):
            return kept
        return Store(self._scratch).local_file(file)


def _input_tasks(task: Task) -> dict[str, Task]:
    return {name: item for name, item in task.inputs.items() if isinstance(item, Task)}


def _reports(task: Task, workspace: Workspace) -> Iterator[Progress]:
    if task.stage.check:
        yield from load_object(task.stage.check)(
            replace(task.stage, settings=task.settings), workspace
        )
    else:
        yield from load_object(task.stage.build)(task.settings, workspace)


def _work(task: Task, workspace: Workspace, checked: Checked) -> bool:
    """Says whether the stage has come to its end."""
    stage, deadline = task.stage, time.monotonic() + SECONDS
    checkpoint = workspace.out.with_name("checkpoint")
    for count, progress in enumerate(_reports(task, workspace), 1):
        step, total = progress.step, progress.total
        point = Point(step=step, total=total, time=0, metrics={**progress.metrics})
        if task.sources:
            checked.metrics |= {n: v for n, v in point.metrics.items() if n.startswith("train/")}
        if (note := progress.notes.get("check")) and note not in checked.notes:
            checked.notes.append(note)
        if progress.checkpoint and not checkpoint.exists():
            checkpoint.mkdir()
            progress.checkpoint(checkpoint)
        unbounded = stage.training and not stage.check and step < total
        if unbounded and count >= REPORTS and time.monotonic() > deadline:
            return False
    return True


def _mistake(task: Task, error: BaseException, scratch: str) -> Mistake:
    modules = {m.name for each in task.walk() for source in each.sources for m in source.modules}
    failure = explain_error(error, modules, scratch)
    own = frames_in(modules, error)
    # From where the user's code begins. A message that gives the remedy needs no traceback.
    lines = traceback.format_exception(type(error), error, own[0] if own else error.__traceback__)
    shown = "".join(lines) if own or failure.cause == "crash" else ""
    message = failure.message
    if own and (place := place_in(modules, error)) and place not in message:
        message += f" ({place})"
    elif not own and ", line " not in message and (suspects := ", and ".join(_classes(task))):
        message += f"\nthis stage runs your {suspects}"
    return Mistake(task.stage.kind, redact(message), redact(shown), error)


def _classes(task: Task) -> Iterator[str]:
    """Where the user's are. What one of them returns can fail after it has left the stack."""
    for name in dict.fromkeys(i.name for i in task.stage.inputs.values() if isinstance(i, Code)):
        with contextlib.suppress(OSError, TypeError):  # it has no source
            found = load_object(name)
            file, line = Path(inspect.getfile(found)).name, inspect.getsourcelines(found)[1]
            yield f"{name} ({file}, line {line})"
