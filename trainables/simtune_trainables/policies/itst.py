"""Information-transport-based simultaneous translation (Zhang and Feng 2022).

T_ij is how much of the information for target position i comes from source piece j. Each layer
has its own, which weights its attention. Decoding writes once every layer has received δ.
"""

import math

import torch
from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.networks.base import Decoded, Encoded, Network, visible_source
from simtune_trainables.networks.layers import (
    Attention,
    KeysValues,
    linear,
    masked_softmax,
    precise,
)
from simtune_trainables.networks.settings import Shape
from simtune_trainables.policies.base import Lesson, Outcome, Pass, Policy, Stream, Term, Written
from simtune_trainables.policies.cross_entropy import reference_loss
from simtune_trainables.policies.lagging import differentiable_lagging
from simtune_trainables.policies.settings import ITSTSettings, Latency


class _Transport(nn.Module):
    """With the authors' start, at T = 1/2, the rows sum to S/2. The first updates then bend the
    encoder and decoder to lower them, which costs a short training several BLEU. An offset and
    small weights start them near 1.
    """

    def __init__(self, shape: Shape, offset: float) -> None:
        super().__init__()
        self.query, self.key = (linear(shape.width, shape.width, gain=0.2) for _ in range(2))
        self.offset = offset
        # The product spans the whole width, but the authors scale it as one head's.
        self.scale: float = (shape.width / shape.heads) ** -0.5

    def forward(self, states: Tensor, keys: Tensor) -> Tensor:
        """T [batch, target, source], from the `key` projection of the encoder's output."""
        products = precise(self.query(states) @ keys.transpose(1, 2))
        return (products * self.scale + self.offset).sigmoid() + 1e-4


def _attend(
    block: Attention, states: Tensor, memory: KeysValues, transport: Tensor, delays: Tensor
) -> tuple[Tensor, Tensor]:
    """Attention times T, renormalised over the first `delays` [batch, target] pieces."""
    visible = visible_source(delays, transport.shape[-1])
    scores = block.scores(states, memory) + transport.log()[:, None]
    weights = masked_softmax(scores, visible[:, None])
    return block.mix(weights, memory), weights


def curriculum_delays(transport: Tensor, lengths: Tensor, threshold: float) -> Tensor:
    """The pieces [batch, target] that training shows: min(S, 1 + max(i, c_1, ..., c_i))."""
    enough_at = (transport.cumsum(dim=-1) < threshold).sum(dim=-1) + 1
    positions = torch.arange(1, transport.shape[1] + 1, device=transport.device)
    return (1 + enough_at.cummax(dim=1).values.maximum(positions)).minimum(lengths[:, None])


def transport_losses(transport: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """L_lat and L_norm of each sentence, from T [layers, batch, target, source].

    The authors' code counts padding and takes one root over the batch. Sentence by sentence, the
    losses equal theirs at batch size 1 and do not depend on a sentence's neighbours.
    """
    transport = transport * batch.source_mask[:, None]
    normalised = transport / transport.sum(dim=-1, keepdim=True)
    s, n = (
        m.sum(dim=1)[:, None, None].to(transport.dtype)
        for m in (batch.source_mask, batch.target_mask)
    )
    pieces = torch.arange(1, transport.shape[-1] + 1, device=transport.device)
    cost = ((pieces - batch.positions[:, None] * s / n).abs() - 1).clamp(min=0) / (s * n)
    real = batch.target_mask[..., None]
    latency = (normalised.mean(dim=0) * cost * real).sum(dim=(1, 2))
    return latency, (1e-12 + ((transport - normalised).square() * real).sum(dim=(0, 2, 3))).sqrt()


class ITST(Policy[ITSTSettings]):
    Settings = ITSTSettings

    def __init__(self, settings: ITSTSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.layers = [_Transport(shape, settings.offset) for _ in range(shape.decoder_layers)]
        self.transports = nn.ModuleList(self.layers)

    def training_threshold(self, lesson: Lesson) -> float:
        """δ_train, which falls from 1 towards 0.5. It is infinite while the whole source shows."""
        if lesson.latency is not None:
            return lesson.latency
        if lesson.settled:
            return 0.5
        unmasked, decay = self.settings.unmasked_updates, self.settings.decay_updates
        if lesson.update <= (lesson.warmup if unmasked is None else unmasked):
            return math.inf
        return 0.5 + 0.5 * math.exp(-lesson.update / (decay or min(100_000, lesson.updates / 3)))

    def train_pass(self, network: Network, batch: Batch, lesson: Lesson) -> Outcome:
        encoded, threshold = network.encode(batch.source), self.training_threshold(lesson)
        memory, transports, delays = network.memory(encoded), [], []

        def attend(layer: int, block: Attention, states: Tensor) -> tuple[Tensor, Tensor]:
            transports.append(self.layers[layer](states, self.layers[layer].key(encoded.output)))
            shown = curriculum_delays(transports[-1].detach(), encoded.lengths, threshold)
            delays.append(lesson.decided(f"delays {layer}", shown))
            return _attend(block, states, memory[layer], transports[-1], delays[-1])

        result = Pass.of(network, batch, encoded, network.decode(batch.previous, attend))
        transport = torch.stack(transports)
        latency, norm = transport_losses(transport, batch)
        losses = {
            "ce": Term(reference_loss(result, batch, lesson)),
            "latency": Term(latency.sum(), self.settings.latency_weight),
            "norm": Term(norm.sum(), self.settings.norm_weight),
        }
        # Until the rows of T sum to about 1, every δ behaves alike.
        row_sums = (transport.detach() * batch.source_mask[:, None]).sum(dim=-1).mean(dim=0)
        slowest = torch.stack(delays).amax(dim=0).to(transport.dtype)
        readings = {
            "row_sum": batch.real(row_sums).mean(),
            "expected_lagging": differentiable_lagging(slowest, batch).mean(),
        }
        return Outcome([result], losses, readings)

    def stream(self, network: Network, encoded: Encoded, latency: Latency) -> Stream:
        assert latency is not None
        return _ITSTStream(self, network, encoded, latency)

    def hastiest_delay(self, position: int) -> int:
        return position + 1


class _ITSTStream(Stream):
    def __init__(self, policy: ITST, network: Network, encoded: Encoded, delta: float) -> None:
        self.policy, self.delta = policy, delta
        super().__init__(network, encoded)
        self.delays = torch.zeros_like(encoded.lengths)

    def read(self, encoded: Encoded) -> None:
        super().read(encoded)
        self.keys = [layer.key(encoded.output) for layer in self.policy.layers]

    def write(self, previous: Tensor) -> Written:
        least = self.position + 1 if self.policy.settings.floor else 2
        delays = self.delays.clamp(min=least).minimum(self.lengths)
        decoded, ready = self._attempt(previous, delays)
        # Upper layers' queries depend on what is visible, so each further piece needs a new pass:
        # thresholding one pass over the whole source would leak it.
        reading = (~ready).nonzero()[:, 0]
        if len(reading):
            while len(reading):
                delays[reading] += 1
                _, ready = self.select(reading)._attempt(previous[reading], delays[reading])
                reading = reading[~ready]
            decoded, _ = self._attempt(previous, delays)
        self.delays = delays
        return self.commit(decoded, delays)

    def _attempt(self, previous: Tensor, delays: Tensor) -> tuple[Decoded, Tensor]:
        """Decode with `delays` pieces read, and say which sentences may write."""
        received = []

        def attend(layer: int, block: Attention, states: Tensor) -> tuple[Tensor, Tensor]:
            transport = self.policy.layers[layer](states, self.keys[layer])
            # As in training, the newest piece is attended to but does not count.
            counted = visible_source(delays - 1, transport.shape[-1])
            received.append((transport[:, 0] * counted).sum(dim=-1))
            return _attend(block, states, self.memory[layer], transport, delays[:, None])

        decoded = self.network.decode(previous, attend, self.cache)
        return decoded, (torch.stack(received).amin(dim=0) >= self.delta) | (delays == self.lengths)
