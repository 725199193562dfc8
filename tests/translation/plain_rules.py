"""The shipped test-time rules, from their definitions: one sentence, and no cache."""

import torch

from simtune_trainables.networks.base import attend_to_prefix

BOS = 2


class PlainRule:
    def __init__(self, model, line, rule):
        self.network, self.tokenizer, self.caps = (
            model.translator.network,
            model.tokenizer,
            model.usage.caps,
        )
        self.words, self.rule, self.end = line.split(), rule, model.tokenizer.frame.end
        self.written, self.read = [], 0
        """Each piece, with the words read when it was written."""

    def decode(self):
        rule, hypotheses = self.rule, []
        size = rule["latency"] if rule["type"] in ("hold", "local_agreement") else 1
        while (read := self.read + size) < len(self.words):
            self.read, before = read, len(self.written)
            draft = self.extended(getattr(self, rule["type"]))
            hypotheses.append([piece for piece, _ in draft])
            if rule["type"] == "hold":
                draft = draft[: max(before, len(draft) - rule["n"])]
            if rule["type"] == "local_agreement":
                last = hypotheses[-rule["n"] :]
                agreed = max(
                    n for n in range(len(draft) + 1) if all(h[:n] == last[-1][:n] for h in last)
                )
                agreed *= len(last) == rule["n"]
                draft = draft[: max(before, agreed)]
            self.written = draft
        self.read = len(self.words)
        return self.extended(None)

    def extended(self, writes):
        output = list(self.written)
        while not output or output[-1][0] != self.end:
            piece, chance, attention = self.next_piece(output)
            if writes and (piece == self.end or not writes(len(output) + 1, chance, attention)):
                break
            output.append((piece, self.read))
        return output

    def pieces(self, words):
        return self.tokenizer.body(" ".join(self.words[:words]), 0)

    @torch.no_grad()
    def next_piece(self, output):
        network, frame, body = self.network, self.tokenizer.frame, self.pieces(self.read)
        tail = frame.source_tail
        if self.read < len(self.words):
            tail = () if network.causal_encoder else tail if self.rule["end_mark"] else tail[1:]
        now = len(body) + len(tail)
        delays = [
            now if not network.causal_encoder or read == self.read else len(self.pieces(read))
            for _, read in output
        ]
        delays = [*delays, now][:1] * len(frame.target_head) + [*delays, now]
        previous = [BOS, *frame.target_head, *(piece for piece, _ in output)]
        encoded = network.encode(torch.tensor([[*frame.source_head, *body, *tail]]))
        attend = attend_to_prefix(network.memory(encoded), torch.tensor([delays]), True)
        decoded = network.decode(torch.tensor([previous]), attend)
        log_probs = network.log_probs(decoded.output[0, -1]).tolist()
        choices = set(range(len(log_probs))) - set(network.unwritten)
        if len(output) < network.shortest:
            choices.remove(self.end)
        cap = min(self.caps.longest, self.caps.ratio * (len(frame.source_head) + now) + 10)
        piece = self.end if len(output) >= cap else max(sorted(choices), key=log_probs.__getitem__)
        own = slice(len(frame.source_head), len(frame.source_head) + len(body))
        attention = [layer[0, :, -1, own].mean(dim=0).tolist() for layer in decoded.attention]
        return piece, torch.e ** log_probs[piece], attention

    def wait_k(self, position, chance, attention):
        return len(self.pieces(self.read)) >= self.rule["latency"] + position - 1

    def confidence(self, position, chance, attention):
        return chance > self.rule["latency"]

    def alignatt(self, position, chance, attention):
        spelt = self.tokenizer.spell(self.pieces(self.read), 0)
        content = [
            i for i, piece in enumerate(spelt) if any(c.isalnum() or c == "⁇" for c in piece)
        ]
        older = len(self.pieces(max(0, self.read - self.rule["latency"])))
        weights = attention[(self.rule["layer"] or round(len(attention) * 2 / 3)) - 1]
        return bool(content) and max(content, key=weights.__getitem__) < older

    def hold(self, position, chance, attention):
        return True

    local_agreement = hold
