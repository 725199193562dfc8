"""The user's code that a stage runs is the code in its key."""

import ast
import hashlib
import importlib
import os
import py_compile
import sys

import pytest

from lab import qualities, run_here, start, write_sweep
from lab.project import forget_projects
from simtune import own_code
from simtune.engine.executor import InProcess
from simtune.plugins import code_key, code_modules, load_object, text_key
from simtune.syntax import fingerprint

RECIPE = """
from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage
{top}

class Config(Settings):
    build: str = "mine:train"

class Mine:
    settings, evaluate, latency_keys = Config, Evaluate, frozenset()
    metrics = {{"quality": Metric("Quality", "max")}}

    def graph(self, settings, seed, evaluate, final):
        model = Stage("training", 1, self.build(settings), training=True)
        return Graph(model, (Row("test", None, (model,)),))

    def build(self, settings):
        return settings.build

class Other(Mine):
    def build(self, settings):
        return "mine:train_otherwise"

def train(settings, workspace):
    {inside}
    yield Progress(metrics={{"quality": helper.GAIN}})

def train_otherwise(settings, workspace):
    yield Progress(metrics={{"quality": -1}})
"""
WAYS = {
    "at the top": ("import helper", "", "helper.py"),
    "in a function": ("", "import helper", "helper.py"),
    "from a package": ("from kit import helper", "", "kit/helper.py"),
    "through another": ("from kit.relay import helper", "", "kit/helper.py"),
    "from a bare folder": ("import bare.deep.helper as helper", "", "bare/deep/helper.py"),
    "by its name": ("import importlib", "helper = importlib.import_module('helper')", "helper.py"),
    "by a computed name": ("", "helper = __import__('HELPER'.lower())", "helper.py"),
    "from an added folder": (
        "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')\nimport helper",
        "",
        "lib/helper.py",
    ),
}


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    forget_projects(monkeypatch)


def project(folder, way="at the top", gain=1):
    """Returns the sweep file and the helper."""
    top, inside, name = WAYS[way]
    files = {"mine.py": RECIPE.format(top=top, inside=inside), name: f"GAIN = {gain}"}
    files |= {"kit/__init__.py": "", "kit/relay.py": "from . import helper"}
    for each, text in files.items():
        (folder / each).parent.mkdir(parents=True, exist_ok=True)
        (folder / each).write_text(text)
    return write_sweep(folder, trainable="mine:Mine", runtime_env={}), folder / name


def quality(path, home, *overrides):
    record = run_here(path, home, overrides)
    return qualities(record)["default"], record.trained


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_to_an_imported_module_counts_even_with_the_same_size_and_time(tmp_path, way):
    path, helper = project(tmp_path, way)
    py_compile.compile(helper)
    before, found = helper.stat(), [quality(path, tmp_path)]
    for gain in (5, 1):
        helper.write_text(f"GAIN = {gain}")
        os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
        found.append(quality(path, tmp_path))
    assert found == [(1, 1), (5, 1), (1, 0)]


def test_a_module_that_is_not_imported_does_not_count(tmp_path):
    path, _ = project(tmp_path)
    quality(path, tmp_path)
    (tmp_path / "kit" / "relay.py").write_text("# edited")
    assert quality(path, tmp_path) == (1, 0)


def test_a_module_that_the_caller_imported_before_an_edit_is_imported_anew(tmp_path, monkeypatch):
    path, helper = project(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    own_code.start_afresh([])
    assert __import__("helper").GAIN == 1
    helper.write_text("GAIN = 2")
    assert quality(path, tmp_path) == (2, 1)


def test_each_sweep_gets_the_modules_beside_it(tmp_path):
    gains = {"one": 1, "two": 2, "copy": 1}
    projects = [project(tmp_path / name, gain=gain)[0] for name, gain in gains.items()]
    found = [quality(path, tmp_path, f"name={path.parent.name}") for path in projects]
    assert found == [(1, 1), (2, 1), (1, 0)]


def test_the_build_function_and_its_module_count(tmp_path):
    path, _ = project(tmp_path)
    assert quality(path, tmp_path) == (1, 1)
    assert quality(path, tmp_path, "trainable=mine:Other") == (-1, 1)
    assert quality(path, tmp_path, "config.build=mine:train_otherwise") == (-1, 0)
    for score in (3, 4):
        text = f"def build(s, w):\n    yield Progress(metrics={{'quality': {score}}})"
        (tmp_path / "apart.py").write_text(f"from simtune.recipe import Progress\n{text}")
        assert quality(path, tmp_path, "config.build=apart:build") == (score, 1)


def test_a_run_keeps_to_the_code_that_it_began_with(tmp_path):
    path, helper = project(tmp_path, "in a function")
    driver = start(path, tmp_path)
    helper.write_text("GAIN = 2")
    InProcess().run(driver)
    assert qualities(driver.write_record(running=False)) == {"default": 1}
    assert quality(path, tmp_path) == (2, 1)


def test_a_worker_that_finds_other_code_builds_nothing(tmp_path):
    path, helper = project(tmp_path)
    driver = start(path, tmp_path)
    helper.write_text("GAIN = 2")
    own_code.start_afresh([])  # as a new process is
    InProcess().run(driver)
    assert "helper.py changed while" in driver.write_record(running=False).cells[0].message


def test_a_plugin_of_one_file_counts_by_that_file_and_by_no_library(tmp_path):
    text = "import json, numpy, psutil\nimport simtune.recipe\nclass Thing: ..."
    (tmp_path / "solo").mkdir()
    (tmp_path / "solo" / "__init__.py").write_text('"""Only a docstring."""')
    (tmp_path / "solo" / "thing.py").write_text(text)
    own_code.start_afresh([str(tmp_path)])
    load_object("solo.thing:Thing")
    assert text_key("solo.thing:Thing") == hashlib.sha256(text.encode()).hexdigest()
    assert code_key("solo.thing:Thing") == fingerprint(ast.parse(text))
    assert code_modules("simtune.recipe:Stage") == []


def test_modules_that_are_imported_late_reach_a_cluster(tmp_path):
    path, helper = project(tmp_path, "in a function")
    sweep = start(path, tmp_path).scheduler.sweep
    assert sweep.own_modules() == [str(helper), str(tmp_path / "mine.py")]


@pytest.mark.parametrize("name", ["json:JSONDecoder", "numpy.linalg:norm"])
def test_a_library_named_as_a_plugin_is_not_imported_a_second_time(name):
    module = importlib.import_module(name.partition(":")[0])
    assert load_object(name) is getattr(module, name.partition(":")[2])
    assert sys.modules[module.__name__] is module and code_modules(name) == []


def test_a_module_beside_the_sweep_counts_though_an_absent_extra_has_its_name(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(own_code, "_requirements", lambda: {"helper"})
    project(tmp_path)
    own_code.start_afresh([str(tmp_path)])
    assert [module.name for module in code_modules("mine:Mine")] == ["helper", "mine"]
