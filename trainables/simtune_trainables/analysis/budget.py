"""The small models that an analysis trains to judge with: a probe, or a language model."""

from typing import Any, Literal

from pydantic import Field

from simtune.recipe import Settings
from simtune_trainables.limits import MOST_UPDATES
from simtune_trainables.networks.settings import PRESETS, Shape
from simtune_trainables.training.settings import Train

SEED, MOST_SENTENCES, MOST_PIECES, BATCH_TOKENS = 1, 1_000_000, 200, 2048


class Budget(Settings):
    """Its size, and how long it trains."""

    preset: Literal["micro", "tiny", "paper", "base"] = "tiny"
    updates: int = Field(default=1000, ge=1, le=MOST_UPDATES)

    def settings(self) -> dict[str, Any]:
        preset = PRESETS[self.preset]
        # Smoothing would flatten the very probabilities that S_fluency reads.
        own = {"updates": self.updates, "warmup": None, "schedule": "linear", "label_smoothing": 0}
        return {
            "model": Shape(**preset["model"]),
            "train": Train(**preset["train"] | own, keep_last=0),
        }
