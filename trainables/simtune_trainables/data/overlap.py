"""The `overlap` stage: which sentences of a scored split also occur in the training text."""

import collections
import json
from collections.abc import Iterator

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.held_out import check_unseen, essence, listed
from simtune_trainables.data.parallel import ParallelText, unchanged_stage
from simtune_trainables.data.settings import Data
from simtune_trainables.data.splits import Split
from simtune_trainables.stages import StageSpec


class Overlap(StageSpec):
    kind, version, inputs = "overlap", 2, ("text", "train")
    name: str
    refuse: bool
    """A corpus that was yet to be downloaded could not be compared when the sweep was read."""

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text, train = (ParallelText.open(workspace.inputs[name]) for name in self.inputs)
        sides = (map(essence, text.sentences(n)) for n in range(text.references + 1))
        rows = list(zip(*sides, strict=True))
        sources, seen = {row[0] for row in rows} - {""}, collections.defaultdict(set)
        for line, target in zip(train.sentences(0), train.sentences(1), strict=True):
            if (source := essence(line)) in sources:
                seen[source].add(essence(target))
        lines = [number for number, row in enumerate(rows, 1) if row[0] in seen]
        pairs = [n for n in lines if seen[rows[n - 1][0]] & set(rows[n - 1][1:])]
        (workspace.out / "overlap.json").write_text(json.dumps({"sources": lines, "pairs": pairs}))
        try:
            check_unseen(lines if self.refuse else [], len(rows))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        note = (
            f"{len(lines)} of the {len(rows)} sources of {self.name} also occur in the training "
            f"data (lines {listed(lines)}), {len(pairs)} of them with their reference"
        )
        yield Progress(notes={"overlap": note} if lines else {})


def overlap_stages(name: str, split: Split, data: Data) -> tuple[Stage, ...]:
    """To go with the scores of the split's rows. `toy` has no overlap by construction."""
    training = data.training
    if split.corpus == training.corpus == "toy" and split.split != training.split:
        return ()
    overlap = Overlap(name=name, refuse=data.trains and data.overlap is None)
    text, train = unchanged_stage(split, data), unchanged_stage(training, data)
    return (overlap.stage(text=text, train=train),)
