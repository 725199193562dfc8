"""MLQE-PE Ro-En (Fomicheva et al. 2020): one system's outputs, people's scores and post-edits."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

from simtune_trainables.data.labels import Label
from simtune_trainables.data.text import decode_lines, normalise

HALLUCINATED_BELOW, CLEAN_ABOVE = 25, 85


@dataclass(frozen=True)
class Assessed:
    source: str
    post_edit: str
    label: Label


def read_mlqe(assessments: Path, post_edits: Path) -> list[Assessed]:
    """From one split's two published archives."""
    from sacremoses import MosesDetokenizer

    # Quotes in this file are text. A CSV reader would let one swallow the rows after it.
    header, *rows = (line.split(b"\t") for line in _member(assessments, ".tsv"))
    wanted = [header.index(name) for name in (b"original", b"translation", b"mean")]
    detokenise, found = MosesDetokenizer("en").detokenize, []
    edits = decode_lines(_member(post_edits, ".pe"), post_edits)
    for row, edit in zip(rows, edits, strict=True):
        source, translation, mean = (normalise(row[column].decode()) for column in wanted)
        score = float(mean)
        flag = True if score < HALLUCINATED_BELOW else False if score > CLEAN_ABOVE else None
        found.append(Assessed(source, detokenise(edit.split()), Label(flag, translation, score)))
    return found


def _member(archive: Path, suffix: str) -> list[bytes]:
    with tarfile.open(archive) as tar:
        [name] = [name for name in tar.getnames() if name.endswith(suffix)]
        file = tar.extractfile(name)
        assert file
        return file.readlines()
