"""A teacher that is not trained: how it reads, and how its passes line up with the student's."""

from collections.abc import Callable
from dataclasses import replace

import torch

from simtune_trainables.data.batches import Batch, send
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.base import Network
from simtune_trainables.policies.base import Pass
from simtune_trainables.policies.offline import Offline
from simtune_trainables.policies.settings import OfflineSettings

FrozenPass = Callable[[Translator, Batch, bool], Pass]
"""From a teacher, a batch and whether attention is wanted, to what `offline_pass` gives."""


def reading_all(network: Network) -> Translator:
    """It sees the whole source, through an encoder that stays causal if it was trained so."""
    causal, teacher = network.causal_encoder, Translator(network, OfflineSettings())
    network.causal_encoder = causal
    return teacher


@torch.no_grad()
def offline_pass(teacher: Translator, batch: Batch, attention: bool) -> Pass:
    """Without the loss of a training pass, which would take the output layer even for HRD alone."""
    assert isinstance(teacher.policy, Offline)
    return teacher.policy.whole_pass(teacher.network, batch, None, attention)


def in_own_frame(batch: Batch, student: Network, teacher: Network) -> Batch:
    """With the teacher's task prefix or language tag in place of the student's."""
    ours, theirs = (network.tokenizer.frame.source_head for network in (student, teacher))
    if ours == theirs:
        return batch
    head = send(torch.tensor(theirs, dtype=torch.int64), batch.source.device)
    source = torch.cat([head.expand(len(batch.source), -1), batch.source[:, len(ours) :]], dim=1)
    framed = Batch(source, batch.target)
    vars(framed).update(real_rows=batch.real_rows)  # to find them anew would wait for a GPU
    return framed


def lined_up(taught: Pass, student: Network, teacher: Network) -> Pass:
    """With a layer for each of the student's, at the same depth, and the student's positions.

    The positions of another prefix match nothing, and hold zeros.
    """
    ours, theirs = (network.tokenizer.frame.source_head for network in (student, teacher))
    depths = student.shape.encoder_layers, student.shape.decoder_layers
    if ours == theirs and depths == (len(taught.encoder_layers), len(taught.decoder_layers)):
        return taught

    def spread(layers: list[torch.Tensor], depth: int) -> list[torch.Tensor]:
        numbers = (max(1, round(n * len(layers) / depth)) for n in range(1, depth + 1))
        return [layers[n - 1] for n in numbers] if layers else []

    def moved(values: torch.Tensor, axis: int) -> torch.Tensor:
        if ours == theirs:
            return values
        body = values.movedim(axis, -1)[..., len(theirs) :]
        return torch.nn.functional.pad(body, (len(ours), 0)).movedim(-1, axis)

    return replace(
        taught,
        encoder_layers=[moved(each, 1) for each in spread(taught.encoder_layers, depths[0])],
        decoder_layers=spread(taught.decoder_layers, depths[1]),
        cross_attention=[moved(each, 3) for each in spread(taught.cross_attention, depths[1])],
    )
