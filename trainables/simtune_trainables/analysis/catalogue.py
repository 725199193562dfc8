"""Every analysis, and so every metric that a sweep can ask for."""

from simtune_trainables.analysis import (
    detector,
    entropy,
    features,
    fluency,
    perturbation,
    reconstruction,
    round_trip,
    subsets,
    unknown,
)
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.metrics.catalogue import METRICS

ANALYSES: tuple[type[Analysis], ...] = (
    entropy.Entropy,
    round_trip.RoundTrip,
    reconstruction.Reconstruction,
    fluency.Fluency,
    features.Features,
    detector.Detector,
    unknown.Unknown,
    perturbation.Perturbation,
    subsets.Subsets,
)
ALL_METRICS = METRICS | {name: metric for each in ANALYSES for name, metric in each.metrics.items()}
