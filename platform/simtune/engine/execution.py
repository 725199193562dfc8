"""Build one stage into its attempt's folder, a step at a time. Ray plays no part in this."""

import contextlib
import functools
import socket
import time
import traceback
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Literal

from simtune.credentials import RedactedLog, redact
from simtune.engine.inputs import Inputs
from simtune.engine.job import Job, Report
from simtune.errors import Diverged, InputError, StoreError, is_disk_full
from simtune.plugins import load_object
from simtune.recipe import Progress, Workspace
from simtune.store.attempts import (
    About,
    Checkpoint,
    Failure,
    Manifest,
    Point,
    Saved,
    furthest_first,
)
from simtune.store.provenance import environment
from simtune.store.store import Store

_SECONDS_A_STEP, _SECONDS_BETWEEN_UPDATES = 1.0, 5.0
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
MEMORY_REMEDY = "lower its batch or model size, or run fewer stages at once with resources.parallel"


open_store = functools.cache(Store)


class Execution:
    """With `capture`, what the stage prints goes to its log and not to the terminal."""

    def __init__(self, job: Job, capture: bool) -> None:
        self._job, self._capture = job, capture
        self._curve: list[Point] = []
        self._notes: dict[str, str] = {}
        self._warnings: list[str] = []
        self._reported = 0
        self._next_update = 0.0
        self._steps = self._run()

    def step(self) -> Report:
        """Work until a validation, for about a second, or to the end."""
        ended, failure = True, None
        try:
            ended = next(self._steps, None) is None
        except (Exception, SystemExit) as error:
            # Ray ends a worker by SystemExit. Here it would end the run as if all were well.
            if isinstance(error, SystemExit) and self._capture:
                raise
            failure = _explain(error, self._job.home)
        points, self._reported = self._curve[self._reported :], len(self._curve)
        warnings, self._warnings = self._warnings, []
        return Report(points=points, ended=ended, failure=failure, warnings=warnings)

    def close(self) -> None:
        self._steps.close()

    def _run(self) -> Generator[Point, None, None]:
        """Yields at the end of each step but the last."""
        self._store = open_store(self._job.home)
        self._storage, self._attempt = self._store.storage, self._store.attempt(self._job.ref)
        self._attempt.out.mkdir(parents=True)
        self._cpu_before = time.process_time()
        finished = False
        try:
            with (
                RedactedLog(self._attempt.log) as self._log,
                contextlib.closing(self._build()) as b,
            ):
                while point := self._advance(b):
                    self._update(now=False)
                    yield point
            self._finish()
            finished = True
        finally:
            # None of this may hide the error that ended the stage.
            with contextlib.suppress(OSError, StoreError):
                if not finished:
                    self._clear_away()

    def _advance(self, points: Iterator[Point]) -> Point | None:
        deadline = time.monotonic() + _SECONDS_A_STEP
        with contextlib.ExitStack() as stack:
            if self._capture:
                stack.enter_context(contextlib.redirect_stdout(self._log))
                stack.enter_context(contextlib.redirect_stderr(self._log))
            for point in points:
                validated = any(name.startswith("valid/") for name in point.metrics)
                if point.step < point.total and (validated or time.monotonic() > deadline):
                    return point
        return None

    def _build(self) -> Generator[Point, None, None]:
        job, attempt = self._job, self._attempt
        about = About(
            kind=job.kind,
            key=job.key,
            version=job.version,
            settings=job.settings,
            inputs=job.input_refs,
            started=time.time(),
            environment=environment() | {"cpus": f"{job.cpus:g}", "gpus": f"{job.gpus:g}"},
            sweep=job.sweep,
            training=job.training,
        )
        self._storage.write_record(attempt.folder / "attempt.json", about)
        self._inputs = Inputs(job, self._store)
        workspace = Workspace(self._inputs.paths, attempt.out, self._resume(), job.cpus, job.gpus)
        try:
            for progress in load_object(job.build)(job.settings, workspace):
                yield self._take(progress)
        except Exception:
            self._inputs.check()  # a file that was being edited is the likelier cause
            raise
        finally:
            if workspace.resume:
                self._storage.uncache(workspace.resume.parent)

    def _finish(self) -> None:
        attempt = self._attempt
        self._inputs.check()
        self._update(now=True)
        if self._curve:
            self._storage.publish(attempt.curve_file)
        manifest = Manifest(
            files=self._storage.publish_files(attempt.out),
            metrics={name: v for point in self._curve for name, v in point.metrics.items()},
            notes=self._notes,
            finished=time.time(),
            cpu_seconds=time.process_time() - self._cpu_before,
            points=len(self._curve),
        )
        self._storage.write_record(attempt.folder / "manifest.json", manifest)
        with contextlib.suppress(OSError, StoreError):
            attempt.trim_checkpoints(self._job.keep_checkpoints)

    def _clear_away(self) -> None:
        """What is half written is of no use, and may be what has filled the disk."""
        if self._store.attempt(self._job.ref).manifest is None:
            self._storage.remove(self._attempt.out)
        for folder in self._attempt.folder.glob("checkpoints/*"):
            if Saved(self._storage, folder).record is None:
                self._storage.remove(folder)
        self._update(now=True)

    def _update(self, now: bool) -> None:
        """Let `status`, `show` and MLflow follow from another machine."""
        if now or time.monotonic() >= self._next_update:
            self._next_update = time.monotonic() + _SECONDS_BETWEEN_UPDATES
            with contextlib.suppress(StoreError):
                self._storage.update(self._attempt.curve_file)
                self._storage.update(self._attempt.log)

    def _resume(self) -> Path | None:
        found, damaged = None, []
        for saved in furthest_first(list(map(self._store.attempt, self._job.earlier))):
            if saved.whole(read=True):
                found = saved
                break
            # One without a record was never finished, which is no damage.
            if self._storage.size(saved.record_file) is not None:
                damaged.append(self._storage.locate(saved.folder))
        onward = f"resumes from step {int(found.folder.name)}" if found else "starts afresh"
        for place in damaged:
            self._warnings.append(f"the checkpoint {place} is cut short or altered, so it {onward}")
            print(self._warnings[-1], file=self._log)
        if found is None or found.record is None:
            return None
        self._notes = dict(found.record.notes)
        for point in found.record.curve:
            self._append(point)
        print(f"resuming from {self._storage.locate(found.folder)}", file=self._log)
        return found.files

    def _take(self, progress: Progress) -> Point:
        point = Point(
            step=progress.step, total=progress.total, time=time.time(), metrics={**progress.metrics}
        )
        self._notes |= progress.notes
        self._append(point)
        if progress.checkpoint:
            folder = self._attempt.folder / "checkpoints" / f"{progress.step:012}"
            saved = Saved(self._storage, folder)
            saved.files.mkdir(parents=True)
            progress.checkpoint(saved.files)
            self._inputs.check()
            files = self._storage.publish_files(saved.files)
            record = Checkpoint(files=files, curve=self._curve, notes=self._notes)
            self._storage.write_record(saved.record_file, record)
            self._storage.uncache(folder)
            self._attempt.trim_checkpoints(max(1, self._job.keep_checkpoints))
        return point

    def _append(self, point: Point) -> None:
        self._curve.append(point)
        with self._attempt.curve_file.open("a", encoding="utf-8") as file:
            print(point.model_dump_json(), file=file)
        values = " ".join(f"{name}={value:.4g}" for name, value in point.metrics.items())
        print(f"{point.step}/{point.total} {values}", file=self._log)


def _explain(error: BaseException, home: str) -> Failure:
    cause: Literal["crash", "diverged", "input", "disk"]
    cause, message = "crash", f"{type(error).__name__}: {error}"
    if is_disk_full(error):
        cause, message = "disk", StoreError.disk_full(home, socket.gethostname()).args[0]
    elif isinstance(error, Diverged | InputError):
        cause, message = "diverged" if isinstance(error, Diverged) else "input", str(error)
    elif isinstance(error, MemoryError) or any(w in message.lower() for w in _OUT_OF_MEMORY):
        message = f"it ran out of memory ({message[:120].rstrip(': ')}); {MEMORY_REMEDY}"
    return Failure(cause=cause, message=redact(message), traceback=redact(traceback.format_exc()))
