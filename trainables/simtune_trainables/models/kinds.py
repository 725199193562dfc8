"""The kinds of network, by their section in a model's description."""

from typing import NamedTuple


class Kind(NamedTuple):
    network: str
    """A `Network`, as module:Class."""
    extra: str | None = None


KINDS = {
    "huggingface": Kind("simtune_trainables.huggingface.network:PretrainedNetwork", "huggingface"),
    "model": Kind("simtune_trainables.networks.transformer:Transformer"),
}
