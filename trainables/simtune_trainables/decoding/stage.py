"""The `decoding` stage: a model translates one split at one latency."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simtune.recipe import Progress, Workspace
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.decoding.translation import write_decoding
from simtune_trainables.policies.settings import Latency
from simtune_trainables.rules.catalogue import AnyRule
from simtune_trainables.stages import Fields, StageSpec, optional

if TYPE_CHECKING:
    from simtune_trainables.models.model import Model

MODEL_INPUTS = ("model", "text", "caps", "policy")
"""Those of a stage that runs a model on a split."""


def open_inputs(workspace: Workspace) -> tuple["Model", ParallelText]:
    from simtune_trainables.models.model import open_input

    return open_input(workspace), ParallelText.open(workspace.inputs["text"])


class Search(Fields):
    latency: Latency
    beam: int = optional(1)


class Decoding(StageSpec, Search):
    kind, version, inputs = "decoding", 3, (*MODEL_INPUTS, "test_policy")
    gpu = True
    test_policy: AnyRule | None = optional()

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.decoding import fit
        from simtune_trainables.decoding.health import degenerate
        from simtune_trainables.decoding.text import check_direction, translate

        model, text = open_inputs(workspace)
        sources = list(text.lines(0))
        references = list(text.lines(1)) if text.in_pieces_of(model.tokenizer) else []
        driven, latency = model.driven_by(self.test_policy), self.latency
        fit.check_units(model, text)
        fit.check_lengths(model, sources, "the source")
        fit.check_letters(model, text)
        check_direction(
            model, sources, references, latency if driven is model else model.latency(None)
        )
        translations = translate(driven, sources, latency, references, self.beam)
        write_decoding(workspace.out, translations, model.tokenizer.units)
        notes = {"beam": f"{self.beam} for offline models without a rule"} if self.beam > 1 else {}
        if problem := degenerate(model.translator.policy, translations):
            at = "" if latency is None else f" at latency {latency:g}"
            notes["warning"] = f"the policy{at} {problem}"
        yield Progress(notes=notes)
