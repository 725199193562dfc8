"""Run a driver's jobs through one Ray Tune Tuner, in which each trial builds one stage.

Tune is never restored, retries nothing and keeps no checkpoints: the store does all three.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from simtune.credentials import redact
from simtune.engine.cluster import count_slots
from simtune.engine.execution import Execution
from simtune.engine.failures import explain_loss
from simtune.engine.job import Job, JobSource, Report
from simtune.engine.process import environment
from simtune.sweep.resources import Resources

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the TensorBoard logger would import torch
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with its own, Tune ends as if all had gone well
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the limit, as nodes come and go
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1e9",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": "1e9",
}
_SECONDS_BETWEEN_COUNTS = 5.0


class StageTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # Nothing may start here: Tune also resets an idle actor with the config that it had.
        self._job = Job.model_validate_json(config["job"])
        self._execution: Execution | None = None
        self._crashed = False

    def step(self) -> dict[str, Any]:
        if self._crashed:
            # Tune reuses no actor that has raised. A CUDA error would fail every later stage.
            raise RuntimeError("this worker is replaced, since its stage has crashed")
        self._execution = self._execution or Execution(self._job, capture=True)
        report = self._execution.step()
        self._crashed = report.crashed
        # The scheduler ends each trial, since Tune would not show it a result marked as done.
        return {"report": report.model_dump_json()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        if self._execution:
            self._execution.close()


@dataclass
class _Shared:
    """What searcher and scheduler share."""

    source: JobSource
    running: set[str] = field(default_factory=set)
    """The attempts that Tune is working on."""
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


class _Unsaved:
    def __getstate__(self) -> dict[str, Any]:
        """The Tuner pickles searcher and scheduler, for a restore that never happens."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Searcher(_Unsaved, Searcher):
    def __init__(self, shared: _Shared, need: Resources) -> None:
        super().__init__()
        self._shared, self._need = shared, need
        self._slots, self._next_count = 1, 0.0

    def suggest(self, trial_id: str) -> Any:
        with self._shared.noting_errors():
            if time.monotonic() >= self._next_count:
                self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
                self._slots = self._need.parallel or max(1, count_slots(self._need))
            if job := self._shared.source.next_job(self._slots):
                self._shared.running.add(job.ref)
                names = {"kind": job.kind, "key": job.key, "ref": job.ref}
                return names | {"job": job.model_dump_json()}
        return None if self._shared.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already passed the news on."""


class _Scheduler(_Unsaved, FIFOScheduler):
    def __init__(self, shared: _Shared) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shared = shared

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts its pending trials anyway, and FIFO would search all past ones each time."""
        return None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._shared.noting_errors():
            report = Report.model_validate_json(result["report"])
            if not (going_on := self._shared.source.report(trial.config["key"], report)):
                self._shared.running.remove(trial.config["ref"])
        return TrialScheduler.CONTINUE if going_on or report.crashed else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self._shared.noting_errors():
            # A worker can die after its last report, when the stage may be on its next attempt.
            if trial.config["ref"] in self._shared.running:
                self._shared.running.remove(trial.config["ref"])
                # `Trial.get_error` looks in Tune's storage, to which this is copied only later.
                file = trial.error_file
                said = redact(Path(file).read_text(errors="replace")) if file else ""
                self._shared.source.lose(trial.config["key"], explain_loss(said))


def run_tuner(source: JobSource, resources: Resources) -> None:
    shared = _Shared(source)
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch, environment(_TUNE):
        tuner = tune.Tuner(
            tune.with_resources(StageTrainable, {"cpu": resources.cpu, "gpu": resources.gpu}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(shared, resources),
                scheduler=_Scheduler(shared),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda t: f"{t.config['kind']}-{t.config['key'][:10]}",
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        finally:
            if shared.error:
                raise shared.error
