"""Further kinds of BLEU, each with a name, options and a signature of its own."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from simtune.recipe import Metric
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.quality import bleu_statistics
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.metrics.tokenizers import BleuIn
from simtune_trainables.stages import Statistics

_PREFIX = "bleu_"


def metric_name(kind: str) -> str:
    return _PREFIX + kind


def check_kind(kind: str, taken: Collection[str]) -> None:
    """`taken` holds the names of other metrics."""
    if not re.fullmatch(r"[A-Za-z0-9_]{1,40}", kind):
        raise ValueError("choose a short name of letters, digits and _")
    if metric_name(kind) in taken or metric_name(kind).endswith("_signature"):
        raise ValueError(f"results use {metric_name(kind)} for something else; choose another name")


def bleu_kind(name: str) -> Metric:
    """Only the sweep's own `bleu` has a role and a place in the component table."""
    return replace(
        METRICS["bleu"],
        label=f"BLEU ({name.removeprefix(_PREFIX)})",
        role=None,
        component=None,
        signature=f"{name}_signature",
        meaning="BLEU with other options, which its signature gives",
        kind_of="bleu",
    )


def kind_statistics(
    system: SystemOutput, name: str, options: BleuIn
) -> tuple[Statistics, dict[str, str]]:
    """And the signature, as a note. Without references there is neither."""
    if not system.references:
        return {}, {}
    outputs, references = [t.text for t in system.translations], system.references
    rows, signature = bleu_statistics(outputs, references, *options.bleu_options(references[0]))
    return {name: np.array(rows, dtype=np.float64)}, {f"{name}_signature": signature}
