"""A recipe whose stages only wait, and note which GPUs Ray gave them.

text (no GPU) → training (GPU) → decoding (GPU) → scoring (no GPU)
"""

import json
import os
import time
from pathlib import Path

from lab import FOLDER
from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage

PATIENCE = 120


def cards_sweep(config, **sections):
    modules = {"py_modules": [str(FOLDER)]}
    own = {"name": "cards", "trainable": "lab.cards:Cards", "runtime_env": modules}
    return own | {"config": config, "resources": {"gpu": 1}} | sections


def built(store):
    """For each finished stage: its kind, node, cards, and when it began and ended."""
    return [
        json.loads((attempt.out / "held.json").read_text())
        | {"kind": attempt.about.kind, "node": attempt.about.environment["node"]}
        for attempt in store.attempts("*", "*")
        if attempt.manifest
    ]


class Config(Settings):
    seconds: dict[str, float] = {}  # noqa: RUF012
    """By kind."""
    meeting: str | None = None
    """A folder in which `together` trainings and one stage without a GPU wait for each other."""
    together: int = 0


class Cards:
    settings, evaluate, latency_keys = Config, Evaluate, frozenset()
    metrics = {"quality": Metric("Quality", "max")}  # noqa: RUF012

    def graph(self, settings, seed, evaluate, final):
        def stage(kind, own, gpu, meets=False, **inputs):
            values = own | {"seconds": settings.seconds.get(kind, 0)}
            if meets and settings.meeting:
                values |= {"meeting": settings.meeting, "size": settings.together + 1}
            build = f"{__name__}:wait"
            return Stage(kind, 1, build, values, inputs, training=kind == "training", gpu=gpu)

        text = stage("text", {}, gpu=False)
        model = stage("training", {"seed": seed}, gpu=True, meets=True, text=text)
        decoding = stage("decoding", {}, gpu=True, model=model)
        aligner = stage("aligner", {}, gpu=False, meets=True, text=text)
        scoring = stage("scoring", {}, gpu=False, decoding=decoding, aligner=aligner)
        return Graph(model, (Row("valid", None, (scoring,)),))


def wait(settings, workspace):
    import ray

    began = time.time()
    if meeting := settings.get("meeting"):
        Path(meeting, workspace.out.parts[-3]).touch()
        while len(os.listdir(meeting)) < settings["size"]:  # noqa: PTH208
            assert time.time() < began + PATIENCE, "the others never came"
            time.sleep(0.1)
    time.sleep(settings["seconds"])
    held = {
        "cards": ray.get_gpu_ids(),
        "told": workspace.gpus,
        "began": began,
        "ended": time.time(),
    }
    (workspace.out / "held.json").write_text(json.dumps(held | {"process": os.getpid()}))
    yield Progress(metrics={"quality": 1})
