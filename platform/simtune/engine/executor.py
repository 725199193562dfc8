"""The executors, which build a driver's jobs: in this process, or on Ray Tune."""

import contextlib
import functools
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Protocol

from simtune.credentials import RedactedLog
from simtune.engine import cluster
from simtune.engine.cluster import ALLOCATION
from simtune.engine.execution import Execution, OnError
from simtune.engine.job import Job, JobSource
from simtune.engine.local_ray import local_ray
from simtune.engine.slurm_job import allocated_ray
from simtune.errors import StageError
from simtune.store.store import Store
from simtune.sweep.load import Sweep


class Executor(Protocol):
    def run(self, source: JobSource) -> None:
        """Build jobs until the source has none left."""


@dataclass(frozen=True)
class InProcess:
    on_error: OnError | None = None

    def run(self, source: JobSource) -> None:
        for _ in self.steps(source, self.on_error):
            pass

    @staticmethod
    def steps(source: JobSource, on_error: OnError | None = None) -> Generator[Job, None, None]:
        """Yields the running job after each of its reports."""
        while job := source.next_job(slots=1):
            with contextlib.closing(Execution(job, False, on_error)) as execution:
                going_on = True
                while going_on:
                    report = execution.step()
                    going_on = source.report(job.key, report)
                    # Ray's workers are replaced after a crash, and this process cannot be.
                    if report.failure and "CUDA error" in (said := report.failure.message):
                        raise StageError(
                            f"a stage failed ({said.splitlines()[0]}), and after that this process "
                            "cannot use the GPU; run the sweep without --no-ray to go on with the "
                            "others"
                        )
                    yield job


@dataclass(frozen=True)
class RayTune:
    """On the Ray that this process has joined, else on that at `address`, else on its own.

    The address `ALLOCATION` stands for one of its own, on the nodes of the Slurm job that it is in.
    """

    sweep: Sweep
    store: Store
    address: str | None
    warn: Callable[[str], None]

    def run(self, source: JobSource) -> None:
        sweep, runtime_env = self.sweep, self.sweep.file.runtime_env
        cluster.check_runtime(runtime_env)
        joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        in_job = self.address == ALLOCATION
        with contextlib.ExitStack() as stack:
            # Whatever it is told, Ray prints its nodes' errors on standard output.
            log = self.store.sweep(sweep.name).path / "ray.log"
            stack.callback(self.store.storage.update, log)
            stack.enter_context(contextlib.redirect_stdout(stack.enter_context(RedactedLog(log))))
            if self.address and not joined:
                runtime_env = runtime_env | {"py_modules": sweep.own_modules()}
                attached = functools.partial(cluster.attached_ray, self.address)
                stack.enter_context((allocated_ray if in_job else attached)(runtime_env))
            elif not joined:
                stack.enter_context(local_ray(runtime_env))
            on_cluster = bool(self.address or joined)
            if warning := cluster.check_resources(sweep, may_grow=on_cluster and not in_job):
                self.warn(warning)
            if on_cluster:
                cluster.check_nodes(sweep, self.store)
                source.use_cluster()
            from simtune.engine.tuner import run_tuner

            run_tuner(source, lambda: cluster.count_room(sweep))
