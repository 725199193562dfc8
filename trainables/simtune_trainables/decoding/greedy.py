"""Greedy and forced streaming of one batch, under the policy that a model was trained with."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.data.tokenizer import BOS, PAD
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.base import Network
from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import Latency

_MOST_LOG_PROBS = 2**25


@dataclass(frozen=True)
class Hypothesis:
    pieces: list[int]
    """From the first that the model chose, up to the end mark."""
    delays: list[int]
    """For each piece, the source pieces read when it was written."""
    log_probs: list[float]
    attention: NDArray[np.floating]
    """The top layer's, [output pieces, source pieces], without any marks on either side."""
    capped: bool
    words_read: list[int] | None = None
    """For each piece, where a rule has read whole words."""


def most_pieces(network: Network, caps: Caps, delays: Tensor) -> Tensor:
    """How many an output may have before its end mark, with so much of the source read."""
    most = caps.most(delays + len(network.tokenizer.frame.source_head))
    if network.positions is None:
        return most
    return most.clamp(max=network.positions - network.forced_steps - 2)


def allowed(network: Network, caps: Caps, log_probs: Tensor, delays: Tensor, step: int) -> Tensor:
    """With −∞ for the pieces that may not stand at a step of the decoder, which counts from 0."""
    frame, written = network.tokenizer.frame, step - network.forced_steps
    if written < 0:
        only = torch.full_like(log_probs, -torch.inf)
        only[:, frame.target_head[step]] = 0
        return only
    runaway = written >= most_pieces(network, caps, delays)
    found = log_probs.masked_fill(runaway[:, None], -torch.inf)
    for piece in network.unwritten:
        found[:, piece] = -torch.inf
    found[:, frame.end] = log_probs[:, frame.end] if written >= network.shortest else -torch.inf
    return found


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
    network, frame = translator.network, translator.network.tokenizer.frame
    stream, first = translator.stream(source, latency), network.forced_steps
    steps = first + int(most_pieces(network, caps, torch.tensor(source.shape[1]))) + 1
    pieces = source.new_full((len(source), steps if given is None else given.shape[1]), PAD)
    delays = torch.zeros_like(pieces)
    log_probs = next(network.parameters()).new_zeros(pieces.shape)
    attention = log_probs.new_zeros(*pieces.shape, source.shape[1])
    active = torch.arange(len(source), device=source.device)
    previous = torch.full_like(active, BOS)
    for step in range(pieces.shape[1]):
        written = stream.step(previous)
        if given is None:
            previous = allowed(network, caps, written.log_probs, written.delays, step).argmax(dim=1)
        else:
            previous = given[active, step]
        pieces[active, step] = previous
        delays[active, step] = written.delays
        log_probs[active, step] = written.log_probs.gather(1, previous[:, None])[:, 0]
        attention[active, step] = written.attention
        # The one point in a step at which the host waits for a GPU.
        going_on = (previous != frame.end).nonzero()[:, 0]
        if len(going_on) == 0:
            break
        if len(going_on) < len(active):
            active, previous = active[going_on], previous[going_on]
            stream = stream.select(going_on)
    ends = (pieces != PAD).sum(dim=1, keepdim=True) - 1
    capped = (ends - first >= most_pieces(network, caps, delays.gather(1, ends)))[:, 0].tolist()
    lengths, own = (ends[:, 0] + 1 - first).tolist(), slice(first, step + 1)
    columns = (x[:, own].tolist() for x in (pieces, delays, log_probs))
    maps = attention[:, own, len(frame.source_head) :].cpu().numpy()
    read = ((source != PAD).sum(dim=1) - len(network.tokenizer.framed([], 0))).tolist()
    return [
        Hypothesis(p[:n], d[:n], lp[:n], weights[: n - 1, :width], cut)
        for n, weights, width, cut, p, d, lp in zip(
            lengths, maps, read, capped, *columns, strict=True
        )
    ]


@torch.no_grad()
def forced(translator: Translator, batch: Batch, latency: Latency) -> Tensor:
    """The log-probabilities [batch, target] of the pieces that the model would choose, or 0."""
    policy, network = translator.policy, translator.network
    if isinstance(policy, FixedPolicy) and type(policy).stream is FixedPolicy.stream:
        result, pieces = policy.whole_pass(network, batch, latency, False), batch.target_pieces
        size = max(1, _MOST_LOG_PROBS // network.tokenizer.size(1))
        parts = (slice(start, start + size) for start in range(0, len(pieces), size))
        real = torch.cat([result.at(rows).gather(1, pieces[rows, None]) for rows in parts])
        found = real.new_zeros(batch.target.shape).masked_scatter(batch.target_mask, real)
    else:
        stream = translator.stream(batch.source, latency)
        steps = zip(batch.previous.T, batch.target.T, strict=True)
        found = torch.cat([stream.step(p).log_probs.gather(1, t[:, None]) for p, t in steps], dim=1)
    return found.masked_fill(~network.counted_steps(batch), 0)
