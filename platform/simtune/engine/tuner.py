"""Run a campaign through one Ray Tune Tuner, in which each trial builds one stage.

Tune is never restored, retries nothing and keeps no checkpoints: the store does all three.
"""

import math
import tempfile
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from simtune.engine.driver import Driver
from simtune.engine.execution import Execution, Job, Report
from simtune.engine.local_ray import environment
from simtune.store.attempts import Failure
from simtune.sweep.load import Sweep

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the TensorBoard logger would import torch
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with its own, Tune ends as if all had gone well
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}


class StageTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # Nothing may start here: Tune also resets an idle actor with the config that it had.
        self._job = Job.model_validate_json(config["job"])
        self._execution: Execution | None = None

    def step(self) -> dict[str, Any]:
        self._execution = self._execution or Execution(self._job, capture=True)
        # The scheduler ends each trial, since Tune would not show it a result marked as done.
        return {"report": self._execution.step().model_dump_json()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        if self._execution:
            self._execution.close()


class _Unsaved:
    """The Tuner pickles its searcher and scheduler, for a restore that never happens."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Searcher(_Unsaved, Searcher):
    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver

    def suggest(self, trial_id: str) -> Any:
        if job := self._driver.next_job():
            return {"kind": job.kind, "key": job.key, "job": job.model_dump_json()}
        return None if self._driver.campaign.board.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already passed the news on."""


class _Scheduler(_Unsaved, FIFOScheduler):
    def __init__(self, driver: Driver) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._driver = driver

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        report = Report.model_validate_json(result["report"])
        going_on = self._driver.report(trial.config["key"], report)
        return TrialScheduler.CONTINUE if going_on else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        if trial.config["key"] in self._driver.campaign.board.running:
            # `Trial.get_error` looks in Tune's storage, to which this file is copied only later.
            said = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
            self._driver.lose(trial.config["key"], _explain_loss(said))


def _explain_loss(said: str) -> Failure:
    """Ray ends its account with the cause, and of a killed worker lists all that it might be."""
    if "OOM killer" in said:
        cause = "it was killed or crashed, often for lack of memory"
    else:
        cause = said.strip().rpartition("\n")[2][:300]
    return Failure(cause="crash", message=f"its Ray worker was lost: {cause}", traceback=said)


def count_slots(sweep: Sweep) -> int:
    """How many stages fit on the connected Ray at once."""
    have, need = ray.cluster_resources(), sweep.file.resources
    slots = []
    for name, amount in (("cpu", need.cpu), ("gpu", need.gpu)):
        available = have.get(name.upper(), 0)
        if amount > available:
            raise sweep.root.nearest(["resources", name])[0].error(
                f"Ray finds only {available:g} here; lower it, as with --set resources.{name}="
                f"{available:g}"
            )
        slots += [math.floor(available / amount + 1e-9)] if amount else []
    return min(slots)


def run_on_ray(driver: Driver) -> None:
    campaign = driver.campaign
    campaign.slots = count_slots(campaign.sweep)
    resources = campaign.sweep.file.resources
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch, environment(_TUNE):
        tune.Tuner(
            tune.with_resources(StageTrainable, {"cpu": resources.cpu, "gpu": resources.gpu}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(driver),
                scheduler=_Scheduler(driver),
                num_samples=-1,
                max_concurrent_trials=campaign.slots,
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
