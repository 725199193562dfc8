"""Text to pieces and back, keeping track of the word that each piece belongs to."""

import bisect
import collections
import io
import itertools
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece

from simtune.recipe import InputError
from simtune_trainables.data.parallel import join_pieces
from simtune_trainables.data.settings import GivenPieces, SentencePiece
from simtune_trainables.data.tokenizer import BOS, EOS, PAD, UNK, UNKNOWN_TEXT, Output, Tokenizer
from simtune_trainables.data.units import (
    Unit,
    characters_in,
    is_whole_character,
    split_units,
    unit_spans,
    unsegmented,
)
from simtune_trainables.formats import read_record, write_record

FOLDER = "vocabulary"
_SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]
_WORD_START = "▁"


class Vocabulary(ABC):
    """One side's pieces. `unit` is what latency counts on that side."""

    marker: str | None = None

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, line: str) -> list[int]:
        """Ids, without EOS."""

    @abstractmethod
    def _surfaces(self, line: str) -> list[str]:
        """The text under each of the line's pieces, without spaces or marks."""

    @abstractmethod
    def _text(self, piece: int) -> str:
        """What a piece adds to an output, with the space that goes before or after it."""

    def units_read(self, line: str) -> list[int]:
        units = split_units(join_pieces(line, self.marker), self.unit)
        unit_ends = list(itertools.accumulate(map(len, units)))
        needed, characters = [], 0
        for surface in self._surfaces(line):
            characters += len(surface)
            # A bare word-start mark already belongs to the word after it.
            last = characters if surface else characters + 1
            needed.append(min(bisect.bisect_left(unit_ends, last) + 1, len(units)))
        return [*needed, len(units)]

    def spell(self, piece: int) -> str:
        return UNKNOWN_TEXT + self._after if piece == UNK else self._text(piece)

    def decode(self, pieces: Sequence[int]) -> Output:
        """Turn pieces, without their final EOS, into text."""
        texts = list(map(self.spell, pieces))
        text = "".join(texts)
        piece_at = [index for index, part in enumerate(texts) for _ in part] + [len(pieces)]
        last_piece, known_at = [], []
        for start, end in unit_spans(text, self.unit):
            whole = self.unit != "word" and is_whole_character(text[start:end])
            last_piece.append(piece_at[end - 1])
            known_at.append(piece_at[end - 1 if whole else end])
        return Output(" ".join(text.split()), last_piece, known_at)

    @property
    def _after(self) -> str:
        return " " if self.marker else ""


class SentencePieceVocabulary(Vocabulary):
    def __init__(self, model: bytes, unit: Unit, is_source: bool) -> None:
        super().__init__(unit)
        self._by_character = is_source and unit != "word"
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    def __len__(self) -> int:
        return len(self._processor)

    def encode(self, line: str) -> list[int]:
        return list(self._processor.encode(self._prepare(line)))

    def _surfaces(self, line: str) -> list[str]:
        pieces = self._processor.encode(self._prepare(line), out_type=str)
        return [piece.replace(_WORD_START, "") for piece in pieces]

    def _text(self, piece: int) -> str:
        return str(self._processor.id_to_piece(piece)).replace(_WORD_START, " ")

    def _prepare(self, line: str) -> str:
        """A source that arrives character by character comes without its spaces."""
        return _escape(unsegmented(line, self.unit) if self._by_character else line)


class GivenVocabulary(Vocabulary):
    marker: str

    def __init__(self, pieces: Sequence[str], marker: str, unit: Unit) -> None:
        super().__init__(unit)
        self.marker = marker
        self._pieces = [*_SPECIALS, *pieces]
        self._ids = {piece: index for index, piece in enumerate(pieces, len(_SPECIALS))}

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, line: str) -> list[int]:
        return [self._ids.get(piece, UNK) for piece in line.split()]

    def _surfaces(self, line: str) -> list[str]:
        return [piece.removesuffix(self.marker) for piece in line.split()]

    def _text(self, piece: int) -> str:
        text = self._pieces[piece]
        return text.removesuffix(self.marker) if text.endswith(self.marker) else f"{text} "


def _escape(line: str) -> str:
    """SentencePiece would read its own word-start mark in a text as a space."""
    return line.replace(_WORD_START, "_")


def learn_pieces(
    lines: Iterable[str], settings: SentencePiece | GivenPieces, source_unit: Unit = "word"
) -> bytes:
    """The content of a vocabulary file. `lines` may be gone through twice.

    For a source without spaces, no piece holds two characters of its script. Otherwise the
    pieces read so far would depend on characters that have not arrived.
    """
    if isinstance(settings, GivenPieces):
        counts = collections.Counter(piece for line in lines for piece in line.split())
        return "\n".join(piece for piece, _ in counts.most_common()).encode()
    model = io.BytesIO()
    characters = _common_characters(lines, settings.coverage, source_unit)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=map(_escape, lines),
            model_writer=model,
            model_type=settings.algorithm,
            vocab_size=settings.size,
            hard_vocab_limit=False,
            character_coverage=settings.coverage,
            # Its default rewrites characters, so outputs could never match their references.
            normalization_rule_name="identity",
            user_defined_symbols=characters,
            pad_id=PAD,
            unk_id=UNK,
            bos_id=BOS,
            eos_id=EOS,
            num_threads=1,  # the result depends on the count
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if "smaller than required_chars" not in str(error):
            raise
        raise InputError(
            f"data.subwords.size: {settings.size} pieces cannot hold even the corpus's "
            "characters; raise it, or lower data.subwords.coverage"
        ) from None
    return model.getvalue()


def _common_characters(lines: Iterable[str], coverage: float, unit: Unit) -> list[str]:
    if unit == "word":
        return []
    found = (c for line in lines for c in characters_in(line, unit))
    counts = collections.Counter(found).most_common()
    covered = list(itertools.accumulate(count for _, count in counts))
    return [c for c, _ in counts[: bisect.bisect_left(covered, coverage * covered[-1]) + 1]]


class Vocabularies(Tokenizer):
    def __init__(self, source: Vocabulary, target: Vocabulary, folder: Path, joint: bool) -> None:
        self.source, self.target, self._folder, self.joint = source, target, folder, joint
        self.units, self.marker = (source.unit, target.unit), source.marker

    def size(self, side: int) -> int:
        return len(self.target if side else self.source)

    def body(self, line: str, side: int) -> list[int]:
        return (self.target if side else self.source).encode(line)

    def text(self, body: Sequence[int], side: int) -> str:
        return (self.target if side else self.source).decode(body).text

    def spell(self, pieces: Sequence[int], side: int) -> list[str]:
        return list(map((self.target if side else self.source).spell, pieces))

    def units_read(self, line: str) -> list[int]:
        return self.source.units_read(line)

    def output(self, body: Sequence[int]) -> Output:
        return self.target.decode(body)

    def save(self, folder: Path) -> None:
        shutil.copytree(self._folder, folder / FOLDER)

    @staticmethod
    def numbered(size: int) -> "Vocabularies":
        """For a network that only ever meets ids. Each is a word of its own."""
        pieces = GivenVocabulary(list(map(str, range(len(_SPECIALS), size))), "@@", "word")
        return Vocabularies(pieces, pieces, Path(FOLDER), joint=True)

    @staticmethod
    def write(
        parent: Path, pieces: Sequence[bytes], units: Sequence[Unit], marker: str | None
    ) -> "Vocabularies":
        """Write one joint vocabulary, or the source's and then the target's."""
        (folder := parent / FOLDER).mkdir()
        names = ["joint"] if len(pieces) == 1 else ["source", "target"]
        for name, content in zip(names, pieces, strict=True):
            (folder / f"{name}.pieces").write_bytes(content)
        about = {"joint": len(pieces) == 1, "units": list(units), "marker": marker}
        write_record(folder / "vocabulary.json", about)
        return Vocabularies.open(parent)

    @staticmethod
    def open(parent: Path) -> "Vocabularies":
        """Those of a model, or of a `corpus` stage."""
        folder = parent / FOLDER
        about = read_record(folder / "vocabulary.json")

        def side(name: str, unit: Unit) -> Vocabulary:
            content = (folder / f"{'joint' if about['joint'] else name}.pieces").read_bytes()
            if about["marker"]:
                return GivenVocabulary(content.decode().split("\n"), about["marker"], unit)
            return SentencePieceVocabulary(content, unit, name == "source")

        source_unit, target_unit = about["units"]
        source, target = side("source", source_unit), side("target", target_unit)
        return Vocabularies(source, target, folder, about["joint"])
