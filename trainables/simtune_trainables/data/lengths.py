"""The `lengths` stage: refuse a corpus of which the default `max_length` drops too much.

It is a stage of its own, since a corpus is the same whether or not the sweep set that length.
"""

from collections.abc import Iterator

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.held_out import MOST_SHARE
from simtune_trainables.data.inspection import MAX_LENGTH
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.settings import Data
from simtune_trainables.stages import StageSpec


class Lengths(StageSpec):
    kind, version, inputs = "lengths", 1, ("corpus", "text")

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text = ParallelText.open(workspace.inputs["text"])
        pairs = sum(map(all, zip(text.lines(0), text.lines(1), strict=True)))
        dropped = pairs - len(Corpus(workspace.inputs["corpus"]).lengths)
        if dropped > MOST_SHARE * pairs:
            raise InputError(
                f"data.max_length: {dropped:,} of {pairs:,} training pairs have over {MAX_LENGTH} "
                "pieces on a side, and would be dropped; raise data.max_length or "
                f"data.subwords.size, or set data.max_length to {MAX_LENGTH} to train without them"
            )
        yield Progress()


def length_stages(corpus: Stage, data: Data) -> tuple[Stage, ...]:
    """To go with the scores of a model that is trained on this corpus."""
    if data.max_length or not data.facts(data.training).may_be_long:
        return ()
    return (Lengths().stage(corpus=corpus, text=corpus.inputs["text"]),)
