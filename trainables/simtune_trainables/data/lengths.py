"""The `lengths` stage: refuse a corpus of which the default `max_length` drops too much.

It is a stage of its own, since a corpus is the same whether or not the sweep set that length.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.held_out import MOST_SHARE
from simtune_trainables.data.inspection import MAX_LENGTH
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.settings import Data


def length_stages(model: Stage, data: Data) -> tuple[Stage, ...]:
    """To go with the scores of the model's rows."""
    corpus = model.inputs.get("corpus")
    if not isinstance(corpus, Stage) or corpus.settings["max_length"] != MAX_LENGTH:
        return ()
    if data.max_length or not data.facts(data.training).may_be_long:
        return ()
    inputs = {"corpus": corpus, "text": corpus.inputs["text"]}
    return (Stage("lengths", 1, f"{__name__}:build_lengths", {}, inputs),)


def build_lengths(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    from simtune_trainables.data.encoded import pair_lengths

    text = ParallelText.open(workspace.inputs["text"])
    pairs = sum(map(all, zip(text.lines(0), text.lines(1), strict=True)))
    dropped = pairs - len(pair_lengths(workspace.inputs["corpus"]))
    if dropped > MOST_SHARE * pairs:
        raise InputError(
            f"data.max_length: {dropped:,} of {pairs:,} training pairs have over {MAX_LENGTH} "
            "pieces on a side, and would be dropped; raise data.max_length or data.subwords.size, "
            f"or set data.max_length to {MAX_LENGTH} to train without them"
        )
    yield Progress()
