"""Whatever a user does to two sweeps, the store gives a fresh store's tables and loses no model."""

import itertools
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from lab import cli, run_here, write_sweep
from simtune import stored
from simtune.store.store import Store

RECIPE = """
from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage

class Config(Settings):
    rate: int = 0
    weight: float = 0

class Small:
    settings, evaluate, latency_keys = Config, Evaluate, frozenset()
    metrics = {"quality": Metric("Quality", "max")}

    def graph(self, settings, seed, evaluate, final):
        base = Stage("base", 1, "small:train", {"level": seed}, training=True)
        level = {"level": 10 * settings.rate + settings.weight}
        model = Stage("training", 1, "small:train", level, {"from": base}, training=True)
        score = Stage("scoring", 1, "small:score", {}, {"from": model})
        return Graph(model, (Row("valid", None, (score,)),))

def train(settings, workspace):
    from gains import GAIN
    before = sum(float((folder / "level").read_text()) for folder in workspace.inputs.values())
    (workspace.out / "level").write_text(str(before + settings["level"] + 100 * GAIN))
    yield Progress()

def score(settings, workspace):
    yield Progress(metrics={"quality": float((workspace.inputs["from"] / "level").read_text())})
"""
NAMES = st.sampled_from(["one", "two"])
SPACE = {"weight": {"low": 0, "high": 1}}
EDITS = st.one_of(
    st.tuples(st.just("config"), st.builds(dict, rate=st.integers(0, 1))),
    st.tuples(st.just("seeds"), st.sampled_from([[1], [1, 2], [2]])),
    st.tuples(
        st.just("search"),
        st.sampled_from([None, *({"trials": n, "parallel": 1, "space": SPACE} for n in (2, 3))]),
    ),
)
OPTIONS = st.lists(st.sampled_from(["--checkpoints", "--losers"]), unique=True)
_fresh = {}


def tables(record):
    rows = stored.result_rows(record) + stored.trial_rows(record)
    return [row | {"overrides": None} for row in rows]


class Lab(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.numbers = Path(tempfile.mkdtemp()), itertools.count()
        self.home = self.folder / "home"
        self.files = {"one": {}, "two": {}}
        self.shown = {}
        """For each sweep, whether its file has run without overrides, and the expected tables."""
        self.used = {"one": set(), "two": set()}
        """The final models that each sweep's runs have had."""

    def teardown(self):
        shutil.rmtree(self.folder)

    @initialize()
    def begin(self):
        (self.folder / "small.py").write_text(RECIPE)
        self.edit_module(0)
        for name in self.files:
            self.edit_sweep(name, ("seeds", [1]), then_run=True)

    def fresh(self, name, overrides=()):
        """The record of the same run in an empty store."""
        path = self.folder / f"{name}.yaml"
        key = (path.read_text(), self.gain, *overrides)
        if key not in _fresh:
            _fresh[key] = run_here(path, self.folder / f"fresh{next(self.numbers)}", overrides)
        return _fresh[key]

    @rule(name=NAMES, edit=EDITS, then_run=st.booleans())
    def edit_sweep(self, name, edit, then_run):
        self.files[name].update([edit])
        write_sweep(self.folder, name, trainable="small:Small", runtime_env={}, **self.files[name])
        if then_run:
            self.run(name, None, [])

    @rule(gain=st.integers(0, 1))
    def edit_module(self, gain):
        self.gain = gain
        (self.folder / "gains.py").write_text(f"GAIN = {gain}")

    @rule(
        name=NAMES,
        edit=st.none() | EDITS,
        rerun=st.lists(st.sampled_from(["base", "training", "scoring"]), max_size=1),
    )
    def run(self, name, edit, rerun):
        overrides = [f"{edit[0]}={edit[1] or 'null'}"] if edit else []
        record = run_here(self.folder / f"{name}.yaml", self.home, overrides, rerun)
        assert tables(record) == tables(self.fresh(name, overrides))
        if not (record.overrides and self.shown[name][0]):
            self.shown[name] = not record.overrides, tables(record)
        self.used[name] |= {final.id for final in record.finals}

    @rule(options=OPTIONS)
    def collect_garbage(self, options):
        asked = {m.id for n in self.files for m in self.fresh(n).finals if m.id in self.used[n]}
        there = set(filter(self.has, asked))
        assert cli("gc", "--home", self.home, "--unused", "--yes", *options).status == 0
        assert set(filter(self.has, there)) == there
        for models in self.used.values():
            models.intersection_update(filter(self.has, models.copy()))

    def has(self, model):
        return (attempt := Store(self.home).find(model)) is not None and attempt.intact()

    @rule()
    def move_store(self):
        self.home = self.home.rename(self.folder / f"home{next(self.numbers)}")

    @invariant()
    def each_table_is_that_of_a_fresh_store_and_has_its_models(self):
        for name, (_, expected) in self.shown.items():
            record = stored.read_sweep(name, self.home)
            assert tables(record) == expected
            assert all(self.has(final.id) for final in record.finals)


TestLab = Lab.TestCase
TestLab.settings = settings(max_examples=15, stateful_step_count=25)
