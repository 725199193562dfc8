"""A user's project: a recipe with plug-ins, whose every score can be worked out by hand.

quality = seed + the number in `data` + gain × the plug-in's FACTOR (+ DRIFT, a variable)
"""

import sys

from ruamel.yaml import YAML

from simtune import own_code

RECIPE = """\
import os

from simtune._shared import load_object
from simtune.recipe import Code, DataFile, Evaluate, Graph, Metric, Progress, Row, Settings, Stage


class Config(Settings):
    data: DataFile
    part: str = "double:Part"
    gain: float = 1
    note: str = ""


class Mine:
    settings, evaluate, latency_keys = Config, Evaluate, frozenset()
    metrics = {"quality": Metric("Quality", "max", judges=("judge",))}

    def graph(self, settings, seed, evaluate, final):
        values = {"seed": seed, "gain": settings.gain, "part": settings.part}
        inputs = {"data": settings.data, "part": Code(settings.part)}
        model = Stage("training", 1, "mine:train", values, inputs, training=True)
        inputs = {"model": model, "judge": Code("judge:read")}
        score = Stage("scoring", 1, "mine:score", inputs=inputs)
        splits = ("valid", "test") if final else ("valid",)
        return Graph(model, tuple(Row(split, None, (score,)) for split in splits))


def train(settings, workspace):
    level = settings["seed"] + float(workspace.inputs["data"].read_text())
    level += settings["gain"] * load_object(settings["part"]).FACTOR
    (workspace.out / "level").write_text(str(level + float(os.environ.get("DRIFT", 0))))
    yield Progress()


def score(settings, workspace):
    quality = load_object("judge:read")(workspace.inputs["model"] / "level")
    yield Progress(metrics={"quality": quality + float(os.environ.get("SCORE_DRIFT", 0))})
"""
FILES = {
    "mine.py": RECIPE,
    "judge.py": "def read(path):\n    return float(path.read_text())\n",
    "double.py": "from kit.numbers import TWO\n\n\nclass Part:\n    FACTOR = TWO\n",
    "triple.py": "class Part:\n    FACTOR = 3\n",
    "kit/__init__.py": "",
    "kit/numbers.py": "TWO = 2\n",
    "kit/private.py": "UNUSED = 1\n",
    "ten.txt": "10",
}


def write_project(folder, files=None, **sections):
    """Returns its sweep file. By default the quality is 13."""
    for name, text in (FILES | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    sweep = {"name": "mine", "trainable": "mine:Mine", "config": {"data": "ten.txt"}} | sections
    YAML().dump(sweep, folder / "mine.yaml")
    return folder / "mine.yaml"


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def forget_projects(monkeypatch):
    """As on another machine: the folders of earlier sweeps in this process are out of reach."""
    monkeypatch.setattr(sys, "path", [p for p in sys.path if p not in own_code._on_path])
    monkeypatch.setattr(own_code, "_on_path", [])
