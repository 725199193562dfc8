"""Build one stage into its attempt's folder, a step at a time. Ray plays no part in this."""

import contextlib
import time
import traceback
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from simtune.errors import Diverged, InputError
from simtune.plugins import add_import_folders, load_object
from simtune.recipe import Progress, Workspace
from simtune.store.attempts import (
    About,
    Attempt,
    Checkpoint,
    Failure,
    Manifest,
    Point,
    latest_checkpoint,
)
from simtune.store.files import Record, checksum, describe_files, write_record
from simtune.store.provenance import environment

_SECONDS_A_STEP = 1.0


class Job(Record):
    """All that a worker needs to know. It travels from the driver, and is never stored."""

    kind: str
    key: str
    version: int
    build: str
    settings: dict[str, Any]
    input_refs: dict[str, str]
    stages: dict[str, Path]
    """The attempt folders of the inputs that are stages."""
    files: dict[str, Path]
    sources: dict[Path, str] = Field(default_factory=dict)
    """The checksum that the file of a user's recipe had when the key was made."""
    folder: Path
    earlier: list[Path]
    """Attempts whose checkpoints it may resume from."""
    keep_checkpoints: int
    cpus: float
    gpus: float
    import_folders: list[str]


class Report(Record):
    """The curve's new points. Whether an ended stage succeeded is for the store to say."""

    points: list[Point]
    ended: bool


class Execution:
    """With `capture`, what the stage prints goes to its log and not to the terminal."""

    def __init__(self, job: Job, capture: bool) -> None:
        self._job, self._capture = job, capture
        self._attempt = Attempt(job.folder)
        self._curve: list[Point] = []
        self._notes: dict[str, str] = {}
        self._reported = 0
        self._steps = self._run()
        self._attempt.out.mkdir(parents=True)
        self._log = self._attempt.log.open("a", encoding="utf-8", buffering=1)

    def step(self) -> Report:
        """Work until a validation, for about a second, or to the end."""
        deadline, ended = time.monotonic() + _SECONDS_A_STEP, True
        try:
            with self._output():
                for point in self._steps:
                    validated = any(name.startswith("valid/") for name in point.metrics)
                    if point.step < point.total and (validated or time.monotonic() > deadline):
                        ended = False
                        break
        except (Exception, SystemExit) as error:
            # Ray ends a worker by SystemExit. Here it would end the run as if all were well.
            if isinstance(error, SystemExit) and self._capture:
                raise
            self._fail(error)
        if ended:
            self.close()
        points, self._reported = self._curve[self._reported :], len(self._curve)
        return Report(points=points, ended=ended)

    def close(self) -> None:
        self._steps.close()
        self._log.close()

    @contextlib.contextmanager
    def _output(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._capture:
                stack.enter_context(contextlib.redirect_stdout(self._log))
                stack.enter_context(contextlib.redirect_stderr(self._log))
            yield

    def _run(self) -> Generator[Point, None, None]:
        job, attempt = self._job, self._attempt
        about = About(
            kind=job.kind,
            key=job.key,
            version=job.version,
            settings=job.settings,
            inputs=job.input_refs,
            started=time.time(),
            environment=environment() | {"cpus": f"{job.cpus:g}", "gpus": f"{job.gpus:g}"},
        )
        write_record(attempt.folder / "attempt.json", about)
        workspace = Workspace(self._inputs(), attempt.out, self._resume(), job.cpus, job.gpus)
        add_import_folders(job.import_folders)
        for progress in load_object(job.build)(job.settings, workspace):
            yield self._take(progress)
        manifest = Manifest(
            files=describe_files(attempt.out),
            metrics={name: v for point in self._curve for name, v in point.metrics.items()},
            notes=self._notes,
            finished=time.time(),
        )
        write_record(attempt.folder / "manifest.json", manifest)
        attempt.trim_checkpoints(job.keep_checkpoints)

    def _inputs(self) -> dict[str, Path]:
        """Check that every input is what the key says, since the result is stored under it."""
        job = self._job
        expected = job.sources | {path: job.input_refs[name] for name, path in job.files.items()}
        for path, sha256 in expected.items():
            if not path.is_file() or checksum(path) != sha256:
                raise InputError(f"{path} changed while the sweep was running; run it again")
        stages = {name: Attempt(folder) for name, folder in job.stages.items()}
        for attempt in stages.values():
            if not attempt.intact():
                kind = attempt.ref.split("/")[0]
                raise InputError(f"{attempt.out} is damaged; run again with --rerun {kind}")
        return job.files | {name: attempt.out for name, attempt in stages.items()}

    def _resume(self) -> Path | None:
        found = latest_checkpoint([Attempt(folder) for folder in self._job.earlier], read=True)
        if found is None:
            return None
        folder, checkpoint = found
        self._notes = dict(checkpoint.notes)
        for point in checkpoint.curve:
            self._append(point)
        print(f"resuming from {folder.parent}", file=self._log)
        return folder

    def _take(self, progress: Progress) -> Point:
        point = Point(
            step=progress.step, total=progress.total, time=time.time(), metrics={**progress.metrics}
        )
        self._notes |= progress.notes
        self._append(point)
        if progress.checkpoint:
            folder = self._attempt.folder / "checkpoints" / f"{progress.step:012}"
            (folder / "files").mkdir(parents=True)
            progress.checkpoint(folder / "files")
            files = describe_files(folder / "files")
            record = Checkpoint(files=files, curve=self._curve, notes=self._notes)
            write_record(folder / "checkpoint.json", record)
            self._attempt.trim_checkpoints(max(1, self._job.keep_checkpoints))
        return point

    def _append(self, point: Point) -> None:
        self._curve.append(point)
        with (self._attempt.folder / "curve.jsonl").open("a", encoding="utf-8") as file:
            print(point.model_dump_json(), file=file)
        values = " ".join(f"{name}={value:.4g}" for name, value in point.metrics.items())
        print(f"{point.step}/{point.total} {values}", file=self._log)

    def _fail(self, error: BaseException) -> None:
        cause: Literal["crash", "diverged", "input"]
        if isinstance(error, Diverged | InputError):
            cause, message = "diverged" if isinstance(error, Diverged) else "input", str(error)
        else:
            cause, message = "crash", f"{type(error).__name__}: {error}"
        failure = Failure(cause=cause, message=message, traceback=traceback.format_exc())
        write_record(self._attempt.folder / "failure.json", failure)
