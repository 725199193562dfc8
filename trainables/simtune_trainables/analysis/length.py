"""Results by sentence length."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from simtune._shared import GROUPS_KIND, Grouping, write_grouping
from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.data.groups import LENGTH, MOST_GROUPS
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.splits import as_list
from simtune_trainables.data.units import split_units


def _rising(edges: tuple[int, ...]) -> tuple[int, ...]:
    if any(low >= high for low, high in itertools.pairwise(edges)):
        raise ValueError("each must be larger than the one before; write them as in [10, 20, 30]")
    return edges


_Edges = Annotated[
    tuple[PositiveInt, ...],
    Field(min_length=1, max_length=MOST_GROUPS - 1),
    BeforeValidator(as_list),
    AfterValidator(_rising),
]


class Length(Analysis):
    """It reads only the test set, so that all systems share its groups."""

    analysis: str = LENGTH
    edges: _Edges = (10, 20, 30, 40, 50)
    """The longest sentence of each group but the last."""
    side: Literal["source", "reference"] = "source"
    kind, version, inputs, options = GROUPS_KIND, 1, ("text",), ("edges", "side")
    gpu = False

    @classmethod
    def of(cls, subject: Subject) -> Stage:
        spec = cls(**dict(cls.given(subject.evaluate)))
        if spec.side == "reference" and not subject.split.has_references:
            raise InputError(
                "evaluate.length.side: a test set has no reference to measure; use source"
            )
        return spec.stage(text=subject.text)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text, side = ParallelText.open(workspace.inputs["text"]), int(self.side == "reference")
        unit = text.unit(side)
        lengths = (len(split_units(sentence, unit)) for sentence in text.sentences(side))
        write_grouping(workspace.out, by_length(lengths, self.edges, f"{self.side} {unit}s"))
        yield Progress()


def by_length(lengths: Iterable[int], edges: Sequence[int], counted: str) -> Grouping:
    """An empty sentence is in no group."""
    # With a hyphen, a spreadsheet would read 1-10 as a date.
    ranges = itertools.pairwise([0, *edges])
    names = [f"{low + 1}–{high}" if low + 1 < high else str(high) for low, high in ranges]
    names.append(f"{edges[-1] + 1}+")
    labels = tuple(names[bisect.bisect_left(edges, n)] if n else None for n in lengths)
    groups = tuple(filter(set(labels).__contains__, names))
    return Grouping(LENGTH, f"length in {counted}", groups, labels, ordered=True)
