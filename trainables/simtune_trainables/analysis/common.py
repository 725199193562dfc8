"""What several analyses read: their model, their text, and which sentences are hallucinated."""

from collections.abc import Mapping
from pathlib import Path

from simtune.recipe import Workspace, read_statistics
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.metrics.hallucination import HALLUCINATED_ABOVE
from simtune_trainables.models.any import AnyModel, open_input


def open_inputs(workspace: Workspace) -> tuple[AnyModel, ParallelText]:
    return open_input(workspace), ParallelText.open(workspace.inputs["text"])


def hallucinated(inputs: Mapping[str, Path]) -> list[bool | None]:
    """By the labels of the input `text`, or else by the HR in the scores of the input `judge`."""
    if (labels := stored_labels(inputs["text"])) is not None:
        return [label.hallucinated for label in labels]
    rates = read_statistics(inputs["judge"])["hr"].tolist()
    return [rate > HALLUCINATED_ABOVE if defined else None for rate, defined in rates]
