"""Metrics in words, for a reader who has never met them."""

from collections.abc import Iterable, Sequence

from simtune.recipe import Metric

_BETTER = {"max": "higher", "min": "lower"}
_ARROWS = {"max": "↑", "min": "↓"}


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_full(metric: Metric) -> str:
    """As it stands inside a sentence."""
    return f"{metric.spelt} ({metric.label})" if metric.spelt else metric.label


def heading(metric: Metric) -> str:
    return capital(in_full(metric)) if metric.spelt else metric.label


def better(direction: str | None) -> str:
    return _BETTER.get(direction or "", "")


def arrow(metric: Metric) -> str:
    return _ARROWS.get(metric.direction or "", "")


def explained(metric: Metric) -> str:
    """What follows its heading in a list of terms."""
    way = better(metric.direction)
    parts = [metric.meaning, way and f"{way} is better"]
    return " ".join(f"{capital(part)}." for part in parts if part)


def in_brief(metrics: Iterable[Metric]) -> str:
    """The abbreviations and directions of a table's columns."""
    shown = list(metrics)
    ways = {way: [m.label for m in shown if m.direction == key] for key, way in _BETTER.items()}
    parts = [f"{capital(way)} is better: {', '.join(own)}." for way, own in ways.items() if own]
    return " ".join([*(f"{m.label}: {m.spelt}." for m in shown if m.spelt), *parts])
