"""Show a run's progress and the time left: live on a terminal, and as plain lines in a log."""

import contextlib
import datetime
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from simtune.scheduling.estimate import seconds_left
from simtune.scheduling.forecast import Forecast
from simtune.scheduling.model_run import ModelRun
from simtune.scheduling.queue import Entry
from simtune.scheduling.scheduler import Scheduler

_SECONDS_BETWEEN_LINES = 30.0


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class ProgressView:
    def __init__(self, scheduler: Scheduler, console: Console) -> None:
        self._scheduler, self._console = scheduler, console
        self._forecast = Forecast(scheduler)
        self._began = time.time()
        self._next = self._next_estimate = 0.0
        self._left: float | None = None
        self._built = self._failed = self._warnings = 0
        self._pruned = len(scheduler.searches.pruned)
        self._said: list[str] = []
        self._names: dict[Entry, str] = {}
        self._owners: dict[Entry, ModelRun] = {}
        self._named: set[ModelRun] = set()
        self._summary = ""
        self._running: list[Entry] = []
        self._bars: RenderableType = Text("starting")
        self._live: Live | None = None
        if console.is_terminal:
            self._live = Live(console=console, transient=True, get_renderable=self._render)

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if self._live:
            self._live.start()
        try:
            self.refresh()
            yield
        finally:
            if self._live:
                with contextlib.suppress(OSError):  # the terminal may have hung up
                    self._live.stop()

    def refresh(self) -> None:
        self._announce()
        now, running = time.monotonic(), list(self._scheduler.states.running.values())
        due = now >= self._next
        # A stage may stay silent for long, so one that has just started is shown at once.
        if self._live and (running != self._running or (due and running)):
            self._bars, self._running = self._draw(running), running
        if not due:
            return
        self._summary = self._summarise()
        if not self._live:
            trainings = (entry for entry in running if entry.task.stage.training)
            shown = (f"{self._name(entry)} {self._latest(entry)}".rstrip() for entry in trainings)
            self._say("; ".join([self._status(), *shown]))
        pause = 0.5 if self._live else _SECONDS_BETWEEN_LINES
        self._next = now + max(pause, 20 * (time.monotonic() - now))

    def _render(self) -> RenderableType:
        """Called from Rich's thread, which keeps the clock going between reports."""
        return Group(self._bars, Text(self._status(), style="bold"))

    def _status(self) -> str:
        return f"[{_clock(time.time() - self._began)}] {self._summary}"

    def _draw(self, running: list[Entry]) -> Table:
        table = Table.grid(padding=(0, 2))
        for entry in running:
            step, total = self._position(entry)
            bar = ProgressBar(total, step, width=20)
            table.add_row(Text(self._name(entry)), bar, Text(self._latest(entry)))
        return table

    def _say(self, line: str, style: str | None = None) -> None:
        self._console.out(line, style=style, highlight=False)

    def _announce(self) -> None:
        """A lasting line for each training that has ended, and for each failure."""
        states = self._scheduler.states
        for entry, attempt in states.built[self._built :]:
            if entry.task.stage.training:
                took = f"trained {self._name(entry)} in {_clock(attempt.seconds())}"
                self._say(f"{took}  {self._latest(entry)}".rstrip())
        for entry, attempt, again in states.failed[self._failed :]:
            assert attempt.failure
            what = "diverged" if attempt.failure.cause == "diverged" else "failed"
            name, owner = self._name(entry), self._owners.get(entry)
            # The settings are said once, when it is final.
            rest = ", and is tried again" if again else owner.with_params if owner else ""
            self._say(
                f"{name} {what}{rest}: {attempt.failure.message}",
                "yellow" if again else "red",
            )
        for entry, text in states.warnings[self._warnings :]:
            self._say(f"warning: {self._name(entry)}: {text}", "yellow")
        for text in self._scheduler.warnings[len(self._said) :]:
            self._said.append(text)
            self._say(f"warning: {text}", "yellow")
        searches = self._scheduler.searches
        for trial in (pruned := searches.pruned)[self._pruned :]:
            self._say(f"pruned {searches.trials[trial].cell.name} trial {trial.number}")
        self._built, self._failed = len(states.built), len(states.failed)
        self._warnings, self._pruned = len(states.warnings), len(pruned)

    def _summarise(self) -> str:
        work, built = self._forecast.remaining(), self._scheduler.states.built
        trained = sum(entry.task.stage.training for entry, _ in built)
        left = self.time_left()
        return (
            f"trainings {trained}/{trained + work.trainings}, "
            f"evaluations to go {work.evaluations}, "
            + ("time left not known yet" if left is None else f"about {_clock(left)} left")
        )

    def time_left(self) -> float | None:
        """In seconds. However large the sweep, estimating takes a twentieth of the time at most."""
        began = time.monotonic()
        if began >= self._next_estimate:
            self._left = seconds_left(self._forecast, self._scheduler.slots)
            self._next_estimate = began + 20 * (time.monotonic() - began)
        return self._left

    def _name(self, entry: Entry) -> str:
        """A model by its trial or its cell, and another stage by a model that needs it."""
        if entry not in self._names:
            searches = self._scheduler.searches
            owners = [(f"trial {trial.number}", run) for trial, run in searches.trials.items()]
            owners += [("as the search's baseline", run) for run in searches.references.values()]
            owners += [(f"seed {f.model.seed}", f) for c in self._scheduler.cells for f in c.finals]
            new = [(f"{m.cell.name} {which}", m) for which, m in owners if m not in self._named]
            for name, model in new:
                self._names.setdefault(model.training, name)
                self._owners.setdefault(model.training, model)
            for name, model in new:
                self._named.add(model)
                tasks = [stage.task for stage in model.stages]
                roles = {item.key: role for task in tasks for role, item in task.inputs.items()}
                for stage in model.stages:
                    # A training, such as a teacher, goes by what it is to the stage that uses it.
                    role = stage.task.stage.training and roles.get(stage.task.key)
                    self._names.setdefault(stage, f"{role or stage.task.stage.kind} for {name}")
                    self._owners.setdefault(stage, model)
        return self._names.get(entry, entry.task.stage.kind)

    @staticmethod
    def _position(entry: Entry) -> tuple[int, int]:
        return (entry.curve[-1].step, entry.curve[-1].total) if entry.curve else (0, 1)

    def _latest(self, entry: Entry) -> str:
        if not (entry.curve and entry.task.stage.training):
            return ""
        latest = {name: value for point in entry.curve for name, value in point.metrics.items()}
        shown = ("train/loss", f"valid/{self._scheduler.sweep.evaluate.metrics[0]}")
        values = (f"{name} {latest[name]:.2f}" for name in shown if name in latest)
        return "  ".join(["{}/{}".format(*self._position(entry)), *values])
