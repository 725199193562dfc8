"""The `corpus` stage: vocabularies, and the training pairs in their pieces."""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainSerializer

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.encoded import write_pairs
from simtune_trainables.data.inspection import MAX_LENGTH
from simtune_trainables.data.noise import Noise, Pair, add_noise
from simtune_trainables.data.parallel import ParallelText, text_stage
from simtune_trainables.data.settings import Data, GivenPieces, SentencePiece
from simtune_trainables.data.text import spread, thinned
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.vocabulary import Vocabularies, learn_pieces
from simtune_trainables.stages import StageSpec, optional

_LINES_FOR_SENTENCEPIECE = 1_000_000
_UNRELATED = 100_000
"""How many targets noise draws from."""


class Pairs(StageSpec):
    """What decides, beside the text and the vocabulary, which pairs a training sees."""

    kind, version = "corpus", 1
    max_length: int
    noise: Annotated[Noise, PlainSerializer(Noise.effective)] | None = optional()

    @classmethod
    def of(cls, data: Data, **more: Any) -> Self:
        noise = data.noise if data.noise.shares else None
        return cls(max_length=data.max_length or MAX_LENGTH, noise=noise, **more)

    def encode(
        self,
        text: ParallelText,
        tokenizer: Tokenizer,
        out: Path,
        targets: Iterable[str] | None = None,
    ) -> dict[str, str]:
        """Write the pairs that fit `max_length`, with any noise. Returns notes for the results.

        `targets` take the place of the text's own.
        """
        limit, notes, body = self.max_length, {}, tokenizer.body
        given = zip(text.lines(0), targets or text.lines(1), strict=True)
        encoded = (Pair(body(source, 0), body(target, 1)) for source, target in given)
        pairs: Iterable[Pair] = (
            p for p in encoded if 0 < len(p.source) <= limit and 0 < len(p.target) <= limit
        )
        if self.noise:
            others = (body(line, 1) for line in spread(text.lines(1), text.length, _UNRELATED))
            pool = [other for other in others if 0 < len(other) <= limit]
            pairs = add_noise(pairs, self.noise, pool, tokenizer.unknown) if pool else ()
        kinds: collections.Counter[str | None] = collections.Counter()

        def framed(pair: Pair) -> tuple[list[int], list[int]]:
            kinds[pair.noise] += 1
            return tokenizer.framed(pair.source, 0), tokenizer.framed(pair.target, 1)

        write_pairs(map(framed, pairs), out)
        if not kinds:
            raise InputError(
                f"data.train: every pair has a side that is empty or over {limit} pieces; "
                "check the files, or raise data.max_length"
            )
        if dropped := text.length - kinds.total():
            notes["dropped"] = (
                f"{dropped} of {text.length} training pairs had a side that was empty or "
                f"longer than {limit} pieces"
            )
        if self.noise:
            counts = ", ".join(f"{kinds[kind]} {kind}" for kind in self.noise.shares)
            notes["noise"] = f"of {kinds.total()} training pairs, {counts}"
        return notes


@dataclass(frozen=True)
class _Sample:
    """Lines to learn pieces from. They are read anew each time, and never held."""

    text: ParallelText
    sides: tuple[int, ...]

    def __iter__(self) -> Iterator[str]:
        text = self.text
        at_most = text.length if text.marker else _LINES_FOR_SENTENCEPIECE
        for side in self.sides:
            yield from thinned(text.lines(side), text.length, at_most)


class NewCorpus(Pairs):
    inputs = ("text",)
    subwords: Annotated[
        SentencePiece | GivenPieces, PlainSerializer(lambda s: s.model_dump(exclude_none=True))
    ]

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text, sides = ParallelText.open(workspace.inputs["text"]), [self.subwords] * 2
        if isinstance(self.subwords, SentencePiece) and self.subwords.target_size:
            sides[1] = self.subwords.model_copy(update={"size": self.subwords.target_size})
        units, joint = [text.unit(0), text.unit(1)], self.subwords.joint
        pieces = [learn_pieces(_Sample(text, (0, 1) if joint else (0,)), sides[0], units[0])]
        pieces += [] if joint else [learn_pieces(_Sample(text, (1,)), sides[1])]
        vocabularies = Vocabularies.write(workspace.out, pieces, units, text.marker)
        notes = self.encode(text, vocabularies, workspace.out)
        lowered = [
            f"from {asked.size} to {size}"
            for asked, size in zip(sides, map(vocabularies.size, (0, 1)), strict=True)
            if isinstance(asked, SentencePiece) and size < asked.size
        ]
        if lowered:
            notes["vocabulary"] = (
                f"lowered {' and '.join(dict.fromkeys(lowered))} pieces, "
                "which is all that the corpus supports"
            )
        if unspaced := [
            f"the {side} has no spaces, so it counts in {unit}s"
            for side, unit in zip(("source", "target"), units, strict=True)
            if unit != "word"
        ]:
            notes["units"] = "; ".join(unspaced)
        yield Progress(notes=notes)


def corpus_stage(data: Data) -> Stage:
    return NewCorpus.of(data, subwords=data.subwords).stage(text=text_stage(data.training, data))
