"""At which numbers of seeds a sweep looks at its results, and at what level it tests them."""

from collections.abc import Collection
from dataclasses import dataclass

ALPHA = 0.05
_GROWTH, _LEAST_GROWTH = 1.6, 1.25


@dataclass(frozen=True)
class Looks:
    seeds: tuple[int, ...]
    """How many each look has, the fewest first."""
    count: int
    """That of all looks at these systems, also those under the `seeds` of an earlier run."""

    @staticmethod
    def plan(fewest: int, most: int, taken: Collection[int] = ()) -> "Looks":
        """Those that are `taken` stay, so a higher `most` adds looks and moves none."""
        seeds = sorted({fewest, *(n for n in taken if fewest <= n <= most)})
        while seeds[-1] < most:
            following = round(_GROWTH * seeds[-1])
            seeds.append(following if following * _LEAST_GROWTH <= most else most)
        return Looks(tuple(seeds), len({*seeds, *taken}))

    def up_to(self, most: int) -> "Looks":
        """As they would be if the sweep went on to more seeds."""
        seeds = Looks.plan(self.seeds[0], max(most, self.seeds[-1]), self.seeds).seeds
        return Looks(seeds, self.count + len(seeds) - len(self.seeds))

    @property
    def level(self) -> float:
        """The same for each look (Pocock 1977). `benchmarks/verdicts.py` checks the exponent."""
        return float(ALPHA / self.count**0.87)
