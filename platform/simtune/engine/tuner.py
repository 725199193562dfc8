"""Run a campaign through one Ray Tune Tuner, in which each trial builds one stage.

Tune is never restored, retries nothing and keeps no checkpoints: the store does all three.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from simtune.credentials import redact
from simtune.engine.cluster import count_slots
from simtune.engine.driver import Driver
from simtune.engine.execution import MEMORY_REMEDY, Execution
from simtune.engine.job import Job, Report
from simtune.engine.process import environment
from simtune.store.attempts import Failure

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


class _Part:
    """What searcher and scheduler share: the driver, and the errors that it has raised."""

    _driver: Driver
    _errors: list[Exception]

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Tune would bury such an error in one of its own, or carry on."""
        if self._errors:
            raise self._errors[0]
        try:
            yield
        except Exception as error:
            self._errors.append(error)
            raise

    def __getstate__(self) -> dict[str, Any]:
        """The Tuner pickles both, for a restore that never happens."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Searcher(_Part, Searcher):
    def __init__(self, driver: Driver, errors: list[Exception]) -> None:
        super().__init__()
        self._driver, self._errors = driver, errors
        self._next_count = 0.0

    def suggest(self, trial_id: str) -> Any:
        campaign = self._driver.campaign
        with self._noting_errors():
            if time.monotonic() >= self._next_count:
                self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
                need = campaign.sweep.file.resources
                campaign.slots = need.parallel or max(1, count_slots(need))
            if len(campaign.board.running) >= campaign.slots:
                self._driver.refresh()
            elif job := self._driver.next_job():
                return {"kind": job.kind, "key": job.key, "job": job.model_dump_json()}
        return None if campaign.board.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already passed the news on."""


class _Scheduler(_Part, FIFOScheduler):
    def __init__(self, driver: Driver, errors: list[Exception]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._driver, self._errors = driver, errors

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts its pending trials anyway, and FIFO would search all past ones each time."""
        return None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._noting_errors():
            report = Report.model_validate_json(result["report"])
            going_on = self._driver.report(trial.config["key"], report)
        return TrialScheduler.CONTINUE if going_on or report.crashed else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self._noting_errors():
            entry = self._driver.campaign.board.running.get(trial.config["key"])
            ref = Job.model_validate_json(trial.config["job"]).ref
            # A worker can die after its last report, when the stage may be on its next attempt.
            if entry and entry.attempt and entry.attempt.ref == ref:
                # `Trial.get_error` looks in Tune's storage, to which this is copied only later.
                file = trial.error_file
                said = redact(Path(file).read_text(errors="replace")) if file else ""
                self._driver.lose(trial.config["key"], _explain_loss(said))


def _explain_loss(said: str) -> Failure:
    """Ray ends its account with the cause, and of a killed worker lists all that it might be."""
    if "OutOfMemoryError" in said or "running low on memory" in said:
        message = f"Ray killed it, as its node ran out of memory; {MEMORY_REMEDY}"
        return Failure(cause="crash", message=message, traceback=said)
    if "node has died" in said or "node was terminated" in said or "ActorUnschedulable" in said:
        cause = "its node has died or left the cluster"
    elif "ActorUnavailable" in said or "is unavailable" in said:
        cause = "it stopped answering, as when it was killed or its node has died"
    elif "OOM killer" in said:
        cause = "it was killed or crashed, often for lack of memory"
    else:
        cause = said.strip().rpartition("\n")[2][:300]
    return Failure(cause="lost", message=f"its Ray worker was lost: {cause}", traceback=said)


def run_on_ray(driver: Driver) -> None:
    errors: list[Exception] = []
    try:
        _fit(driver, errors)
    except Exception:
        if not errors:
            raise
    if errors:
        raise errors[0]


def _fit(driver: Driver, errors: list[Exception]) -> None:
    resources = driver.campaign.sweep.file.resources
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch, environment(_TUNE):
        tune.Tuner(
            tune.with_resources(StageTrainable, {"cpu": resources.cpu, "gpu": resources.gpu}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(driver, errors),
                scheduler=_Scheduler(driver, errors),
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
        ).fit()
