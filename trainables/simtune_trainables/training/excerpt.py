"""The first sentences of a stage's result, for doing a little of the work that reads it."""

import itertools
import json
import shutil
from pathlib import Path

_BY_SENTENCE = (".txt", ".jsonl")


def excerpt(folder: Path, length: int, out: Path) -> Path:
    """Copy the folder's files. Those with a line for each sentence keep only `length` lines."""
    out.mkdir(parents=True, exist_ok=True)
    for file in folder.iterdir():
        if file.suffix in _BY_SENTENCE:
            with file.open("rb") as lines:
                (out / file.name).write_bytes(b"".join(itertools.islice(lines, length)))
        else:
            shutil.copyfile(file, out / file.name)
    return out


def text_excerpt(folder: Path, length: int, out: Path) -> Path:
    """Of a `text` stage."""
    file = excerpt(folder, length, out) / "text.json"
    about = json.loads(file.read_text())
    file.write_text(json.dumps(about | {"length": min(length, about["length"])}))
    return out
