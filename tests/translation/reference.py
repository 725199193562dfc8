"""A slow decoder that shares only its weights with the real one.

It handles one sentence, keeps no cache, and encodes just the prefix that it has read. At every
attempt it computes all earlier positions again, each masked as it was when it was written.
"""

import math

import torch
from torch.nn.functional import layer_norm

PAD, BOS, EOS = 0, 2, 3


class Read(Exception):
    pass


class Reference:
    def __init__(self, translator, source, latency):
        self.w, self.shape = translator.state_dict(), translator.network.shape
        self.policy, self.latency = translator.policy.settings, latency
        self._source, self.prefix = source, source[:1]
        self.inputs, self.masks = [BOS], []

    def decode(self, forced=None):
        """Pieces, delays, log-probabilities, and the top layer's attention at each step."""
        steps = []
        while not steps or steps[-1][0] != EOS:
            try:
                state, attention, mask = getattr(self, self.policy.type)(self.encode())
            except Read:
                self.prefix = self._source[: len(self.prefix) + 1]
                continue
            i, g = len(self.inputs), len(self.prefix)
            log_probs = (self.w["network.embeddings.tables.output"] @ state).log_softmax(0)
            allowed = [
                p for p in range(len(log_probs)) if p not in (PAD, BOS) and (p, i) != (EOS, 1)
            ]
            piece = EOS if i > 2 * g + 10 else max(allowed, key=lambda p: log_probs[p])
            piece = forced[i - 1] if forced else piece
            steps.append((piece, g, float(log_probs[piece]), attention.tolist()))
            self.inputs.append(piece)
            self.masks.append(mask)
        return [list(column) for column in zip(*steps, strict=True)]

    def need(self, pieces):
        if len(self.prefix) < pieces and self.prefix[-1] != EOS:
            raise Read
        return min(pieces, len(self.prefix))

    # The policies. Each returns the final state, its attention, and how to mask it from now on.

    def offline(self, h):
        return self.under_delays(h, self.need(math.inf))

    def wait_k(self, h):
        return self.under_delays(h, self.need(self.latency + len(self.inputs) - 1))

    multipath = wait_k

    def under_delays(self, h, delay, bias=lambda layer, x: 0):
        def weights(layer, x, scores):
            return prefix_softmax(scores + bias(layer, x), [*self.masks, delay])

        states, attention = self.decoder(h, self.inputs, range(len(self.inputs)), weights)
        return states[-1], attention[-1], delay

    def itst(self, h):
        r = len(h)
        self.need(len(self.inputs) + 1 if self.policy.floor else 2)
        received = []

        def log_transport(layer, x):
            name = f"policy.transports.{layer}"
            products = self.linear(f"{name}.query", x) @ self.linear(f"{name}.key", h).T
            logits = products / math.sqrt(self.shape.width / self.shape.heads) + self.policy.offset
            transport = logits.sigmoid() + 1e-4
            received.append(transport[-1, : r - 1].sum())
            return transport.log()

        result = self.under_delays(h, r, log_transport)
        if min(received) < self.latency:
            self.need(r + 1)
        return result

    def mma(self, h):
        now = []

        def weights(layer, x, scores):
            lookback = self.policy.variant == "infinite_lookback"
            energies = self.scores(f"policy.heads.{layer}", x, h) if lookback else scores
            stop = (energies + self.w[f"policy.heads.{layer}.bias"]).sigmoid()
            now.append([])
            rows = []
            for head in range(self.shape.heads):
                j = self.masks[-1][layer][head] if self.masks else 1
                while stop[head, -1, j - 1] < 0.5 and self.need(j + 1) > j:
                    j += 1
                now[layer].append(j)
                pointers = [mask[layer][head] for mask in [*self.masks, now]]
                hard = torch.eye(len(h), dtype=h.dtype)[[p - 1 for p in pointers]]
                rows.append(prefix_softmax(scores[head], pointers) if lookback else hard)
            return torch.stack(rows)

        states, attention = self.decoder(h, self.inputs, range(len(self.inputs)), weights)
        return states[-1], attention[-1], now

    def hmt(self, h):
        first, count, i = self.policy.first_wait, self.policy.states, len(self.inputs)
        for k in range(1, count + 1):
            moment = self.need(max(1, first + i + k - 2))
            # A state whose moment has not come does not exist yet.
            states = [
                (p, min(t, len(h)))
                for p in range(1, i + 1)
                for q in range(1, (k if p == i else count) + 1)
                if (t := max(1, first + p + q - 2)) <= len(h) or self.prefix[-1] == EOS
            ]
            moments = [t for _, t in states]
            final, attention = self.decoder(
                h,
                [self.inputs[p - 1] for p, _ in states],
                [p - 1 for p, _ in states],
                lambda layer, x, scores, moments=moments: prefix_softmax(scores, moments),
                torch.tensor([[u <= t for u in moments] for t in moments]),
            )
            evidence = torch.cat([final[-1], h[:moment].mean(0)])
            confident = (self.w["policy.judge"] @ evidence).sigmoid() >= 0.5
            if k == count or (confident and moment >= (self.masks[-1] if self.masks else 0)):
                return final[-1], attention[-1], moment
        raise AssertionError

    # The Transformer.

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def norm(self, name, x):
        return layer_norm(x, x.shape[-1:], self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def heads(self, name, x):
        return self.linear(name, x).chunk(self.shape.heads, dim=1)

    def scores(self, name, x, memory):
        pairs = zip(self.heads(f"{name}.query", x), self.heads(f"{name}.key", memory), strict=True)
        return torch.stack([q @ k.T / math.sqrt(q.shape[1]) for q, k in pairs])

    def mix(self, name, weights, memory):
        pairs = zip(weights, self.heads(f"{name}.value", memory), strict=True)
        return self.linear(f"{name}.output", torch.cat([a @ v for a, v in pairs], dim=1))

    def block(self, norm, x, function):
        if self.shape.norm == "pre":
            return x + function(self.norm(norm, x))
        return self.norm(norm, x + function(x))

    def self_attention(self, layer, x, visible):
        name = f"{layer}.self_attention.attention"

        def attend(y):
            weights = self.scores(name, y, y).masked_fill(~visible, -math.inf).softmax(-1)
            return self.mix(name, weights, y)

        return self.block(f"{layer}.self_attention.residual.norm", x, attend)

    def feed_forward(self, layer, x):
        name = f"{layer}.feed_forward"
        return self.block(
            f"{name}.residual.norm",
            x,
            lambda y: self.linear(f"{name}.reduce", self.linear(f"{name}.expand", y).relu()),
        )

    def embed(self, side, pieces, positions):
        width = self.shape.width
        waves = [
            [
                f(p / 10_000 ** (2 * d / width))
                for f in (math.sin, math.cos)
                for d in range(width // 2)
            ]
            for p in positions
        ]
        words = self.w[f"network.embeddings.tables.{side}"][pieces] * math.sqrt(width)
        return words + torch.tensor(waves, dtype=torch.float64)

    def top(self, side, x):
        return self.norm(f"network.{side}_norm", x) if self.shape.norm == "pre" else x

    def encode(self):
        x = self.embed("source", self.prefix, range(len(self.prefix)))
        visible = torch.ones(len(x), len(x), dtype=torch.bool)
        visible = visible if self.policy.type == "offline" else visible.tril()
        for index in range(self.shape.encoder_layers):
            layer = f"network.encoder.{index}"
            x = self.feed_forward(layer, self.self_attention(layer, x, visible))
        return self.top("encoder", x)

    def decoder(self, h, pieces, positions, weights, visible=True):
        x = self.embed("target", pieces, positions)
        visible = torch.ones(len(x), len(x), dtype=torch.bool).tril() & visible
        found = []
        for index in range(self.shape.decoder_layers):
            layer = f"network.decoder.{index}"

            def attend(y, index=index, name=f"{layer}.cross_attention"):
                found.append(weights(index, y, self.scores(name, y, h)))
                return self.mix(name, found[-1], h)

            x = self.self_attention(layer, x, visible)
            x = self.feed_forward(layer, self.block(f"{layer}.cross_residual.norm", x, attend))
        return self.top("decoder", x), found[-1].mean(0)


def prefix_softmax(scores, delays):
    visible = torch.tensor([[j < g for j in range(scores.shape[-1])] for g in delays])
    return scores.masked_fill(~visible, -math.inf).softmax(-1)
