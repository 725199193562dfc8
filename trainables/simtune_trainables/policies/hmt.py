"""The hidden Markov Transformer (Zhang and Feng 2023).

Each target position has K states, which translate at successive moments. Training sums over all
ways to choose among them, and decoding takes the first that is confident. Shapes are
[batch, target, states] unless noted.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from simtune_trainables.data.batches import Batch
from simtune_trainables.networks.base import Decoded, Encoded, Network, attend_to_prefix
from simtune_trainables.networks.layers import KeysValues, precise
from simtune_trainables.networks.settings import Shape
from simtune_trainables.policies.base import Lesson, Outcome, Pass, Policy, Stream, Term, Written
from simtune_trainables.policies.cross_entropy import reference_loss
from simtune_trainables.policies.lagging import differentiable_lagging
from simtune_trainables.policies.settings import HMTSettings, Latency

_LOG_ZERO = -1e9


def marginalise(
    confidence: Tensor, moments: Tensor, emissions: Tensor, real: Tensor
) -> tuple[Tensor, Tensor]:
    """L_hmm of each sentence, and m: the probability that each state is the one chosen.

    `confidence` is c's logit, `emissions` the reference piece's log-probability, and `real`
    [batch, target] marks the real positions.
    """
    free = confidence[..., :-1]  # the last state's confidence is 1
    log_chosen = pad(logsigmoid(free), (0, 1)) + pad(logsigmoid(-free).cumsum(dim=-1), (1, 0))
    # [batch, target − 1, from, to]: a state is skipped if its moment precedes the last choice's.
    skipped = moments[:, 1:, None, :] < moments[:, :-1, :, None]
    transitions = torch.where(skipped, _LOG_ZERO, log_chosen[:, 1:, None, :]).log_softmax(dim=-1)
    forward, prior = [log_chosen[:, 0] + emissions[:, 0]], [log_chosen[:, 0].exp()]
    for transition, emission in zip(transitions.unbind(1), emissions.unbind(1)[1:], strict=True):
        forward.append(emission + (forward[-1][..., None] + transition).logsumexp(dim=1))
        prior.append((prior[-1][..., None] * transition.exp()).sum(dim=1))
    likelihoods = torch.stack(forward, dim=1).logsumexp(dim=-1)
    return -likelihoods.gather(1, real.sum(dim=1, keepdim=True) - 1)[:, 0], torch.stack(
        prior, dim=1
    )


def latency_loss(chosen: Tensor, moments: Tensor, real: Tensor) -> Tensor:
    """L_lat of each sentence: the expected wait, over the positions that have a choice."""
    waits = (moments - moments[..., :1]) * real[..., None]
    return (chosen * waits).sum(dim=(1, 2)) / (waits[..., -1] > 0).sum(dim=1).clamp(min=1)


def _prefix_means(source: Tensor) -> Tensor:
    """mean(h_1..h_j) for each j, [batch, source, width]."""
    counts = torch.arange(1, source.shape[1] + 1, device=source.device)
    return precise(source).cumsum(dim=1) / counts[:, None]


class HMT(Policy[HMTSettings]):
    Settings = HMTSettings

    def __init__(self, settings: HMTSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.judge = nn.Parameter(torch.randn(2 * shape.width) * (2 * shape.width) ** -0.5)

    def moments(self, positions: int, lengths: Tensor) -> Tensor:
        """t_ik = clamp(L + (i − 1) + (k − 1), 1, S), with each sentence's own S."""
        i, k = (torch.arange(n, device=lengths.device) for n in (positions, self.settings.states))
        return (
            (self.settings.first_wait + i[:, None] + k).clamp(min=1).minimum(lengths[:, None, None])
        )

    def decode(
        self,
        network: Network,
        previous: Tensor,
        memory: list[KeysValues],
        moments: Tensor,
        cache: list[KeysValues],
        attention: bool,
    ) -> Decoded:
        """All states of `previous`'s positions, which are the last of those in `moments`."""
        everyone = moments.flatten(1)
        own = moments[:, -previous.shape[1] :].flatten(1)
        attend = attend_to_prefix(memory, own, attention)
        no_later = everyone[:, None, :] <= own[:, :, None]
        return network.decode(previous, attend, cache, self.settings.states, no_later)

    def confidence(self, states: Tensor, source_means: Tensor, moments: Tensor) -> Tensor:
        """The logit of c, from final states [batch, target × states, width]."""
        for_state, for_source = self.judge.chunk(2)
        read = (source_means * for_source).sum(dim=-1).gather(1, moments.flatten(1) - 1)
        return ((precise(states) * for_state).sum(dim=-1) + read).view(moments.shape)

    def train_pass(self, network: Network, batch: Batch, lesson: Lesson) -> Outcome:
        settings, real = self.settings, batch.target_mask
        encoded = network.encode(batch.source)
        moments = self.moments(batch.target.shape[1], encoded.lengths)
        memory = network.memory(encoded)
        decoded = self.decode(network, batch.previous, memory, moments, [], lesson.attention)
        passes = [Pass.of(network, batch, encoded, state) for state in self._by_state(decoded)]

        references = [p.log_probs.gather(1, batch.target_pieces[:, None]) for p in passes]
        confidence = self.confidence(decoded.output, _prefix_means(encoded.output), moments)
        emissions = torch.zeros_like(confidence).flatten(0, 1)
        emissions = emissions.index_copy(0, batch.real_rows, torch.cat(references, dim=1))
        hmm, chosen = marginalise(confidence, moments, emissions.view_as(confidence), real)
        every_state = [reference_loss(each, batch, lesson) for each in passes]
        losses = {
            "hmm": Term(hmm.sum()),
            "ce": Term(torch.stack(every_state).mean(), settings.state_weight),
            "latency": Term(latency_loss(chosen, moments, real).sum(), settings.latency_weight),
        }
        usage = batch.real(chosen).mean(dim=0)
        readings = {f"state_{k}": share for k, share in enumerate(usage, 1)}
        expected = differentiable_lagging((chosen * moments).sum(dim=-1), batch).mean()
        mixture = batch.real(lesson.decided("chosen", chosen))
        return Outcome(passes, losses, readings | {"expected_lagging": expected}, mixture)

    def _by_state(self, decoded: Decoded) -> list[Decoded]:
        """For each k, the k-th state of every position."""
        count = self.settings.states

        def split(states: Tensor) -> tuple[Tensor, ...]:
            return torch.unflatten(states, -2, (-1, count)).unbind(-2)

        layers, attention = (list(map(split, part)) for part in (decoded.layers, decoded.attention))
        return [
            Decoded([layer[k] for layer in layers], output, [], [layer[k] for layer in attention])
            for k, output in enumerate(split(decoded.output))
        ]

    def stream(self, network: Network, encoded: Encoded, latency: Latency) -> Stream:
        return _HMTStream(self, network, encoded)

    def hastiest_delay(self, position: int) -> int:
        return max(1, self.settings.first_wait + position - 1)


class _HMTStream(Stream):
    def __init__(self, policy: HMT, network: Network, encoded: Encoded) -> None:
        self.policy = policy
        super().__init__(network, encoded)
        self.delays = torch.zeros_like(encoded.lengths)

    def read(self, encoded: Encoded) -> None:
        super().read(encoded)
        self.source_means = _prefix_means(encoded.output)

    def write(self, previous: Tensor) -> Written:
        policy = self.policy
        moments = policy.moments(self.position, self.lengths)
        # Every state is cached, chosen or not, since later ones attend to it from its moment on.
        decoded = policy.decode(self.network, previous, self.memory, moments, self.cache, True)
        confident = policy.confidence(decoded.output, self.source_means, moments[:, -1:])[:, 0] >= 0
        now = moments[:, -1]
        qualifies = pad((confident & (now >= self.delays[:, None]))[:, :-1], (0, 1), value=True)
        rows, state = torch.arange(len(now), device=now.device), qualifies.byte().argmax(dim=1)
        self.cache, self.delays = decoded.cache, now[rows, state]
        log_probs = self.network.log_probs(decoded.output[rows, state])
        attention = decoded.attention[-1].mean(dim=1)[rows, state]
        return Written(log_probs, self.delays, attention, horizon=now[:, -1])
