"""BLEU_AE (KD-SiMT, section 5): how much of its source a frozen encoder keeps.

A fresh decoder learns to rebuild the source from the encoder's output, with the same shape, budget
and seed for every system.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from simtune.recipe import Metric, Progress, Stage, Workspace, write_details
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.analysis.budget import MOST_SENTENCES, Budget
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.stage import MODEL_INPUTS, open_inputs
from simtune_trainables.formats import WEIGHTS_FILE, read_tensors, write_tensors
from simtune_trainables.metrics.quality import bleu, bleu_statistics
from simtune_trainables.metrics.tokenizers import BleuIn
from simtune_trainables.networks.settings import Shape
from simtune_trainables.training.settings import AS_EFFECTIVE, Train, TrainingSpec


class ProbeTraining(TrainingSpec):
    kind, version, inputs = "probe", 1, ("model", "text")
    model: Shape

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.analysis.probe import Probe

        model, text = open_inputs(workspace)
        probe = Probe(model.translator.network, self.model)
        lines = spread(text.lines(0), text.length, MOST_SENTENCES)
        yield from probe.learn(lines, self.train, workspace.resume)
        write_tensors(workspace.out / WEIGHTS_FILE, probe.state_dict())


class Reconstruction(Analysis, BleuIn):
    analysis: str = "reconstruction"
    model: Shape
    train: Annotated[Train, AS_EFFECTIVE]
    """The probe's, so that only results of one budget are compared."""
    version, inputs = 2, (*MODEL_INPUTS, "probe")
    metrics = {
        "bleu_ae": Metric(
            "BLEU_AE",
            "max",
            bleu,
            component=2,
            guard="bleu",
            meaning="the BLEU with which a probe rebuilds the source from the encoder",
            bounds=(0, 100),
        )
    }

    @classmethod
    def keys(cls) -> dict[str, tuple[Any, Any]]:
        return {"probe": (Budget, Budget())}

    @classmethod
    def of(cls, subject: Subject) -> Stage | None:
        if not subject.model:
            return None
        budget = cls.given(subject.evaluate).settings()
        studied = subject.model["model"]
        probe = ProbeTraining(**budget).stage(text=subject.training_text, model=studied)
        return cls(**budget, **subject.bleu(0)).stage(probe=probe, **subject.model)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.analysis.probe import Probe

        model, text = open_inputs(workspace)
        probe = Probe(model.translator.network, self.model)
        probe.load_state_dict(read_tensors(workspace.inputs["probe"] / WEIGHTS_FILE))
        rebuilt, sources = probe.rebuild(list(text.lines(0))), list(text.sentences(0))
        rows, _ = bleu_statistics(rebuilt, [sources], *self.bleu_options(sources))
        write_details(workspace.out, {"reconstruction": rebuilt})
        yield self.scored(workspace, {"bleu_ae": np.array(rows, dtype=np.float64)})
