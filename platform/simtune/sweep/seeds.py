"""The seeds of a sweep's final models, and that of its search."""

import itertools
from dataclasses import dataclass

from simtune.sweep.schema import SeedRange

_SEARCH_SEED = 1001


@dataclass(frozen=True)
class Seeds:
    finals: tuple[int, ...]
    """In the order in which they are added."""
    fewest: int
    """How many of them each cell gets."""
    search: int
    lucky: int | None
    """The seed on which a search chose among trainings. No verdict may use it."""

    @staticmethod
    def of(
        given: tuple[int, ...] | SeedRange, stored: int | None = None, trains: bool = True
    ) -> "Seeds":
        """A search keeps a `stored` seed. A new one that `trains` gets one that no final has.

        One that only changes how a model is run picks no training, so it can use a final's.
        """
        if isinstance(given, SeedRange):
            free = (s for s in itertools.count(given.first) if not (trains and s == stored))
            finals, fewest = tuple(itertools.islice(free, given.max)), given.min
        else:
            finals, fewest = given, len(given)
        unused = (s for s in itertools.count(_SEARCH_SEED) if s not in finals)
        new = next(unused) if trains else finals[0]
        search = new if stored is None else stored
        return Seeds(finals, fewest, search, search if trains else None)

    @property
    def tested(self) -> list[int]:
        return [seed for seed in self.finals if seed != self.lucky]
