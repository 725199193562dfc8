"""The seeds of a sweep's final models, and that of its search."""

import itertools
from dataclasses import dataclass

from simtune.sweep.schema import SeedRange

_SEARCH_OFFSET = 1000


@dataclass(frozen=True)
class Seeds:
    finals: tuple[int, ...]
    """In the order in which they are added."""
    fewest: int
    """How many of them each cell gets."""
    search: int

    @staticmethod
    def of(given: tuple[int, ...] | SeedRange, search: int | None = None) -> "Seeds":
        """`search` is the seed of a stored search. A new one gets a seed that no final has."""
        if isinstance(given, SeedRange):
            free = (seed for seed in itertools.count(1) if seed != search)
            finals, fewest = tuple(itertools.islice(free, given.max)), given.min
        else:
            finals, fewest = given, len(given)
        if search is None:
            search = next(s for s in itertools.count(finals[0] + _SEARCH_OFFSET) if s not in finals)
        return Seeds(finals, fewest, search)

    @property
    def tested(self) -> list[int]:
        """A search's winner was lucky on its seed, so no verdict uses that one."""
        return [seed for seed in self.finals if seed != self.search]
