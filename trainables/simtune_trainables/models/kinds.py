"""The kinds of network, by their section in a model's description."""

from typing import NamedTuple


class Kind(NamedTuple):
    network: str
    """A `Network`, as module:Class."""
    extra: str | None = None
    any_attention: bool = True
    """Whether a policy can take over its attention, as the adaptive ones do."""


KINDS = {
    "huggingface": Kind(
        "simtune_trainables.huggingface.network:PretrainedNetwork",
        "huggingface",
        any_attention=False,
    ),
    "model": Kind("simtune_trainables.networks.transformer:Transformer"),
}
