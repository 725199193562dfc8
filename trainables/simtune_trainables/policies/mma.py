"""Monotonic multihead attention (Ma et al. 2020).

Every head of every layer moves its own pointer along the source, and stops at piece j for target
position i with probability p_ij = σ(e_ij). Training attends with the expected alignment, and
decoding stops at the first p_ij ≥ 0.5. Shapes are [batch, heads, target, source] unless noted.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from simtune_trainables.data.batches import Batch
from simtune_trainables.networks.base import Encoded, Network, visible_source
from simtune_trainables.networks.layers import (
    Attention,
    linear,
    masked_softmax,
    precise,
    split_heads,
)
from simtune_trainables.networks.settings import Shape
from simtune_trainables.policies.base import Lesson, Outcome, Pass, Policy, Stream, Term, Written
from simtune_trainables.policies.cross_entropy import reference_loss
from simtune_trainables.policies.lagging import differentiable_lagging
from simtune_trainables.policies.settings import Latency, MMASettings

_LOG_ZERO = -1e4


def _running_total(logs: Tensor, second_order: bool) -> Tensor:
    """`logcumsumexp` along the source. torch's own has no finite second derivative."""
    if not second_order:
        return logs.logcumsumexp(dim=-1)
    reach = 1
    while reach < logs.shape[-1]:
        earlier, own = logs[..., :-reach], logs[..., reach:]
        # Starting from the larger one keeps its digits. Either choice is the same function.
        larger = own >= earlier
        high, low = torch.where(larger, own, earlier), torch.where(larger, earlier, own)
        logs = torch.cat([logs[..., :reach], high + (low - high).exp().log1p()], dim=-1)
        reach *= 2
    return logs


def log_expected_alignment(energies: Tensor, lengths: Tensor, second_order: bool = False) -> Tensor:
    """log α, where α_ij = p_ij · Σ_{m≤j} α_{i−1,m} · Π_{l=m..j−1} (1 − p_il), and p_iS = 1.

    The usual closed form divides by a clamped cumulative product, which loses probability on long
    sentences and so overstates their delay. In logs nothing needs clamping.
    """
    real = visible_source(lengths, energies.shape[-1])[:, None, None]
    before_end = visible_source(lengths - 1, energies.shape[-1])[:, None, None]
    log_stop = logsigmoid(energies) * before_end
    log_passed = nn.functional.pad(logsigmoid(-energies[..., :-1]).cumsum(dim=-1), (1, 0))
    rows: list[Tensor] = []
    for stop, passed in zip((log_stop + log_passed).unbind(2), log_passed.unbind(2), strict=True):
        rows.append(stop + _running_total(rows[-1] - passed, second_order) if rows else stop)
    return torch.stack(rows, dim=2).masked_fill(~real, _LOG_ZERO)


def expected_lookback(log_alignment: Tensor, scores: Tensor, second_order: bool = False) -> Tensor:
    """β_ij = Σ_{m≥j} α_im · softmax(u_i1..u_im)_j"""
    shares = log_alignment - _running_total(scores, second_order)
    return (scores + _running_total(shares.flip(-1), second_order).flip(-1)).exp()


class _Heads(nn.Module):
    """One layer's stopping energies. A lookback head's softmax uses the layer's own projections."""

    def __init__(self, settings: MMASettings, shape: Shape) -> None:
        super().__init__()
        self.heads, self.lookback = shape.heads, settings.variant == "infinite_lookback"
        if self.lookback:
            self.query, self.key = (linear(shape.width, shape.width, 0.5**0.5) for _ in range(2))
        self.bias = 0.0 if settings.bias is None else nn.Parameter(torch.tensor(settings.bias))

    def keys(self, source: Tensor, layer_keys: Tensor) -> Tensor:
        return split_heads(self.key(source), self.heads) if self.lookback else layer_keys

    def forward(self, block: Attention, states: Tensor, keys: Tensor) -> Tensor:
        queries = split_heads((self.query if self.lookback else block.query)(states), self.heads)
        scale: float = queries.shape[-1] ** -0.5
        return precise(queries @ keys.transpose(2, 3)) * scale + self.bias


class MMA(Policy[MMASettings]):
    Settings = MMASettings

    def __init__(self, settings: MMASettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.layers = [_Heads(settings, shape) for _ in range(shape.decoder_layers)]
        self.heads = nn.ModuleList(self.layers)

    def train_pass(self, network: Network, batch: Batch, lesson: Lesson) -> Outcome:
        settings, encoded = self.settings, network.encode(batch.source)
        memory, delays = network.memory(encoded), []

        def attend(layer: int, block: Attention, states: Tensor) -> tuple[Tensor, Tensor]:
            heads = self.layers[layer]
            energies = heads(block, states, heads.keys(encoded.output, memory[layer].keys))
            if self.training and settings.noise:
                # Only saturated energies survive noise, and those decode as they trained.
                energies = energies + settings.noise * torch.randn_like(energies)
            log_alignment = log_expected_alignment(energies, encoded.lengths, lesson.second_order)
            weights = log_alignment.exp()
            pieces = torch.arange(1, weights.shape[-1] + 1, device=weights.device)
            delays.append((weights * pieces).sum(dim=-1))
            if heads.lookback:
                scores = block.scores(states, memory[layer])
                weights = expected_lookback(log_alignment, scores, lesson.second_order)
            return block.mix(weights, memory[layer]), weights

        result = Pass.of(network, batch, encoded, network.decode(batch.previous, attend))
        lagging, variance = latency_losses(torch.cat(delays, dim=1), batch)
        # At full weight from the start, the policy settles before the model can translate.
        ramp = 0 if lesson.settled else settings.ramp * lesson.updates
        risen = min(1.0, lesson.update / ramp) if ramp else 1.0
        losses = {
            "ce": Term(reference_loss(result, batch, lesson)),
            "latency": Term(lagging.sum(), risen * settings.latency_weight),
            "variance": Term(variance.sum(), settings.variance_weight),
        }
        return Outcome([result], losses, {"expected_lagging": lagging.mean()})

    def stream(self, network: Network, encoded: Encoded, latency: Latency) -> Stream:
        return _MMAStream(self, network, encoded)


def latency_losses(delays: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """L_avg and L_var of each sentence, from all heads' expected delays [batch, heads, target]."""
    slowest = (delays.softmax(dim=1) * delays).sum(dim=1)
    variance = delays.var(dim=1, correction=min(1, delays.shape[1] - 1)) * batch.target_mask
    return differentiable_lagging(slowest, batch), variance.sum(1) / batch.target_mask.sum(1)


class _MMAStream(Stream):
    def __init__(self, policy: MMA, network: Network, encoded: Encoded) -> None:
        self.policy = policy
        super().__init__(network, encoded)
        self.pointers = [
            encoded.lengths.new_ones(len(encoded.lengths), heads.heads, 1)
            for heads in policy.layers
        ]
        """For each layer [batch, heads, 1], counted from 1."""

    def read(self, encoded: Encoded) -> None:
        super().read(encoded)
        layers = zip(self.policy.layers, self.memory, strict=True)
        self.keys = [heads.keys(encoded.output, memory.keys) for heads, memory in layers]

    def write(self, previous: Tensor) -> Written:
        pointers = []

        def attend(layer: int, block: Attention, states: Tensor) -> tuple[Tensor, Tensor]:
            heads, memory = self.policy.layers[layer], self.memory[layer]
            # All of e can be computed at once without a leak, since e_ij involves only piece j.
            energies = heads(block, states, self.keys[layer])
            pieces = torch.arange(1, energies.shape[-1] + 1, device=energies.device)
            stops = (energies >= 0) & (pieces >= self.pointers[layer][..., None])
            end = self.lengths[:, None, None, None]
            pointer = torch.where(stops, pieces, end).minimum(end).amin(dim=-1)
            pointers.append(pointer)
            if heads.lookback:
                weights = masked_softmax(block.scores(states, memory), pieces <= pointer[..., None])
            else:
                weights = (pieces == pointer[..., None]).to(energies.dtype)
            return block.mix(weights, memory), weights

        decoded = self.network.decode(previous, attend, self.cache)
        self.pointers = pointers
        return self.commit(decoded, torch.cat(pointers, dim=1).amax(dim=(1, 2)))
