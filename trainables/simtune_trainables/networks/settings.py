"""The `model` section of a config, and the presets that fill it and its neighbours."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from simtune.recipe import SettingError, Settings

_MOST_WEIGHTS = 10_000_000_000
Baseline = Literal["auto", "padding", "zero"]
"""x′ of the attribution methods. `auto` is the padding piece's vector, and zero for T5."""


class Shape(Settings):
    encoder_layers: int = Field(ge=1, le=256)
    decoder_layers: int = Field(ge=1, le=256)
    width: int = Field(ge=2, le=16_384, multiple_of=2)
    ffn: int = Field(ge=1, le=131_072)
    heads: int = Field(ge=1, le=256)
    norm: Literal["pre", "post"]
    dropout: float = Field(default=0.1, ge=0, lt=1)
    tie_embeddings: bool = True
    """One table for the target and the output, and for the source too if the pieces are joint."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise SettingError(
                "heads", f"{self.heads} heads do not divide the width {self.width}; change either"
            )
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        attention, feed_forward = 4 * self.width**2, 2 * self.width * self.ffn
        weights = self.encoder_layers * (attention + feed_forward)
        weights += self.decoder_layers * (2 * attention + feed_forward)
        if weights > _MOST_WEIGHTS:
            raise ValueError(
                f"these layers have {weights:,} weights, and a model may have {_MOST_WEIGHTS:,}; "
                "lower the width, ffn or the number of layers"
            )
        return self


class PresetShape(Shape):
    preset: str


def _shape(layers: int, width: int, ffn: int, heads: int, norm: str) -> dict[str, Any]:
    depth = {"encoder_layers": layers, "decoder_layers": layers}
    return {**depth, "width": width, "ffn": ffn, "heads": heads, "norm": norm}


_SHORT_RUN = {"schedule": "linear", "clip": 1.0}
_LONG_RUN = {"schedule": "inverse_sqrt", "warmup": 4000, "updates": 100_000, "batch_tokens": 4096}

DEFAULT_PRESET = "tiny"
PRESETS: dict[str, dict[str, Any]] = {
    "micro": {
        "model": _shape(3, 48, 96, 2, "pre") | {"dropout": 0.0},
        "train": _SHORT_RUN | {"updates": 400, "batch_tokens": 400, "lr": 8e-3},
        "pieces": 1000,
    },
    "tiny": {
        "model": _shape(3, 128, 512, 4, "pre"),
        "train": _SHORT_RUN | {"updates": 3000, "batch_tokens": 1500, "lr": 4e-3},
        "pieces": 4000,
    },
    # Table 4 of KD-SiMT. Its "clip-norm 1e-7" repeats the warm-up's first rate: no clipping.
    "paper": {
        "model": _shape(6, 512, 1024, 8, "post"),
        "train": _LONG_RUN | {"lr": 5e-4},
        "pieces": 32_000,
    },
    # Vaswani et al. 2017, whose batches hold about 25,000 tokens.
    "base": {
        "model": _shape(6, 512, 2048, 8, "post"),
        "train": _LONG_RUN | {"lr": 7e-4, "accumulate": 6},
        "pieces": 32_000,
    },
}
