"""Build one stage, a step at a time. Ray plays no part in this."""

import contextlib
import functools
import socket
import time
from collections.abc import Callable, Generator, Iterator

from simtune.engine.debugger import is_quit
from simtune.engine.failures import explain_error, not_shared
from simtune.engine.inputs import Inputs
from simtune.engine.job import Job, Report
from simtune.engine.writer import AttemptWriter
from simtune.errors import InputError, StoreError
from simtune.plugins import load_object
from simtune.recipe import Workspace
from simtune.store.attempts import AttemptRecord, Point, furthest_first
from simtune.store.provenance import environment
from simtune.store.store import Store

OnError = Callable[[BaseException], None]
_SECONDS_A_STEP = 1.0
_open_store = functools.cache(Store)


class Execution:
    """With `capture`, what the stage prints goes to its log and not to the terminal.

    `on_error` gets the exception that ends it, of which a report has only the text.
    """

    def __init__(self, job: Job, capture: bool, on_error: OnError | None = None) -> None:
        self._job, self._capture, self._on_error = job, capture, on_error
        self._writer: AttemptWriter | None = None
        self._reported = 0
        self._steps = self._run()

    def step(self) -> Report:
        """Work until a validation, for about a second, or to the end."""
        ended, failure = True, None
        try:
            ended = next(self._steps, None) is None
        except (Exception, SystemExit) as error:
            # Ray ends a worker by SystemExit. Here it would end the run as if all were well.
            if isinstance(error, SystemExit) if self._capture else is_quit(error):
                raise
            failure = explain_error(error, self._job.modules, self._job.home)
            if self._on_error:
                self._on_error(error)
        report = Report(ended=ended, failure=failure)
        if writer := self._writer:
            report.points, self._reported = writer.curve[self._reported :], len(writer.curve)
            report.warnings, writer.warnings = writer.warnings, []
        return report

    def close(self) -> None:
        self._steps.close()

    def drop_cache(self) -> None:
        """As its worker leaves. With a bucket, the driver cannot reach this machine's cache."""
        if self._job.sweep:
            store = _open_store(self._job.home)
            store.storage.uncache(store.sweep(self._job.sweep).cache)

    def _run(self) -> Generator[Point, None, None]:
        """Yields at the end of each step but the last."""
        store = _open_store(self._job.home)
        if not store.exists:  # a node that joins later is not checked before the run
            _open_store.cache_clear()
            raise InputError(f"node {socket.gethostname()} {not_shared(self._job.home)}")
        self._writer = writer = AttemptWriter(
            store.attempt(self._job.ref), self._job.keep_checkpoints
        )
        try:
            with writer.log, contextlib.closing(self._build(store, writer)) as points:
                while point := self._advance(points, writer):
                    writer.update(now=False)
                    yield point
            writer.finish()
        except BaseException:
            # None of this may hide the error that ended the stage.
            with contextlib.suppress(OSError, StoreError):
                writer.clear_away()
            raise

    def _advance(self, points: Iterator[Point], writer: AttemptWriter) -> Point | None:
        deadline = time.monotonic() + _SECONDS_A_STEP
        with contextlib.ExitStack() as stack:
            if self._capture:
                stack.enter_context(contextlib.redirect_stdout(writer.log))
                stack.enter_context(contextlib.redirect_stderr(writer.log))
            for point in points:
                if point.step < point.total and (point.validation or time.monotonic() > deadline):
                    return point
        return None

    def _build(self, store: Store, writer: AttemptWriter) -> Generator[Point, None, None]:
        job, attempt = self._job, store.attempt(self._job.ref)
        cpus, gpus, _ = job.need
        machine = environment() | {"cpus": f"{cpus:g}", "gpus": f"{gpus:g}"}
        about = AttemptRecord(**dict(job), started=time.time(), environment=machine)
        store.storage.write_record(attempt.folder / "attempt.json", about)
        inputs = Inputs(job, store)
        resume = writer.resume(furthest_first(list(map(store.attempt, job.earlier))))
        cache = store.sweep(job.sweep).cache if job.sweep else None
        workspace = Workspace(inputs.paths, attempt.out, resume, cpus, gpus, job.curves, cache)
        try:
            for progress in load_object(job.build)(job.settings, workspace):
                yield writer.add(progress, inputs.check)
        except Exception:
            inputs.check()  # a file that was being edited is the likelier cause
            raise
        finally:
            if resume:
                store.storage.uncache(resume.parent)
        inputs.check()
