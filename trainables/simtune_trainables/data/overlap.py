"""The `overlap` stage: which sentences of a scored split also occur in the training text."""

import collections
import json
from collections.abc import Iterator, Mapping
from typing import Any

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.held_out import check_unseen, essence, listed
from simtune_trainables.data.parallel import ParallelText, text_stage
from simtune_trainables.data.settings import Data, Split


def overlap_stages(name: str, split: Split, data: Data) -> tuple[Stage, ...]:
    """To go with the scores of the split's rows. `toy` has no overlap by construction."""
    training = data.training
    if split.corpus == training.corpus == "toy" and split.split != training.split:
        return ()
    inputs = {"text": text_stage(split, data), "train": text_stage(training, data)}
    # A corpus that is yet to be downloaded could not be compared when the sweep was read.
    settings = {"name": name, "refuse": data.trains and data.overlap is None}
    return (Stage("overlap", 2, f"{__name__}:build_overlap", settings, inputs),)


def build_overlap(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    text, train = (ParallelText.open(workspace.inputs[name]) for name in ("text", "train"))
    rows = list(
        zip(*(map(essence, text.sentences(n)) for n in range(text.references + 1)), strict=True)
    )
    sources, seen = {row[0] for row in rows} - {""}, collections.defaultdict(set)
    for source, target in zip(map(essence, train.sentences(0)), train.sentences(1), strict=True):
        if source in sources:
            seen[source].add(essence(target))
    lines = [number for number, row in enumerate(rows, 1) if row[0] in seen]
    pairs = [number for number in lines if seen[rows[number - 1][0]] & set(rows[number - 1][1:])]
    (workspace.out / "overlap.json").write_text(json.dumps({"sources": lines, "pairs": pairs}))
    try:
        check_unseen(lines if settings["refuse"] else [], len(rows))
    except InputError as error:
        raise InputError(f"{settings['name']}: {error}") from None
    note = (
        f"{len(lines)} of the {len(rows)} sources of {settings['name']} also occur in the training "
        f"data (lines {listed(lines)}), {len(pairs)} of them with their reference"
    )
    yield Progress(notes={"overlap": note} if lines else {})
