"""Whether a teacher has its student's pieces, without which their positions do not match."""

import functools
from pathlib import Path

from simtune_trainables.data.settings import Data, SentencePiece
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.models.reference import ModelReference

OTHER_PIECES = (
    "this teacher has other pieces than the student, and HRD, OPD and kd.losses compare the two "
    "piece by piece; set kd.hrd_weight and kd.opd_weight to 0 and use kd.sequence, or give a "
    "teacher with the student's vocabulary"
)


def same_pieces(student: Tokenizer, teacher: Tokenizer) -> bool:
    """Only what goes before the source, such as a task prefix, may differ."""
    ours, theirs = student.frame, teacher.frame
    frames = [(each.source_tail, each.target_head, each.end) for each in (ours, theirs)]
    return frames[0] == frames[1] and _spelt(student) == _spelt(teacher)


def differ(teacher: ModelReference, base: ModelReference | None, data: Data) -> bool:
    """Whether a plan can already tell. Otherwise the training does, before its first update."""
    kind = base.kind if base else "model"
    if kind and teacher.kind and kind != teacher.kind:
        return True
    if not (teacher.kind and (theirs := teacher.small_files())):
        return False
    if base:
        ours = base.small_files()
        return ours is not None and _pieces(ours, teacher.kind) != _pieces(theirs, teacher.kind)
    known, asked = Vocabularies.open(theirs), data.subwords
    if not isinstance(asked, SentencePiece):
        return False
    sizes = asked.size, asked.target_size or asked.size
    return known.joint != asked.joint or any(known.size(side) > sizes[side] for side in (0, 1))


def _spelt(tokenizer: Tokenizer) -> list[list[str]]:
    return [tokenizer.spell(range(4, tokenizer.size(side)), side) for side in (0, 1)]


@functools.cache
def _pieces(folder: Path, kind: str) -> object:
    if kind == "model":
        return _spelt(Vocabularies.open(folder))
    from transformers import AutoTokenizer

    from simtune_trainables.huggingface.loading import load

    return load(AutoTokenizer, folder).get_vocab()
