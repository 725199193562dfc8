"""The driver's side of a run: hand out jobs, take in reports, and keep the store's record fresh."""

import time
from collections.abc import Callable, Generator

from simtune.engine.execution import Execution
from simtune.engine.job import InputFile, Job, Report
from simtune.errors import StageError
from simtune.search.board import Entry
from simtune.search.campaign import Campaign
from simtune.search.snapshot import Snapshots
from simtune.store.attempts import Failure
from simtune.store.keys import File
from simtune.store.provenance import code_version
from simtune.store.records import SweepRecord

_SECONDS_BETWEEN_RECORDS = 2.0


class Driver:
    """`on_change` is called whenever there is news. Without `records`, no sweep is written.

    `guard` is called before anything is written, and raises if this driver may no longer write.
    """

    def __init__(
        self,
        campaign: Campaign,
        on_change: Callable[[], None] = lambda: None,
        records: bool = True,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        self.campaign, self._on_change, self._records = campaign, on_change, records
        self.on_cluster = False
        """Whether workers may be on other machines, which have neither its files nor its code."""
        self._guard = guard
        self._snapshots = Snapshots(campaign)
        self._next_record = 0.0
        self._kept: set[File] = set()

    def fetch_files(self) -> None:
        """Download and send what is missing now, so that a failure comes before any training."""
        for task in self.campaign.known_tasks():
            if self.campaign.board.entry(task).state == "waiting":
                for item in task.inputs.values():
                    if isinstance(item, File):
                        self._input(item)

    def _input(self, file: File) -> InputFile:
        if not self.on_cluster:
            return InputFile(name=file.name, path=self.campaign.store.local_file(file))
        if file not in self._kept:
            self.campaign.store.keep_file(file)
            self._kept.add(file)
        return InputFile(name=file.name, path=None)

    def next_job(self) -> Job | None:
        self._guard()
        entry = self.campaign.start_next()
        self.refresh()
        return None if entry is None else self._job(entry)

    def report(self, key: str, report: Report) -> bool:
        """Take in a running stage's report, and say whether it should go on."""
        self._guard()
        board = self.campaign.board
        entry = board.running[key]
        board.warnings += [(entry, text) for text in report.warnings]
        board.progress(entry, report.points)
        if report.ended:
            board.finish(entry, report.failure)
        self.campaign.update()
        if not report.ended and not entry.wanted_by:
            board.stop(entry)
        self.refresh()
        return entry.state == "running"

    def lose(self, key: str, failure: Failure) -> None:
        """A stage's worker has died."""
        self._guard()
        self.campaign.board.finish(self.campaign.board.running[key], failure)
        self.campaign.update()
        self.refresh()

    def steps_here(self) -> Generator[tuple[str, Report], None, None]:
        """Build all wanted stages in this process, one after the other."""
        while job := self.next_job():
            execution = Execution(job, capture=False)
            try:
                going_on = True
                while going_on:
                    report = execution.step()
                    going_on = self.report(job.key, report)
                    _check_device(report)
                    yield job.key, report
            finally:
                execution.close()

    def write_record(self, running: bool) -> SweepRecord:
        self._guard()
        record = self._snapshots.take(running)
        if record.state in ("done", "failed"):
            self.campaign.ledger.rerun.pop(self.campaign.sweep.run, None)
        if self._records:
            self.campaign.folder.write(self.campaign.ledger)
            self.campaign.folder.write(record)
        return record

    def refresh(self) -> None:
        began = time.monotonic()
        if self._records and began >= self._next_record:
            self.write_record(running=True)
            # However large the sweep grows, recording takes a twentieth of the time at most.
            cost = time.monotonic() - began
            self._next_record = began + max(_SECONDS_BETWEEN_RECORDS, 20 * cost)
        self._on_change()

    def _job(self, entry: Entry) -> Job:
        campaign, task = self.campaign, entry.task
        assert entry.attempt
        files = {name: item for name, item in task.inputs.items() if isinstance(item, File)}
        modules = (m for each in task.walk() for source in each.sources for m in source.modules)
        refs = {name: item.key for name, item in task.inputs.items()}
        return Job(
            home=campaign.store.address,
            sweep=campaign.sweep.name if self._records else None,
            kind=task.stage.kind,
            key=task.key,
            version=task.stage.version,
            build=task.stage.build,
            settings=task.settings,
            input_refs=refs | {name: attempt.ref for name, attempt in entry.input_attempts.items()},
            stages=list(entry.inputs),
            files={name: self._input(file) for name, file in files.items()},
            modules={module.name: module.sha256 for module in modules},
            code=code_version() if self.on_cluster else None,
            ref=entry.attempt.ref,
            earlier=[attempt.ref for attempt in campaign.board.earlier_attempts(entry)],
            training=task.stage.training,
            keep_checkpoints=task.stage.keep_checkpoints,
            cpus=campaign.sweep.file.resources.cpu,
            gpus=campaign.sweep.file.resources.gpu,
            import_folders=campaign.sweep.import_folders,
        )


def _check_device(report: Report) -> None:
    """Ray's workers are replaced after a crash, and this process cannot be."""
    if report.failure and "CUDA error" in report.failure.message:
        raise StageError(
            f"a stage failed ({report.failure.message.splitlines()[0]}), and after that this "
            "process cannot use the GPU; run the sweep without --no-ray to go on with the others"
        )
