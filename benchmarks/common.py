"""What the benchmarks share: stages built without a store, and clocks."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simtune._shared import load_object
from simtune.engine.executor import InProcess
from simtune.recipe import Code, Download, Graph, Row, Stage, Workspace
from simtune.runner.driver import Driver
from simtune.scheduling.scheduler import Scheduler
from simtune.search.layout import Layout
from simtune.store.keys import File
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.stored import scored_inputs
from simtune.sweep.load import Sweep


def tested_text(sweep: str, model_id: str, home: str | None) -> Path:
    """The sweep's own test set, also if a later sweep has scored the model on another."""
    texts = {split: read["text"] for (split, _), read in scored_inputs(model_id, home).items()}
    return texts.get(f"{sweep}/test") or texts["test"]


def graph_of(config: Mapping[str, Any], **sections: Any) -> Graph:
    sweep = Sweep({"trainable": "kd_simt", "config": config, **sections})
    keyed = sweep.model(sweep.cells[0].config).graph
    rows = (Row(r.split, r.latency, tuple(task.stage for task in r.scores)) for r in keyed.rows)
    return Graph(keyed.model.stage, tuple(rows))


def run_here(content: Path | Mapping[str, Any], home: Path) -> SweepRecord:
    """Run a sweep in this process, without MLflow."""
    sweep, store = Sweep(content), Store(home)
    store.create()
    driver = Driver(Scheduler(sweep, Layout(sweep), store))
    InProcess().run(driver)
    return driver.write_record(running=False)


@dataclass
class Builder:
    """Builds each stage once, by calling it. This needs neither Ray nor MLflow."""

    scratch: Path
    built: dict[str, Path] = field(default_factory=dict)
    metrics: dict[Path, dict[str, float]] = field(default_factory=dict)

    def workspace(self, stage: Stage, gpu: bool = False) -> Workspace:
        inputs = {name: self.build(item) for name, item in stage.inputs.items()}
        return Workspace(inputs, Path(tempfile.mkdtemp(dir=self.scratch)), gpus=gpu)

    def build(self, item: Stage | Path | Download | Code) -> Path:
        assert not isinstance(item, Code), "the benchmarks use no plug-in"
        if not isinstance(item, Stage):
            return item if isinstance(item, Path) else Store().local_file(File(item.sha256, item))
        if repr(item) not in self.built:
            workspace = self.workspace(item)
            points = load_object(item.build)(item.settings, workspace)
            self.metrics[workspace.out] = {k: v for p in points for k, v in p.metrics.items()}
            self.built[repr(item)] = workspace.out
        return self.built[repr(item)]

    def trainer(self, config: Mapping[str, Any], gpu: bool = False) -> Any:
        from simtune_trainables.kd_simt.training import KDTraining

        stage = graph_of(config).model
        workspace = self.workspace(stage, gpu)
        return KDTraining(**stage.settings).trainer(workspace)


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    output: str


def timed(*arguments: object) -> Timed:
    """Run Python with these arguments."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode or "warning: " in done.stderr:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Timed(time.monotonic() - began, cpu, done.stdout)
