"""What a recipe declares of a metric. Tables and verdicts read this, and never its name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

Role = Literal[
    "quality", "quality_estimate", "lag", "hallucination", "hallucinated", "aligner_error", "check"
]
"""What verdicts and the report use a metric for. `docs/report.md` explains each."""
Bounds = tuple[float | None, float | None]
"""The least and the most that a value can be. No interval is drawn beyond them."""


def ratio(summed: Sequence[float]) -> float | None:
    """The score of statistics that are (numerator, denominator); undefined when nothing counted."""
    return summed[0] / summed[1] if summed[1] else None


def of_sentences(
    score: Callable[[Sequence[float]], float | None], statistics: Iterable[Sequence[float]]
) -> list[float | None]:
    """Each one's own value. A score has a method `of_sentence` if that is found in another way."""
    return list(map(getattr(score, "of_sentence", score), statistics))


@dataclass(frozen=True)
class Figure:
    """The axes of the lines that `write_curves` keeps under this name."""

    name: str
    x_label: str
    y_label: str
    shared: bool = False
    """Whether it is the same for every system, and so is drawn once."""
    bounds: Bounds = (None, None)


@dataclass(frozen=True)
class Metric:
    """A corpus score, as a function of statistics summed over sentences.

    A sweep's record keeps all of it but that function.
    """

    label: str
    direction: Literal["max", "min"] | None
    score: Annotated[Callable[[Sequence[float]], float | None], Field(exclude=True)] = ratio
    digits: int = 2
    scale: float = 1
    """Tables multiply the value by this, and the label says so."""
    beside: tuple[str, ...] = ()
    """Metrics without which this one would mislead. They are reported whenever it is."""
    latency: bool = False
    """Whether it measures waiting."""
    footnote: bool = False
    """Unless asked for by name, tables give only its range, underneath."""
    table: str | None = None
    """Unless asked for by name, it stands in a table of this title and not in the main one."""
    pitfall: str | None = None
    """How a worse model can score better on it. A search for it is then bound by its guard."""
    role: Role | None = None
    tolerance: float = 0.2
    """For a latency: curves that share none are still compared if they come this close."""
    judges: tuple[str, ...] = ()
    """The inputs of its scoring stage, such as an aligner, that compared results must share."""
    signature: str | None = None
    """The topic of the note that gives its options or unit, which they must share too."""
    ignores: tuple[str, ...] = ()
    """The settings of its scoring stage in which they may differ."""
    component: int | None = None
    """The place of its column in the component table."""
    figures: tuple[Figure, ...] = ()
    """Those that its scoring stage draws."""
    guard: str | None = None
    """The measure of quality that must not fall by more than its margin, for a gain to count."""
    margin: float = 0
    """The smallest difference that matters, for a guard and between a search's objectives."""
    spelt: str = ""
    """The words that its label is short for, as they stand inside a sentence."""
    meaning: str = ""
    """What it measures, for a reader who has never met it. It completes "LABEL is"."""
    bounds: Bounds = (None, None)
    kind_of: str | None = None
    """For one that a sweep defines: the recipe's metric whose `score` it shares."""


def side_by_side(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """The same metrics, with each further kind of one straight after it."""
    places = {name: place for place, name in enumerate(metrics)}

    def place(name: str) -> tuple[int, bool]:
        kind_of = metrics[name].kind_of or ""
        return places.get(kind_of, places[name]), kind_of in places

    return {name: metrics[name] for name in sorted(metrics, key=place)}


def with_role(metrics: Mapping[str, Metric], role: str) -> str | None:
    return next((name for name, metric in metrics.items() if metric.role == role), None)


def usual_lag(metrics: Mapping[str, Metric]) -> str | None:
    """The usual measure of waiting, or else the first that there is."""
    waiting = {name: metric for name, metric in metrics.items() if metric.latency}
    return with_role(waiting, "lag") or next(iter(waiting), None)
