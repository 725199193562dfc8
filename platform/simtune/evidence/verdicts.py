"""The procedure that decides: looks, Holm's method, gated ablations, and equivalence.

It is a function of the results alone. A run asks it which seeds to add, and a reader asks it for
the verdicts, so the two always agree.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from simtune.evidence.differences import Difference
from simtune.evidence.looks import Looks

Outcome = Literal[
    "helped",
    "hurt",
    "same",
    "trade-off",
    "ahead",
    "behind",
    "undecided",
    "unfinished",
    "exploratory",
    "not comparable",
]
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Question:
    direction: str
    """Which way the primary metric is better: `max` or `min`."""
    margin: float | None
    """The smallest difference that matters, if the sweep states one."""
    looks: Looks


@dataclass(frozen=True)
class Reading:
    """What one look shows of one comparison."""

    difference: Difference
    lost: int = 0
    """How many seeds diverged or failed, in either system."""
    guard: Literal["kept", "broken", "unknown"] = "kept"


@dataclass(frozen=True)
class Verdict:
    question: Question
    share: float
    """Its part of each look's level."""
    look: int = 0
    """The index of the look that it rests on, or waits for."""
    reading: Reading | None = None
    adjusted_p: float | None = None
    """It is significant if this is at most the level."""

    @property
    def seeds(self) -> int:
        return self.question.looks.seeds[self.look]

    @property
    def alpha(self) -> float:
        """An interval of this level leaves out 0 just if the difference is significant."""
        return self.share * self.question.looks.level

    @property
    def significant(self) -> bool:
        return self.adjusted_p is not None and self.adjusted_p <= self.question.looks.level

    @property
    def negligible(self) -> bool:
        """Whether two one-sided tests put the difference inside the margin."""
        found, margin = self.reading and self.reading.difference, self.question.margin
        if not (found and found.estimate and margin and found.seeds > 1):
            return False
        return max(map(abs, found.estimate.interval(2 * self.question.looks.level))) < margin

    @property
    def outcome(self) -> Outcome:
        if self.reading is None:
            return "unfinished"
        if (estimate := self.reading.difference.estimate) is None:
            return "not comparable"
        several = self.reading.difference.seeds > 1
        if self.significant and (estimate.value > 0) != (self.question.direction == "max"):
            return "hurt" if several else "behind"
        if self.reading.lost:  # those that survived are the lucky ones
            return "undecided"
        if not self.significant:
            return "same" if self.negligible else "undecided"
        if self.reading.guard != "kept":
            return "trade-off" if self.reading.guard == "broken" else "undecided"
        return "helped" if several else "ahead"


def decide(
    question: Question,
    headline: Sequence[K],
    ablations: Mapping[K, Sequence[K]],
    read: Callable[[K, int], Reading | None],
    ended: bool = False,
) -> dict[K, Verdict]:
    """The verdict of each headline comparison, and of the ablations of those that helped.

    `read` gives a comparison at a number of seeds, or None until they have all finished. An
    `unfinished` verdict says how many it waits for. With `ended`, no more seeds will come.
    """
    return _Procedure(question, ablations, read, ended).run(headline)


class _Procedure(Generic[K]):
    """Holm's method and the gates, as shares of one level that pass on (Bretz et al. 2009).

    A significant comparison gives its share to its ablations if it helped, and otherwise to the
    rest of its family. Giving it to both would raise the chance of a false verdict.
    """

    def __init__(
        self,
        question: Question,
        ablations: Mapping[K, Sequence[K]],
        read: Callable[[K, int], Reading | None],
        ended: bool,
    ) -> None:
        self._question, self._ablations, self._read, self._ended = question, ablations, read, ended
        self._verdicts: dict[K, Verdict] = {}
        self._families: dict[K, list[list[K]]] = {}
        """For each, its own family and then those above it."""
        self._open: dict[K, None] = {}
        self._spent: set[K] = set()
        """Those that have passed their share on."""

    def run(self, headline: Sequence[K]) -> dict[K, Verdict]:
        self._admit(headline, 1, [])
        while self._open and self._take_readings():
            if not self._test():
                continue
            if not (going_on := list(filter(self._goes_on, self._open))):
                break
            for key in going_on:
                known = self._verdicts[key]
                self._verdicts[key] = Verdict(self._question, known.share, known.look + 1)
        if any(verdict.reading is None for verdict in self._verdicts.values()):
            # One that is undecided may yet get a share from another.
            for key in self._open:
                self._verdicts[key] = replace(self._verdicts[key], reading=None, adjusted_p=None)
        return self._verdicts

    def _admit(self, family: Sequence[K], share: float, above: list[list[K]]) -> None:
        """A comparison that cannot be made takes no share."""
        first = {key: self._read(key, self._question.looks.seeds[0]) for key in family}
        tested = [key for key, found in first.items() if not found or found.difference.estimate]
        for key in family:
            own = share / len(tested) if key in tested else 0
            self._verdicts[key] = Verdict(self._question, own, reading=first[key])
            self._families[key] = [tested, *above]
        self._open |= dict.fromkeys(tested)

    def _take_readings(self) -> bool:
        """Whether every open comparison has all its seeds. Else the quick ones would decide."""
        for key in self._open:
            verdict = self._verdicts[key]
            self._verdicts[key] = replace(verdict, reading=self._read(key, verdict.seeds))
        return all(self._verdicts[key].reading for key in self._open)

    def _test(self) -> bool:
        """Close those that are decided. False if a gate has opened, and more are to be read."""
        largest = 0.0
        while self._open:
            key = min(self._open, key=self._weighed_p)
            largest = max(largest, self._weighed_p(key))
            verdict = replace(self._verdicts[key], adjusted_p=largest)
            if not verdict.significant:
                break
            self._verdicts[key] = verdict
            del self._open[key]
            self._spent.add(key)
            if verdict.outcome == "helped" and self._ablations.get(key):
                self._admit(self._ablations[key], verdict.share, self._families[key])
                return False
            if verdict.outcome != "undecided":
                self._pass_on(key)
        self._adjust_the_rest()
        self._open = {key: None for key in self._open if self._verdicts[key].outcome == "undecided"}
        return True

    def _weighed_p(self, key: K) -> float:
        verdict = self._verdicts[key]
        estimate = verdict.reading and verdict.reading.difference.estimate
        return min(1.0, estimate.p / verdict.share) if estimate else 1.0

    def _pass_on(self, key: K) -> None:
        rest = ([k for k in family if k not in self._spent] for family in self._families[key])
        heirs = next(filter(None, rest), [])
        for heir in heirs:
            if heir in self._open:
                verdict = self._verdicts[heir]
                share = verdict.share + self._verdicts[key].share / len(heirs)
                self._verdicts[heir] = replace(verdict, share=share)

    def _adjust_the_rest(self) -> None:
        """Their p, as it would be if each with a smaller one had passed its share on."""
        shares = {key: self._verdicts[key].share for key in self._open}
        spent, largest, adjusted = set(self._spent), 0.0, {}
        while left := [key for key in self._open if key not in self._spent]:
            key = min(left, key=self._weighed_p)
            adjusted[key] = largest = max(largest, self._weighed_p(key))
            self._spent.add(key)
            self._pass_on(key)
        self._spent = spent
        for key, share in shares.items():
            known = self._verdicts[key]
            self._verdicts[key] = replace(known, share=share, adjusted_p=adjusted[key])

    def _goes_on(self, key: K) -> bool:
        """Whether it has another look, and more seeds could decide it."""
        verdict, seeds = self._verdicts[key], self._question.looks.seeds
        assert verdict.reading
        if verdict.seeds == seeds[-1] or verdict.reading.lost:
            return False
        absent = self._ended and self._read(key, seeds[verdict.look + 1]) is None
        return not absent and verdict.reading.difference.seeds > 1
