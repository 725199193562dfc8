"""A system against its baseline: paired over seeds and sentences, and at equal latency."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtune.evidence.inference import Array, Estimate
from simtune.evidence.latency import mean_difference, shared_range
from simtune.metric import Metric


@dataclass(frozen=True)
class Sample:
    """One metric of one system."""

    seeds: Sequence[int]
    fixed: bool
    """Whether all seeds share one result, as those of a given model or file do."""
    settings: Sequence[str]
    """The names of its curve's points."""
    draws: Array
    """[seeds, 1 + resamples, points]"""
    sentences: int
    """How many the draws resample, if any."""
    latencies: Array | None = None
    """Where its points lie, in the same shape."""


@dataclass(frozen=True)
class Difference:
    seeds: int
    estimate: Estimate | None = None
    obstacle: str | None = None
    """Why there is no estimate."""
    setting: str | None = None
    """The one setting that it is at, or None for the whole curve."""
    latencies: tuple[float, float] | None = None
    """The range that it covers. If there is none, the gap's ends, the larger first."""
    apart: bool = False
    """Whether each system is at its one setting, and the two differ."""
    axis: str = ""
    """The label of the latency that they are in."""
    sentences: int = 0
    """How many were resampled. With none, the estimate does not cover their noise."""


def compare_curves(ours: Sample, theirs: Sample, axis: Metric | None = None) -> Difference:
    """At equal latency, as `axis` measures it, or without that at equal settings."""
    seeds = 1 if ours.fixed and theirs.fixed else min(len(ours.seeds), len(theirs.seeds))
    found = Difference(seeds, sentences=min(ours.sentences, theirs.sentences))
    if seeds == 1 and not found.sentences:
        return replace(found, obstacle="with one seed and no sentence scores, its noise is unknown")
    own, other = _paired_seeds(ours.seeds, theirs.seeds)
    if axis is None or ours.latencies is None or theirs.latencies is None:
        single = len(ours.settings) == len(theirs.settings) == 1
        if not (points := [(0, 0)] if single else _matched(ours, theirs)):
            return replace(found, obstacle="they share no setting")
        found = replace(found, apart=single and list(ours.settings) != list(theirs.settings))
        gaps = np.mean([ours.draws[own, :, i] - theirs.draws[other, :, j] for i, j in points], 0)
    else:
        first, second = ours.latencies[own], theirs.latencies[other]
        starts, ends = shared_range(first[:, 0], second[:, 0])
        worst = int((starts - ends).argmax())
        if starts[worst] - ends[worst] > axis.tolerance:
            some = " in some seed" if (starts <= ends).any() else ""
            nearest = f"the nearest are {axis.label} {ends[worst]:.2f} and {starts[worst]:.2f}"
            return replace(found, obstacle=f"they share no latency{some} ({nearest})")
        gaps = mean_difference((first, ours.draws[own]), (second, theirs.draws[other]))
        found = replace(
            found, latencies=(float(starts.mean()), float(ends.mean())), axis=axis.label
        )
    return replace(found, seeds=min(seeds, len(own)), estimate=Estimate.of(gaps))


def compare_points(ours: Sample, theirs: Sample) -> Iterator[Difference]:
    """At each setting that both have, unless their noise is unknown."""
    for i, j in _matched(ours, theirs):
        found = compare_curves(_point(ours, i), _point(theirs, j))
        if found.estimate:
            yield replace(found, setting=ours.settings[i])


def _point(sample: Sample, index: int) -> Sample:
    return replace(sample, settings=[sample.settings[index]], draws=sample.draws[..., [index]])


def _matched(ours: Sample, theirs: Sample) -> list[tuple[int, int]]:
    counts = collections.Counter(theirs.settings)
    places = {setting: j for j, setting in enumerate(theirs.settings) if counts[setting] == 1}
    return [(i, places[setting]) for i, setting in enumerate(ours.settings) if setting in places]


def _paired_seeds(ours: Sequence[int], theirs: Sequence[int]) -> tuple[list[int], list[int]]:
    """As indices. A system that has only one seed meets each of the other's."""
    if len(common := [seed for seed in ours if seed in theirs]) > 1:
        return list(map(ours.index, common)), list(map(theirs.index, common))
    fewer, more = sorted([len(ours), len(theirs)])
    turns = range(more if fewer == 1 else fewer)
    return [n % len(ours) for n in turns], [n % len(theirs) for n in turns]
