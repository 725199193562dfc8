"""The `overlap` stage: which sentences of a scored split also occur in the training text."""

import collections
import json
from collections.abc import Iterator, Mapping
from typing import Any

from simtune.recipe import Progress, Stage, Workspace
from simtune_trainables.data.parallel import ParallelText, text_stage
from simtune_trainables.data.settings import Data, Split

_LINES_SHOWN = 5


def overlap_stages(name: str, split: Split, data: Data) -> tuple[Stage, ...]:
    """To go with the scores of the split's rows. `toy` has no overlap by construction."""
    training = data.training
    if split.corpus == training.corpus == "toy" and split.split != training.split:
        return ()
    inputs = {"text": text_stage(split, data), "train": text_stage(training, data)}
    return (Stage("overlap", 1, f"{__name__}:build_overlap", {"name": name}, inputs),)


def build_overlap(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    text, train = (ParallelText.open(workspace.inputs[name]) for name in ("text", "train"))
    rows = list(zip(*map(text.sentences, range(text.references + 1)), strict=True))
    sources, seen = {row[0] for row in rows} - {""}, collections.defaultdict(set)
    for source, target in zip(train.sentences(0), train.sentences(1), strict=True):
        if source in sources:
            seen[source].add(target)
    lines = [number for number, row in enumerate(rows, 1) if row[0] in seen]
    pairs = [number for number in lines if seen[rows[number - 1][0]] & set(rows[number - 1][1:])]
    (workspace.out / "overlap.json").write_text(json.dumps({"sources": lines, "pairs": pairs}))
    shown = ", ".join(map(str, lines[:_LINES_SHOWN])) + ", ..." * (len(lines) > _LINES_SHOWN)
    note = (
        f"{len(lines)} of the {len(rows)} sources of {settings['name']} also occur in the training "
        f"data (lines {shown}), {len(pairs)} of them with their reference; all are scored"
    )
    yield Progress(notes={"overlap": note} if lines else {})
