"""The driver's side of a run: hand out jobs, take in reports, and keep the store's record fresh."""

import time
from collections.abc import Callable
from pathlib import Path

from simtune.engine.job import Job, Report
from simtune.scheduling.queue import Entry
from simtune.scheduling.scheduler import Scheduler
from simtune.scheduling.snapshot import Snapshots
from simtune.store.attempts import Failure
from simtune.store.keys import File
from simtune.store.provenance import code_version
from simtune.store.records import SweepRecord
from simtune.sweep.keeping import CodeKeeper
from simtune.sweep.resources import Need

_SECONDS_BETWEEN_RECORDS = 2.0


class Driver:
    """The `JobSource` of a scheduler. Without `records`, no sweep is written.

    `on_change` is called whenever there is news. `guard` is called before anything is written, and
    raises if this driver may no longer write. `time_left` gives seconds, for the record.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        on_change: Callable[[], None] = lambda: None,
        records: bool = True,
        guard: Callable[[], None] = lambda: None,
        time_left: Callable[[], float | None] = lambda: None,
    ) -> None:
        self.scheduler, self._on_change, self._records = scheduler, on_change, records
        self._on_cluster = False
        self._guard, self._time_left = guard, time_left
        self._snapshots = Snapshots(scheduler)
        self._next_record = 0.0
        self._kept: set[File] = set()
        self._keeper = CodeKeeper(scheduler.sweep, scheduler.store)

    def fetch_files(self) -> None:
        """Download and send what is missing now, so that a failure comes before any training."""
        for task in self.scheduler.known_tasks():
            if self.scheduler.states.entry(task).state == "waiting":
                for item in task.inputs.values():
                    if isinstance(item, File):
                        self._input(item)

    def use_cluster(self) -> None:
        self._on_cluster = True
        self.fetch_files()

    def _input(self, file: File) -> Path:
        if not self._on_cluster:
            return self.scheduler.store.local_file(file)
        if file not in self._kept:
            self.scheduler.store.keep_file(file)
            self._kept.add(file)
        return Path(file.name)

    def next_job(self, slots: int = 1, fits: Callable[[Need], bool] | None = None) -> Job | None:
        self._guard()
        entry = self.scheduler.start_next(slots, fits)
        self._refresh()
        return None if entry is None else self._job(entry)

    def report(self, key: str, report: Report) -> bool:
        self._guard()
        states = self.scheduler.states
        entry = states.running[key]
        states.warnings += [(entry, text) for text in report.warnings]
        states.progress(entry, report.points)
        if report.ended:
            points = states.curve(entry)
            states.finish(entry, report.failure)
            self.scheduler.timings.learn(entry, points)
        self.scheduler.update()
        if not report.ended and not entry.wanted_by:
            states.stop(entry)
        self._refresh()
        return entry.state == "running"

    def lose(self, key: str, failure: Failure) -> None:
        self._guard()
        self.scheduler.states.finish(self.scheduler.states.running[key], failure)
        self.scheduler.update()
        self._refresh()

    def write_record(self, running: bool) -> SweepRecord:
        self._guard()
        record = self._snapshots.take(running)
        record.seconds_left = self._time_left() if running else None
        if record.state in ("done", "failed"):
            self.scheduler.ledger.rerun.pop(self.scheduler.sweep.run, None)
        if self._records:
            self.scheduler.store.code.keep(self.scheduler.sweep.sources)
            self.scheduler.folder.write(self.scheduler.ledger)
            self.scheduler.folder.write(record)
        return record

    def _refresh(self) -> None:
        began = time.monotonic()
        if self._records and began >= self._next_record:
            self.write_record(running=True)
            # However large the sweep grows, recording takes a twentieth of the time at most.
            cost = time.monotonic() - began
            self._next_record = began + max(_SECONDS_BETWEEN_RECORDS, 20 * cost)
        self._on_change()

    def _job(self, entry: Entry) -> Job:
        scheduler, task = self.scheduler, entry.task
        assert entry.attempt
        files = {name: item for name, item in task.inputs.items() if isinstance(item, File)}
        modules = (m for each in task.walk() for source in each.sources for m in source.modules)
        refs = {name: item.key for name, item in task.inputs.items()}
        return Job(
            home=scheduler.store.address,
            sweep=scheduler.sweep.name if self._records else None,
            kind=task.stage.kind,
            key=task.key,
            version=task.stage.version,
            build=task.stage.build,
            settings=task.settings,
            inputs=refs | {name: attempt.ref for name, attempt in entry.input_attempts.items()},
            files={name: self._input(file) for name, file in files.items()},
            modules={module.name: module.sha256 for module in modules},
            code=code_version() if self._on_cluster else None,
            project=self._keeper.project(task),
            ref=entry.attempt.ref,
            earlier=[attempt.ref for attempt in scheduler.states.earlier_attempts(entry)],
            training=task.stage.training,
            keep_checkpoints=task.stage.keep_checkpoints,
            need=scheduler.sweep.file.resources.of(task.stage),
            import_folders=scheduler.sweep.import_folders,
            curves=entry.curves,
        )
