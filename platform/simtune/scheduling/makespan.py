"""How long some workers need for jobs that wait for each other."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Span:
    seconds: float = 0
    after: list["Span"] = field(default_factory=list)
    rank: int | None = None
    """Of those that are ready, the lowest starts first. Without one, it needs no worker."""


def makespan(spans: Sequence[Span], workers: int) -> float:
    """Plays them through. Within a rank, the first in `spans` starts first."""
    lacking = [len(span.after) for span in spans]
    followers: dict[Span, list[int]] = {span: [] for span in spans}
    for index, span in enumerate(spans):
        for earlier in span.after:
            followers[earlier].append(index)
    now, freed = 0.0, [index for index, count in enumerate(lacking) if not count]
    ready: list[tuple[int, int]] = []
    ends: list[tuple[float, int]] = []
    while True:
        for index in freed:
            if (rank := spans[index].rank) is None:
                heapq.heappush(ends, (now + spans[index].seconds, index))
            else:
                heapq.heappush(ready, (rank, index))
        while ready and workers:
            index, workers = heapq.heappop(ready)[1], workers - 1
            heapq.heappush(ends, (now + spans[index].seconds, index))
        if not ends:
            return now
        now, index = heapq.heappop(ends)
        workers += spans[index].rank is not None
        for follower in followers[spans[index]]:
            lacking[follower] -= 1
        freed = [each for each in dict.fromkeys(followers[spans[index]]) if not lacking[each]]
