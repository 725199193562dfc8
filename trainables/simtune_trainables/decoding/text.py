"""Translate lines of text, and the `decoding` stage that does so for a split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.data.batches import Batch, pack, pad
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.vocabulary import EOS, Vocabularies
from simtune_trainables.decoding.greedy import Hypothesis, forced, greedy
from simtune_trainables.decoding.health import degenerate
from simtune_trainables.decoding.translation import Translation, write_translations
from simtune_trainables.device import prepare_device
from simtune_trainables.models.translator import TrainedModel
from simtune_trainables.policies.settings import Latency

_BATCH_TOKENS = 4096
_NOTHING = Translation("", [], [], [], 0, [])


def translate(
    model: TrainedModel, lines: Sequence[str], latency: Latency, references: Sequence[str] = ()
) -> list[Translation]:
    """One translation for each normalised line. An empty line gives an empty translation."""
    translator, vocabularies = model.translator, model.vocabularies
    sources = [[*vocabularies.source.encode(line), EOS] for line in lines]
    lengths = np.array([len(source) for source in sources], dtype=np.int64)
    order = np.argsort(lengths, kind="stable")
    translations = [_NOTHING] * len(lines)
    for group in pack(order[lengths[order] > 1], lengths, _BATCH_TOKENS):
        source = pad([sources[i] for i in group]).to(translator.device)
        for i, hypothesis in zip(group, greedy(translator, source, latency), strict=True):
            translations[i] = in_words(hypothesis, lines[i], vocabularies)
        if references:
            target = pad([[*vocabularies.target.encode(references[i]), EOS] for i in group])
            totals = forced(translator, Batch(source, target.to(source.device)), latency).sum(dim=1)
            for i, total in zip(group, totals.tolist(), strict=True):
                translations[i] = replace(translations[i], reference_log_prob=total)
    return translations


def in_words(hypothesis: Hypothesis, line: str, vocabularies: Vocabularies) -> Translation:
    """Words arrive whole, so reading one piece of a word costs all of it."""
    words_read = vocabularies.source.units_read(line)
    delays: list[float] = [words_read[delay - 1] for delay in hypothesis.delays]
    output = vocabularies.target.decode(hypothesis.pieces[:-1])
    return Translation(
        text=output.text,
        delays=[delays[piece] for piece in output.known_at],
        seen=[delays[piece] for piece in output.last_piece],
        piece_delays=hypothesis.delays,
        source_pieces=len(words_read),
        peak_attention=hypothesis.peak_attention,
    )


def build_decoding(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    device = prepare_device(workspace.cpus, workspace.gpus)
    model = TrainedModel.open(workspace.inputs["model"], device)
    text = ParallelText.open(workspace.inputs["text"])
    vocabularies = model.vocabularies.source, model.vocabularies.target
    for side, name in enumerate(("source", "reference")):
        if (vocabularies[side].unit, text.unit(side)) == ("word", "character"):
            raise InputError(
                f"the training text is segmented into words, but the {name} that begins "
                f"{next(text.sentences(side))[:20]!r} is not, so its latency would be wrong; "
                "segment all splits alike"
            )
    translations = translate(model, list(text.lines(0)), settings["latency"], list(text.lines(1)))
    write_translations(workspace.out / "translations.jsonl", translations)
    (workspace.out / "units.txt").write_text(" ".join(side.unit for side in vocabularies))
    notes = {}
    if problem := degenerate(model.translator.policy, translations):
        at = "" if settings["latency"] is None else f" at latency {settings['latency']:g}"
        notes["warning"] = f"the policy{at} {problem}"
    yield Progress(notes=notes)
