"""How long stages will take, going by those that the sweep's models have finished."""

import collections
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from simtune.scheduling.model_run import ModelRun
from simtune.scheduling.queue import Entry
from simtune.scheduling.states import StageStates
from simtune.scheduling.work import work_for
from simtune.sweep.cells import Cell
from simtune.sweep.load import Model, Sweep
from simtune.sweep.tree import flatten, nest

_Group = tuple[Cell | str, str]
"""A kind of stage, in the finals of a cell, in all `finals`, or in all `trials`."""


class Planned(NamedTuple):
    model: Model
    cell: Cell | None = None
    """That of a final. A trial has none."""


class Durations:
    def __init__(self, sweep: Sweep, states: StageStates) -> None:
        self._states, self._scale = states, _final_to_trial(sweep)
        self._seconds: dict[_Group, list[float]] = collections.defaultdict(list)
        self._watched: dict[Entry, list[_Group]] = {}
        self._met: set[ModelRun | tuple[Entry, Cell | str]] = set()
        self._trials = 0

    def watch(self, runs: Iterable[ModelRun], final: bool) -> None:
        for run in (run for run in runs if run not in self._met):
            self._met.add(run)
            groups: list[Cell | str] = [run.cell, "finals"] if final else ["trials"]
            self._trials += not final
            for entry in run.stages:
                own = self._watched.setdefault(entry, [])
                own += [(g, entry.task.stage.kind) for g in groups if (entry, g) not in self._met]
                self._met.update((entry, group) for group in groups)

    def of_a_trial(self) -> float:
        """The mean seconds of one, counting each stage once."""
        return (
            sum(sum(own) for (g, _), own in self._seconds.items() if g == "trials") / self._trials
        )

    def needed(self, planned: Iterable[Planned], slots: int, cautious: bool) -> float:
        """The seconds that these models still need. A kind of stage counts once one has a pace.

        With `cautious`, a training of a cell that has had none is as slow as the slowest so far.
        """
        under_way = self._learn()
        left: dict[Entry, float] = {}
        longest = 0.0
        for model, cell in planned:
            entries = work_for(self._states, [model]).entries
            for entry in (entry for entry in entries if entry not in left):
                if (pace := entry.pace) and entry.curve:
                    left[entry] = pace * (entry.curve[-1].total - entry.curve[-1].step)
                else:
                    left[entry] = self._whole(entry, cell, under_way, cautious)
            longest = max(longest, sum(left[entry] for entry in entries))
        # At the worst, the longest model starts last (Graham 1969).
        return (sum(left.values()) - longest) / slots + longest

    def _learn(self) -> dict[_Group, list[float]]:
        """Note what has finished. Gives the lengths that the running stages are heading for."""
        under_way = collections.defaultdict(list)
        for entry, groups in list(self._watched.items()):
            if entry.state == "done" and entry.attempt:
                seconds = max(entry.seconds or 0, entry.attempt.seconds())
                for group in groups:
                    self._seconds[group].append(seconds)
            elif (pace := entry.pace) and entry.curve:
                for group in groups:
                    under_way[group].append(pace * entry.curve[-1].total)
            if entry.state in ("done", "failed") or not entry.wanted_by:
                del self._watched[entry]
        return under_way

    def _whole(
        self, entry: Entry, cell: Cell | None, under_way: dict[_Group, list[float]], cautious: bool
    ) -> float:
        stage = entry.task.stage

        def seen(group: Cell | str) -> Sequence[float]:
            return self._seconds[group, stage.kind] or under_way[group, stage.kind]

        if cell and seen(cell):
            return statistics.fmean(seen(cell))
        usual = max if cautious and stage.training else statistics.fmean
        finals, trials = (usual(seen(group) or [0]) for group in ("finals", "trials"))
        if cell is None:
            return trials or finals
        return max(finals, trials * (self._scale if stage.training else 1))


def _final_to_trial(sweep: Sweep) -> float:
    """How much longer a final's training is taken to be, by the counts that `search.at` lowers."""
    at = flatten(nest(sweep.root.section("search").section("at")).plain())
    finals = (flatten(sweep.model(cell.config).settings) for cell in sweep.cells if at)
    ratios = (
        [own[key] / n for key, n in at.items() if type(n) is type(own.get(key)) is int and n > 0]
        for own in finals
    )
    return max((math.prod(max(1, each) for each in own) for own in ratios), default=1)
