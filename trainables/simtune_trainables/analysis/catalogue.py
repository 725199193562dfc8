"""Every analysis, and so every metric that a sweep can ask for."""

from simtune._shared import load_object
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.metrics.catalogue import METRICS

_CLASSES = (
    "entropy:Entropy",
    "round_trip:RoundTrip",
    "reconstruction:Reconstruction",
    "fluency:Fluency",
    "features:Features",
    "detector:Detector",
    "unknown:Unknown",
    "perturbation:Perturbation",
    "subsets:Subsets",
    "length:Length",
)
ANALYSES: list[type[Analysis]] = [load_object(f"{__package__}.{name}") for name in _CLASSES]
ALL_METRICS = METRICS | {name: metric for each in ANALYSES for name, metric in each.metrics.items()}
