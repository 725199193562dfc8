"""Greedy and forced streaming of one batch, for any policy."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.data.vocabulary import BOS, EOS, PAD
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.models.translator import Translator
from simtune_trainables.policies.base import Written
from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import Latency


@dataclass(frozen=True)
class Hypothesis:
    pieces: list[int]
    """Ends in EOS."""
    delays: list[int]
    """For each piece, the source pieces read when it was written."""
    log_probs: list[float]
    peak_attention: list[float]
    """For each source piece but EOS, the most attention that any piece but EOS gave it."""
    attention: NDArray[np.floating] | None = None
    """[output pieces, source pieces], without EOS on either side."""
    capped: bool = False


def allowed_log_probs(written: Written, index: int, caps: Caps) -> Tensor:
    """With −∞ for the pieces that may not stand at a target position, which counts from 0."""
    runaway = index >= caps.most(written.delays)
    allowed = written.log_probs.masked_fill(runaway[:, None], -torch.inf)
    allowed[:, PAD] = allowed[:, BOS] = -torch.inf
    allowed[:, EOS] = written.log_probs[:, EOS] if index else -torch.inf
    return allowed


def choose_pieces(written: Written, index: int, caps: Caps) -> Tensor:
    return allowed_log_probs(written, index, caps).argmax(dim=1)


@torch.no_grad()
def greedy(
    translator: Translator,
    source: Tensor,
    latency: Latency,
    given: Tensor | None = None,
    caps: Caps = LEAST,
) -> list[Hypothesis]:
    """Translate pieces [batch, source], each sentence as if it were alone.

    With `given` outputs [batch, target], it retraces those.
    """
    encoded = translator.network.encode(source)
    stream = translator.policy.stream(translator.network, encoded, latency)
    steps = int(caps.most(torch.tensor(source.shape[1]))) + 1 if given is None else given.shape[1]
    pieces = source.new_full((len(source), steps), PAD)
    delays = torch.zeros_like(pieces)
    log_probs = encoded.output.new_zeros(pieces.shape)
    attention = encoded.output.new_zeros(*pieces.shape, source.shape[1])
    active = torch.arange(len(source), device=source.device)
    previous = torch.full_like(active, BOS)
    for index in range(steps):
        written = stream.step(previous)
        previous = choose_pieces(written, index, caps) if given is None else given[active, index]
        pieces[active, index] = previous
        delays[active, index] = written.delays
        log_probs[active, index] = written.log_probs.gather(1, previous[:, None])[:, 0]
        attention[active, index] = written.attention
        # The one point in a step at which the host waits for a GPU.
        going_on = (previous != EOS).nonzero()[:, 0]
        if len(going_on) == 0:
            break
        if len(going_on) < len(active):
            active, previous = active[going_on], previous[going_on]
            stream = stream.select(going_on)
    ends = (pieces != PAD).sum(dim=1, keepdim=True) - 1
    capped = (ends >= caps.most(delays.gather(1, ends)))[:, 0].tolist()
    lengths = (ends[:, 0] + 1).tolist()
    columns = (x[:, : max(lengths)].tolist() for x in (pieces, delays, log_probs))
    maps = (
        weights[: n - 1, : source_length - 1]
        for weights, n, source_length in zip(
            attention[:, : max(lengths)].cpu().numpy(),
            lengths,
            encoded.lengths.tolist(),
            strict=True,
        )
    )
    return [
        Hypothesis(p[:n], d[:n], lp[:n], weights.max(axis=0, initial=0).tolist(), weights, cut)
        for n, weights, cut, p, d, lp in zip(lengths, maps, capped, *columns, strict=True)
    ]


@torch.no_grad()
def forced(translator: Translator, batch: Batch, latency: Latency) -> Tensor:
    """The target's log-probabilities [batch, target] under the inference rule; 0 at padding."""
    policy = translator.policy
    if isinstance(policy, FixedPolicy) and type(policy).stream is FixedPolicy.stream:
        log_probs = policy.whole_pass(translator.network, batch, latency, False).log_probs
        real = log_probs.gather(1, batch.target_pieces[:, None])
        return real.new_zeros(batch.target.shape).masked_scatter(batch.target_mask, real)
    encoded = translator.network.encode(batch.source)
    stream = translator.policy.stream(translator.network, encoded, latency)
    columns = [
        stream.step(previous).log_probs.gather(1, pieces[:, None])
        for previous, pieces in zip(batch.previous.T, batch.target.T, strict=True)
    ]
    return torch.cat(columns, dim=1).masked_fill(~batch.target_mask, 0)
