"""Write an attempt's folder: its curve, log and checkpoints, and last its manifest."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from simtune.credentials import RedactedLog
from simtune.errors import StoreError
from simtune.recipe import Progress
from simtune.store.attempts import Attempt, Checkpoint, CheckpointFolder, Manifest, Point

_SECONDS_BETWEEN_UPDATES = 5.0


class AttemptWriter:
    def __init__(self, attempt: Attempt, keep_checkpoints: int) -> None:
        self._attempt, self._storage, self._keep = attempt, attempt.storage, keep_checkpoints
        self.curve: list[Point] = []
        self.warnings: list[str] = []
        self._notes: dict[str, str] = {}
        self._next_update, self._cpu_before = 0.0, time.process_time()
        attempt.out.mkdir(parents=True)
        self.log = RedactedLog(attempt.log)

    def resume(self, checkpoints: Sequence[CheckpointFolder]) -> Path | None:
        """Go on from the first that is whole, and return its files."""
        found, damaged = None, []
        for saved in checkpoints:
            if saved.whole(read=True):
                found = saved
                break
            # One without a record was never finished, which is no damage.
            if self._storage.size(saved.record_file) is not None:
                damaged.append(self._storage.locate(saved.folder))
        onward = f"resumes from step {int(found.folder.name)}" if found else "starts afresh"
        for place in damaged:
            self.warnings.append(f"the checkpoint {place} is cut short or altered, so it {onward}")
            print(self.warnings[-1], file=self.log)
        if found is None or found.record is None:
            return None
        self._notes = dict(found.record.notes)
        for point in found.record.curve:
            self._append(point)
        print(f"resuming from {self._storage.locate(found.folder)}", file=self.log)
        return found.files

    def add(self, progress: Progress, check: Callable[[], None]) -> Point:
        """`check` raises if what a checkpoint was made from has changed."""
        point = Point(
            step=progress.step, total=progress.total, time=time.time(), metrics={**progress.metrics}
        )
        self._notes |= progress.notes
        self._append(point)
        if progress.checkpoint:
            folder = self._attempt.folder / "checkpoints" / f"{progress.step:012}"
            saved = CheckpointFolder(self._storage, folder)
            saved.files.mkdir(parents=True)
            progress.checkpoint(saved.files)
            check()
            files = self._storage.publish_files(saved.files)
            record = Checkpoint(files=files, curve=self.curve, notes=self._notes)
            self._storage.write_record(saved.record_file, record)
            self._storage.uncache(folder)
            self._attempt.trim_checkpoints(max(1, self._keep))
        return point

    def _append(self, point: Point) -> None:
        self.curve.append(point)
        with self._attempt.curve_file.open("a", encoding="utf-8") as file:
            print(point.model_dump_json(), file=file)
        values = " ".join(f"{name}={value:.4g}" for name, value in point.metrics.items())
        print(f"{point.step}/{point.total} {values}", file=self.log)

    def finish(self) -> None:
        attempt = self._attempt
        self.update(now=True)
        if self.curve:
            self._storage.publish(attempt.curve_file)
        manifest = Manifest(
            files=self._storage.publish_files(attempt.out),
            metrics={name: v for point in self.curve for name, v in point.metrics.items()},
            notes=self._notes,
            finished=time.time(),
            cpu_seconds=time.process_time() - self._cpu_before,
            points=len(self.curve),
        )
        self._storage.write_record(attempt.folder / "manifest.json", manifest)
        with contextlib.suppress(OSError, StoreError):
            attempt.trim_checkpoints(self._keep)

    def clear_away(self) -> None:
        """What is half written is of no use, and may be what has filled the disk."""
        if Attempt(self._storage, self._attempt.folder).manifest is None:
            self._storage.remove(self._attempt.out)
        for folder in self._attempt.folder.glob("checkpoints/*"):
            if CheckpointFolder(self._storage, folder).record is None:
                self._storage.remove(folder)
        self.update(now=True)

    def update(self, now: bool) -> None:
        """Let `status`, `show` and MLflow follow from another machine."""
        if now or time.monotonic() >= self._next_update:
            self._next_update = time.monotonic() + _SECONDS_BETWEEN_UPDATES
            with contextlib.suppress(StoreError):
                self._storage.update(self._attempt.curve_file)
                self._storage.update(self._attempt.log)
