"""The driver's side of a run: hand out jobs, take in reports, and keep the store's record fresh."""

import time
from collections.abc import Callable, Generator

from simtune.engine.execution import Execution, Job, Report
from simtune.search.board import Entry
from simtune.search.campaign import Campaign
from simtune.search.snapshot import Snapshots
from simtune.store.attempts import Failure
from simtune.store.keys import File
from simtune.store.records import SweepRecord

_SECONDS_BETWEEN_RECORDS = 2.0


class Driver:
    """`on_change` is called whenever there is news. Without `records`, no sweep is written."""

    def __init__(
        self, campaign: Campaign, on_change: Callable[[], None] = lambda: None, records: bool = True
    ) -> None:
        self.campaign, self._on_change, self._records = campaign, on_change, records
        self._snapshots = Snapshots(campaign)
        self._next_record = 0.0

    def fetch_files(self) -> None:
        """Download what is missing now, so that a failure comes before any training."""
        for task in self.campaign.known_tasks():
            if self.campaign.board.entry(task).state == "waiting":
                for item in task.inputs.values():
                    if isinstance(item, File):
                        self.campaign.store.local_file(item)

    def next_job(self) -> Job | None:
        entry = self.campaign.start_next()
        self._changed()
        return None if entry is None else self._job(entry)

    def report(self, key: str, report: Report) -> bool:
        """Take in a running stage's report, and say whether it should go on."""
        board = self.campaign.board
        entry = board.running[key]
        board.progress(entry, report.points)
        if report.ended:
            board.finish(entry)
        self.campaign.update()
        if not report.ended and not entry.wanted_by:
            board.stop(entry)
        self._changed()
        return entry.state == "running"

    def lose(self, key: str, failure: Failure) -> None:
        """A stage's worker has died."""
        self.campaign.board.finish(self.campaign.board.running[key], failure)
        self.campaign.update()
        self._changed()

    def steps_here(self) -> Generator[tuple[str, Report], None, None]:
        """Build all wanted stages in this process, one after the other."""
        while job := self.next_job():
            execution = Execution(job, capture=False)
            try:
                going_on = True
                while going_on:
                    report = execution.step()
                    going_on = self.report(job.key, report)
                    yield job.key, report
            finally:
                execution.close()

    def write_record(self, running: bool) -> SweepRecord:
        record = self._snapshots.take(running)
        if self._records:
            self.campaign.folder.write(self.campaign.ledger)
            self.campaign.folder.write(record)
        return record

    def _changed(self) -> None:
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
        return Job(
            kind=task.stage.kind,
            key=task.key,
            version=task.stage.version,
            build=task.stage.build,
            settings=task.settings,
            input_refs=entry.input_refs,
            stages={name: e.attempt.folder for name, e in entry.inputs.items() if e.attempt},
            files={name: campaign.store.local_file(file) for name, file in files.items()},
            sources=campaign.sweep.sources,
            folder=entry.attempt.folder,
            earlier=[attempt.folder for attempt in campaign.board.earlier_attempts(entry)],
            keep_checkpoints=task.stage.keep_checkpoints,
            cpus=campaign.sweep.file.resources.cpu,
            gpus=campaign.sweep.file.resources.gpu,
            import_folders=campaign.sweep.import_folders,
        )
