"""Run a driver's jobs through one Ray Tune Tuner, in which each trial is a worker of the pool.

Tune is never restored, retries nothing and keeps no checkpoints: the store does all three.
"""

import contextlib
import gc
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from simtune.engine.cluster import GIB, live_nodes
from simtune.engine.execution import Execution
from simtune.engine.failures import explain_loss
from simtune.engine.job import Job, JobSource, Report
from simtune.engine.pool import Pool
from simtune.engine.process import environment
from simtune.engine.room import Room

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the TensorBoard logger would import torch
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with its own, Tune ends as if all had gone well
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the limit, as nodes come and go
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1e9",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": "1e9",
}
_MANY_MODULES = 500
_PAUSE_SECONDS = 0.03
"""For each worker of the pool, how long an idle one waits before it asks for a job again."""


class StageWorker(tune.Trainable):
    _last: Execution | None = None
    _busy, _pause, _modules = False, 0.0, 0

    def take(self, job: str | None, pause: float) -> None:
        """In place of the stage that it has, if any."""
        if self._last:
            self._last.close()
        if len(sys.modules) > self._modules + _MANY_MODULES:
            # Or each full collection would walk through all of torch again.
            self._modules = len(sys.modules)
            gc.collect()
            gc.freeze()
        if job:
            self._last = Execution(Job.model_validate_json(job), capture=True)
        self._busy, self._pause = bool(job), pause

    def step(self) -> dict[str, Any]:
        node = ray.get_runtime_context().get_node_id()
        if self._last and self._busy:
            return {"node": node, "report": self._last.step().model_dump_json()}
        time.sleep(self._pause)
        return {"node": node, "report": ""}

    def cleanup(self) -> None:
        if self._last:
            self._last.close()
            self._last.drop_cache()


@dataclass
class _Shared:
    """What searcher and scheduler share."""

    pool: Pool
    error: Exception | None = None

    @contextlib.contextmanager
    def noting_errors(self) -> Iterator[None]:
        """Tune would bury the source's error in one of its own, or carry on."""
        if self.error:
            raise self.error
        try:
            yield
        except Exception as error:
            self.error = error
            raise

    def lose(self, name: str, error: BaseException | None) -> None:
        node = self.pool.workers[name].node
        self.pool.lose(name, explain_loss(error, node_alive=not node or node in live_nodes()))


class _Unsaved:
    def __getstate__(self) -> dict[str, Any]:
        """The Tuner pickles searcher and scheduler, for a restore that never happens."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Searcher(_Unsaved, Searcher):
    def __init__(self, shared: _Shared) -> None:
        super().__init__()
        self._shared = shared

    def suggest(self, trial_id: str) -> Any:
        with self._shared.noting_errors():
            if worker := self._shared.pool.new_worker(trial_id):
                cpu, gpu, memory = worker.holds
                return {"CPU": cpu, "GPU": gpu, "memory": int(memory * GIB)}
            return Searcher.FINISHED if self._shared.pool.finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already passed the news on."""


class _Scheduler(_Unsaved, FIFOScheduler):
    def __init__(self, shared: _Shared) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shared = shared

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts its pending trials anyway. It asks at each step, so the end is seen here."""
        if tune_controller.search_alg.is_finished():
            for trial in list(tune_controller.get_live_trials()):
                tune_controller.stop_trial(trial)
        return None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._shared.noting_errors():
            pool = self._shared.pool
            report = Report.model_validate_json(result["report"]) if result["report"] else None
            worker = pool.workers[trial.trial_id]
            had = worker.job
            if not pool.hear(trial.trial_id, result["node"], report):
                return TrialScheduler.STOP
            if worker.job is None or worker.job is not had:
                # An actor runs its calls in order, so this comes before Tune's next step.
                job = worker.job and worker.job.model_dump_json()
                actor: Any = trial.temporary_state.ray_actor
                actor.take.remote(job, min(1, _PAUSE_SECONDS * len(pool.workers)))
        return TrialScheduler.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Tune calls this while it handles Ray's error, which it does not pass on."""
        error = sys.exception()
        with self._shared.noting_errors():
            if trial.trial_id in self._shared.pool.workers:
                self._shared.lose(trial.trial_id, error)


def run_tuner(source: JobSource, count: Callable[[], Room]) -> None:
    shared = _Shared(Pool(source, count))
    while True:
        try:
            _fit(shared)
            break
        except Exception as error:
            # When Ray ends a worker for lack of memory, Tune gives up and stops all the others.
            if shared.error or not (cause := _out_of_memory(error)):
                raise shared.error or error from None
            for name in list(shared.pool.workers):
                shared.lose(name, cause)
    if shared.error:
        raise shared.error
    if not shared.pool.finished:  # Tune ends quietly at SIGUSR1, which asks it to stop
        raise KeyboardInterrupt


def _out_of_memory(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, ray.exceptions.OutOfMemoryError):
        error = error.__cause__ or error.__context__
    return error


def _fit(shared: _Shared) -> None:
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch, environment(_TUNE):
        tune.Tuner(
            tune.with_resources(StageWorker, lambda bundle: tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(shared),
                scheduler=_Scheduler(shared),
                num_samples=-1,
                reuse_actors=False,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
