"""Beam search, for models that read the whole source before they write."""

import torch
from torch import Tensor

from simtune_trainables.data.batches import pad
from simtune_trainables.data.tokenizer import BOS
from simtune_trainables.decoding.greedy import Hypothesis, allowed, greedy
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.models.translator import Translator


@torch.no_grad()
def beam_search(
    translator: Translator, source: Tensor, width: int, caps: Caps = LEAST
) -> list[Hypothesis]:
    """A sentence is done once `width` outputs have ended. The best mean log-probability wins."""
    network, end = translator.network, translator.network.tokenizer.frame.end
    active = torch.arange(len(source), device=source.device)
    stream = translator.stream(source, None).select(active.repeat_interleave(width))
    scores = next(network.parameters()).new_full((len(source), width), -torch.inf)
    scores[:, 0] = 0
    pieces = source.new_full((len(source) * width, 1), BOS)
    ended: list[list[tuple[float, list[int]]]] = [[] for _ in source]
    while len(active):
        length, written = pieces.shape[1], stream.step(pieces[:, -1])
        log_probs = allowed(network, caps, written.log_probs, written.delays, length - 1)
        totals = (scores.view(-1, 1) + log_probs).view(len(active), -1)
        # At most `width` of these end here, which leaves as many to go on with.
        best, places = totals.topk(2 * width, dim=1)
        first_rows = width * torch.arange(len(active), device=source.device)[:, None]
        rows, chosen = first_rows + places // log_probs.shape[1], places % log_probs.shape[1]
        for i, j in ((chosen == end) & best.isfinite())[:, :width].nonzero().tolist():
            output = [*pieces[rows[i, j], 1:].tolist(), end]
            ended[active[i]].append((float(best[i, j]) / (length - network.forced_steps), output))
        scores, kept = best.masked_fill(chosen == end, -torch.inf).topk(width, dim=1)
        room = torch.tensor([len(ended[i]) < width for i in active.tolist()], device=source.device)
        going_on = room & scores[:, 0].isfinite()
        rows, chosen = (each.gather(1, kept)[going_on].flatten() for each in (rows, chosen))
        active, scores, stream = active[going_on], scores[going_on], stream.select(rows)
        pieces = torch.cat([pieces[rows], chosen[:, None]], dim=1)
    winners = pad([max(outputs)[1] for outputs in ended]).to(source.device)
    return greedy(translator, source, None, winners, caps)
