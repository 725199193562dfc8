"""A sweep's looks at its results: those that it has taken, and the seeds that the next needs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from simtune.evidence.looks import Looks
from simtune.scheduling.cell_run import CellRun
from simtune.scheduling.finals_record import finals_record
from simtune.store.records import Ledger, QuestionRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.seeds import Seeds

if TYPE_CHECKING:
    from simtune.comparing.comparability import Comparability


class LookKeeper:
    def __init__(
        self, sweep: Sweep, seeds: Seeds, cells: Sequence[CellRun], ledger: Ledger, store: Store
    ) -> None:
        self._sweep, self._seeds, self._cells, self._ledger = sweep, seeds, cells, ledger
        self._home = store.address
        self._checks: Comparability | None = None
        self.growing: set[str] = set()
        """The cells that may yet get more seeds."""
        self._out_of_time = False

    def question(self) -> QuestionRecord:
        known = (self._ledger.looks.get(run, {}) for run in ("", self._sweep.run))
        taken = {n for own in known for key in self._systems() for n in own.get(key, ())}
        tested = self._seeds.tested
        looks = Looks.plan(min(self._seeds.fewest, len(tested)), len(tested), taken)
        return QuestionRecord(
            headline=self._sweep.headline,
            margins=self._sweep.evaluate.margins,
            seeds=tested,
            looks=list(looks.seeds),
            look_count=looks.count,
            out_of_time=self._out_of_time,
        )

    def note_taken(self) -> None:
        """Call it once all seeds have finished. A look at one seed gives no verdict to correct."""
        reached = max(len(cell.finals) for cell in self._cells)
        taken = {seeds for seeds in self.question().looks if 1 < seeds <= reached}
        for key in self._systems() if taken and len(self._cells) > 1 else ():
            own = self._ledger.looks.setdefault(self._sweep.run, {})
            own[key] = sorted(taken.union(own.get(key, ())))

    def wanted(self) -> dict[str, int]:
        """By cell, how many seeds its comparisons need so far."""
        if self._seeds.fewest == len(self._seeds.finals):
            return {}
        from simtune.comparing.comparability import Comparability
        from simtune.comparing.comparison import seeds_wanted

        self._checks = self._checks or Comparability(self._home)
        record = finals_record(self._sweep, self._cells, self.question(), self._seeds.search)
        wanted, self.growing = seeds_wanted(record, self._checks)
        return wanted

    def end_for_time(self) -> None:
        self._out_of_time, self.growing = True, set()

    def _systems(self) -> list[str]:
        own = (cell for cell in self._cells if cell.plan.cell.variant.name in self._sweep.headline)
        return [cell.finals[0].training.task.key for cell in own if cell.finals]
