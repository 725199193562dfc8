"""A recipe whose every number can be worked out by hand. It chains two trainings.

    pretraining   level = the seed's last three digits + the number in `data`
    training      each step adds train.rate + boost.weight × the worth of boost.parts
    measuring     reading = level + latency + the split's offset + test_policy.bonus
    scoring       quality = reading, cost = boost.weight, lag = latency, thrift = 1 / cost

With the defaults, quality is 1 + 4 × 1 = 5 on validation data and 105 on test data, plus the
latency. A search has the seed 1001, so its trials score as the finals of seed 1 do.
"""

import functools
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from simtune._shared import choose
from simtune.recipe import (
    DataFile,
    Diverged,
    Download,
    Evaluate,
    Graph,
    Metric,
    Progress,
    Row,
    Settings,
    Stage,
)

WORTH = {"a": 1, "b": 2, "c": 4}


class Rule(Settings):
    """`free` is measured at each of `evaluate.latency`. `greedy` picks a latency itself."""

    type: str = "free"


class Fixed(Rule):
    """Trained for one latency."""

    wait: int = Field(default=1, ge=0)
    label: str = ""


def _rule(given, info):
    return choose(given, {"free": Rule, "greedy": Rule, "fixed": Fixed}, "free", info)


class Train(Settings):
    steps: int = Field(default=4, ge=1)
    rate: float = 1
    keep_last: int = 1


class Boost(Settings):
    enabled: bool = True
    weight: float = Field(default=0, ge=0)
    parts: tuple[Literal["a", "b", "c"], ...] = ("a",)


class Fault(Settings):
    """Strikes a stage's first `times` attempts, if boost.weight is at least `from_weight`."""

    kind: Literal["crash", "diverge", "kill", "hang", "exit", "memory", "poison"]
    stage: Literal["pretraining", "training", "measuring"] = "training"
    step: int = 3
    times: int = 1000
    from_weight: float = 0


class Reader(Settings):
    """Changes how a model is measured, and not the model."""

    bonus: float = 0


class Remote(Settings):
    url: str
    sha256: str


class LabSettings(Settings):
    data: DataFile | None = None
    remote: Remote | None = None
    rule: Annotated[SerializeAsAny[Rule], BeforeValidator(_rule)] = Rule()
    test_policy: Reader = Reader()
    train: Train = Train()
    boost: Boost = Boost()
    tests: dict[str, float] = Field(default_factory=lambda: {"test": 100})
    """Each test split's offset."""
    fault: Fault | None = None
    pause: float = 0
    """Seconds that each step, and each checkpoint, takes."""
    note: str = ""
    """Has no effect."""

    @model_validator(mode="after")
    def _check(self):
        if self.boost.weight > 5 and self.train.rate > 5:
            raise ValueError("too much at once; lower boost.weight or train.rate")
        return self


class LabEvaluate(Evaluate):
    metrics: tuple[str, ...] = ("quality", "cost")
    latency: tuple[int | float, ...] = (0,)


class Lab:
    settings = LabSettings
    evaluate = LabEvaluate
    latency_keys = frozenset({"rule.wait"})
    metrics = {  # noqa: RUF012
        "quality": Metric("Quality", "max"),
        "cost": Metric("Cost", "min", digits=1),
        "lag": Metric("Lag", "min", latency=True),
        "thrift": Metric("Thrift %", "max", scale=100, digits=0, beside=("sentences",)),
        "sentences": Metric("Sentences", None, digits=0, footnote=True),
    }

    def graph(self, settings, seed, evaluate, final):
        boost, rule = settings.boost, settings.rule
        weight = boost.weight if boost.enabled else 0

        def stage(kind, values, inputs, **more):
            fault = settings.fault
            if fault and fault.stage == kind and weight >= fault.from_weight:
                values = values | {"fault": fault.model_dump(include={"kind", "step", "times"})}
            values = values | {"pause": settings.pause} if settings.pause else values
            return Stage(kind, 1, f"{__name__}:build_{kind}", values, inputs, **more)

        data = Download(**settings.remote.model_dump()) if settings.remote else settings.data
        base = stage("pretraining", {"seed": seed}, {"data": data} if data else {}, training=True)
        values = settings.train.model_dump(exclude={"keep_last"}) | {"rule": rule.model_dump()}
        if weight:
            values |= {"weight": weight, "parts": sorted(boost.parts)}
        keep = settings.train.keep_last
        model = stage("training", values, {"base": base}, training=True, keep_checkpoints=keep)

        def row(split, offset, latency):
            wait = getattr(rule, "wait", 0) if latency is None else latency
            offset += settings.test_policy.bonus
            reading = stage("measuring", {"offset": offset, "wait": wait}, {"model": model})
            names = sorted(evaluate.metrics)
            scores = stage("scoring", {"metrics": names}, {"reading": reading})
            return Row(split, latency, (scores,))

        splits = {"valid": 0, **(settings.tests if final else {})}
        latencies = evaluate.latency if rule.type == "free" else (None,)
        rows = (row(*split, latency) for split in splits.items() for latency in latencies)
        return Graph(model, tuple(rows), adaptive=rule.type == "greedy")


def _strike(settings, workspace, step=None):
    time.sleep(settings.get("pause", 0))
    if os.environ.get("LAB_POISONED"):
        raise RuntimeError("CUDA error: device-side assert triggered")
    fault = settings.get("fault")
    attempts = len(list(workspace.out.parent.parent.iterdir()))
    if not fault or step not in (None, fault["step"]) or attempts > fault["times"]:
        return
    if fault["kind"] == "diverge":
        raise Diverged("the level is not finite")
    if fault["kind"] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault["kind"] == "poison":  # all that this process does from now on fails
        os.environ["LAB_POISONED"] = "1"
        _strike(settings, workspace)
    if fault["kind"] == "exit":
        sys.exit(0)
    if fault["kind"] == "memory":
        bytearray(2**60)
    if fault["kind"] == "hang":
        (workspace.out.parent / "hanging").touch()
        time.sleep(600)
    raise RuntimeError("the flask broke")


def _read(folder: Path):
    return json.loads((folder / "state.json").read_text())


def _write(folder: Path, **state):
    (folder / "state.json").write_text(json.dumps(state))


def _save(settings, folder: Path, **state):
    (folder / "state.json").write_text("{")
    time.sleep(settings.get("pause", 0))
    _write(folder, **state)


def build_pretraining(settings, workspace):
    _strike(settings, workspace)
    data = workspace.inputs.get("data")
    drift = float(os.environ.get("LAB_DRIFT", 0))  # as another kind of CPU gives other bits
    level = settings["seed"] % 1000 + drift + (float(data.read_text()) if data else 0)
    _write(workspace.out, level=level)
    yield Progress(notes={"origin": "synthetic"})


def build_training(settings, workspace):
    print(f"process {os.getpid()} runs {__file__} with HOME={os.environ.get('HOME')}")
    state = _read(workspace.resume or workspace.inputs["base"])
    level, weight, steps = state["level"], settings.get("weight", 0), settings["steps"]
    gain = settings["rate"] + weight * sum(WORTH[part] for part in settings.get("parts", ()))
    for step in range(state.get("step", 0) + 1, steps + 1):
        _strike(settings, workspace, step)
        print(f"working on step {step}")
        level += gain
        yield Progress(
            step,
            steps,
            {"train/loss": 1 / step, "valid/quality": level},
            checkpoint=functools.partial(_save, settings, step=step, level=level),
        )
    level += float(os.environ.get("LAB_TRAINING_DRIFT", 0))
    _write(workspace.out, level=level, weight=weight)


def build_measuring(settings, workspace):
    _strike(settings, workspace)
    model, wait = _read(workspace.inputs["model"]), settings["wait"]
    reading = model["level"] + wait + settings["offset"]
    _write(workspace.out, quality=reading, cost=model["weight"], lag=wait)
    yield Progress()


def build_scoring(settings, workspace):
    scores = _read(workspace.inputs["reading"]) | {"sentences": 7}
    if scores["cost"]:
        scores["thrift"] = 1 / scores["cost"]
    yield Progress(metrics={name: scores[name] for name in settings["metrics"] if name in scores})
