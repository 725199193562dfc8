"""The workers of a run: which are wanted, which job each takes, and when one leaves.

A worker holds fixed resources, and builds one stage after another that needs just those. A job is
bound to no worker until one takes it, so none waits for a worker that Ray has not yet placed.
"""

import collections
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from simtune.engine.job import Job, JobSource, Report
from simtune.engine.room import Room
from simtune.store.attempts import Failure
from simtune.sweep.resources import Need

_SECONDS_BETWEEN_COUNTS = 5.0
_IDLE_SECONDS = 30.0  # a new worker takes several seconds to load its libraries


@dataclass(eq=False)
class Worker:
    need: Need
    """That of the stages that it builds."""
    holds: Need
    node: str | None = None
    """Known once it has started."""
    job: Job | None = None
    idle_since: float = field(default_factory=time.monotonic)


class Pool:
    """`count` gives the room on the nodes that are alive now."""

    def __init__(self, source: JobSource, count: Callable[[], Room]) -> None:
        self._source, self._count = source, count
        self._room, self._counted = count(), time.monotonic()
        self.workers: dict[str, Worker] = {}
        self._waiting: list[Job] = []

    @property
    def finished(self) -> bool:
        self._ask_for_jobs()
        return not self._needs()

    def new_worker(self, name: str) -> Worker | None:
        """One for a job that no other worker will take next."""
        self._ask_for_jobs()
        free = [worker.need for worker in self.workers.values() if not worker.job]
        for job in sorted(self._waiting, key=lambda job: -job.need.gpu):  # Ray places them in order
            if job.need not in free:
                self.workers[name] = Worker(job.need, self._room.request(job.need))
                return self.workers[name]
            free.remove(job.need)
        return None

    def hear(self, name: str, node: str, report: Report | None) -> bool:
        """Take in a worker's news, and set its `job`. Says whether it stays."""
        worker = self.workers[name]
        if worker.node is None:
            worker.node, worker.idle_since = node, time.monotonic()
        if worker.job and report and not self._source.report(worker.job.key, report):
            worker.job, worker.idle_since = None, time.monotonic()
        # A crash, such as a CUDA error, can fail every later stage of its process.
        stays = not (report and report.crashed) and (bool(worker.job) or self._employ(worker))
        if not stays:
            del self.workers[name]
        return stays

    def lose(self, name: str, failure: Failure) -> None:
        """One that never started costs a job an attempt, or it would be asked for without end."""
        worker = self.workers.pop(name)
        if job := worker.job or (None if worker.node else self._take(worker)):
            self._source.lose(job.key, failure)

    def _employ(self, worker: Worker) -> bool:
        self._ask_for_jobs()
        blocked = self._kept_out_by(worker)
        # A card must not stand idle for the sake of a CPU that a stage beside it has taken.
        if self._room.is_beside(worker.need) and any(need.gpu for need in blocked):
            return False
        worker.job = self._take(worker)
        patient = time.monotonic() < worker.idle_since + _IDLE_SECONDS
        return bool(worker.job) or (patient and not blocked)

    def _take(self, worker: Worker) -> Job | None:
        job = next((job for job in self._waiting if job.need == worker.need), None)
        self._waiting = [other for other in self._waiting if other is not job]
        return job

    def _kept_out_by(self, worker: Worker) -> list[Need]:
        """Of the jobs that lack room, those that would have it without this worker's like."""
        workers = [other for other in self.workers.values() if other.node]
        lacking = collections.Counter(job.need for job in self._waiting if job.need != worker.need)
        lacking -= collections.Counter(other.need for other in workers if not other.job)
        if not (lacking and worker.node and worker.node in self._room.nodes):
            return []
        free = self._free(workers)
        freed = self._free(other for other in workers if other.need != worker.need)[worker.node]
        asked = {self._room.request(need): count for need, count in lacking.items()}
        return [
            need
            for need, count in asked.items()
            if freed.holds(need) > free[worker.node].holds(need)
            and sum(node.holds(need) for node in free.values()) < count
        ]

    def _free(self, workers: Iterable[Worker]) -> dict[str, Need]:
        free = dict(self._room.nodes)
        for worker in workers:
            if worker.node in free:
                free[worker.node] = free[worker.node].without(worker.holds)
        return free

    def _needs(self) -> list[Need]:
        busy = (worker.need for worker in self.workers.values() if worker.job)
        return [*busy, *(job.need for job in self._waiting)]

    def _ask_for_jobs(self) -> None:
        if time.monotonic() > self._counted + _SECONDS_BETWEEN_COUNTS:
            self._room, self._counted = self._count(), time.monotonic()
        room = self._room
        while job := self._source.next_job(room.slots, lambda n: room.fits(n, self._needs())):
            self._waiting.append(job)
