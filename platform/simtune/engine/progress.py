"""Show a run's progress and the time left: live on a terminal, and as plain lines in a log."""

import datetime
import statistics
import time
from collections.abc import Iterator
from types import TracebackType

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from simtune.search.board import Entry
from simtune.search.campaign import Campaign
from simtune.search.candidate import Candidate
from simtune.search.forecast import Forecast, Work

_SECONDS_BETWEEN_LINES = 30.0


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class ProgressView:
    def __init__(self, campaign: Campaign, console: Console) -> None:
        self._campaign, self._console = campaign, console
        self._forecast = Forecast(campaign)
        self._live = Live(console=console, transient=True) if console.is_terminal else None
        self._began = time.time()
        self._next = 0.0
        self._announced = 0
        self._seconds: dict[str, list[float]] = {}

    def __enter__(self) -> "ProgressView":
        if self._live:
            self._live.start()
        self.refresh()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if self._live:
            self._live.stop()

    def refresh(self) -> None:
        built = self._campaign.board.built
        for entry in built[self._announced :]:
            self._announce(entry)
        self._announced = len(built)
        now = time.monotonic()
        if now < self._next:
            return
        summary, running = self._summary(), list(self._campaign.board.running.values())
        if self._live:
            table = Table.grid(padding=(0, 2))
            for entry in running:
                step, total = self._position(entry)
                bar = ProgressBar(total, step, width=20)
                table.add_row(Text(self._name(entry)), bar, Text(self._latest(entry)))
            self._live.update(Group(table, Text(summary, style="bold")))
        else:
            shown = (f"{self._name(e)} {self._latest(e)}" for e in running if e.task.stage.training)
            self._console.out("; ".join([summary, *shown]), highlight=False)
        pause = 0.5 if self._live else _SECONDS_BETWEEN_LINES
        self._next = now + max(pause, 20 * (time.monotonic() - now))

    def _announce(self, entry: Entry) -> None:
        assert entry.attempt and entry.attempt.about and entry.attempt.manifest
        seconds = entry.attempt.manifest.finished - entry.attempt.about.started
        self._seconds.setdefault(entry.task.stage.kind, []).append(seconds)
        if entry.task.stage.training:
            line = f"trained {self._name(entry)} in {_clock(seconds)}  {self._latest(entry)}"
            self._console.out(line, highlight=False)

    def _summary(self) -> str:
        work, built = self._forecast.remaining(), self._campaign.board.built
        trained = sum(entry.task.stage.training for entry in built)
        left = self._time_left(work)
        return (
            f"[{_clock(time.time() - self._began)}] "
            f"{trained} of {trained + work.trainings} trainings done, "
            f"{work.evaluations} evaluations to go, "
            + ("time left not known yet" if left is None else f"about {_clock(left)} left")
        )

    def _time_left(self, work: Work) -> float | None:
        """A running stage goes on at its own pace, and others take as long as their kind has."""
        lengths = {kind: list(seconds) for kind, seconds in self._seconds.items()}
        left: dict[Entry, float] = {}
        for entry in self._campaign.board.running.values():
            recent = [point for point in entry.curve or [] if point.time >= self._began]
            if len(recent) > 1 and recent[-1].step > recent[0].step:
                first, last = recent[0], recent[-1]
                pace = (last.time - first.time) / (last.step - first.step)
                left[entry] = pace * (last.total - last.step)
                lengths.setdefault(entry.task.stage.kind, []).append(pace * last.total)
        usual = {kind: statistics.fmean(seconds) for kind, seconds in lengths.items()}
        for entry in work.entries:
            stage = entry.task.stage
            if stage.training and stage.kind not in usual:
                return None
            left.setdefault(entry, usual.get(stage.kind, 1.0))
        seconds = max([sum(left.values()) / self._campaign.slots, *left.values()])
        search = self._campaign.sweep.file.search
        if search and search.hours and not search.trials and any(self._searching()):
            seconds += max(0, search.hours * 3600 - self._campaign.ledger.search_seconds)
        return seconds

    def _searching(self) -> Iterator[bool]:
        return (cell.searching for cell in self._campaign.cells)

    def _owners(self) -> Iterator[tuple[str, Candidate]]:
        for study in self._campaign.studies:
            for trial in reversed(study.trials):
                yield f"{study.plan.cells[0].name} trial {trial.number}", trial.candidate
        for cell in self._campaign.cells:
            for final in cell.finals:
                yield f"{cell.plan.cell.name} seed {final.model.seed}", final

    def _name(self, entry: Entry) -> str:
        if not entry.task.stage.training:
            return entry.task.stage.kind
        names = (name for name, candidate in self._owners() if candidate.training is entry)
        return next(names, f"a shared {entry.task.stage.kind}")

    @staticmethod
    def _position(entry: Entry) -> tuple[int, int]:
        return (entry.curve[-1].step, entry.curve[-1].total) if entry.curve else (0, 1)

    def _latest(self, entry: Entry) -> str:
        if not (entry.curve and entry.task.stage.training):
            return ""
        latest = {name: value for point in entry.curve for name, value in point.metrics.items()}
        shown = ("train/loss", f"valid/{self._campaign.sweep.evaluate.metrics[0]}")
        values = (f"{name} {latest[name]:.2f}" for name in shown if name in latest)
        return "  ".join(["{}/{}".format(*self._position(entry)), *values])
