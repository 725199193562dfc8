"""One system's output on one split, and the stages that any analysis of it can build on."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simtune.recipe import Stage
from simtune_trainables.data.parallel import all_pairs_stage, limited_stage, unchanged_stage
from simtune_trainables.data.settings import Data
from simtune_trainables.data.splits import Split
from simtune_trainables.decoding.stage import Search
from simtune_trainables.metrics.settings import Ibm2, Measures
from simtune_trainables.metrics.stages import (
    AlignmentScores,
    AnticipationScores,
    BleuScores,
    Ibm2Aligner,
    MbertAligner,
    OutputScores,
)
from simtune_trainables.metrics.tokenizers import Bleu
from simtune_trainables.stages import Input


@dataclass(frozen=True)
class Subject:
    data: Data
    split: Split
    evaluate: Measures
    decoding: Stage
    model: Mapping[str, Input] | None = None
    """The inputs of a stage that runs its model on the split. Given outputs have none."""
    search: Search | None = None
    """How that model decodes, if the policy that it was trained with decides."""
    fine_tuned_from: "Subject | None" = None

    @property
    def base(self) -> "Subject":
        return self.fine_tuned_from or self

    @property
    def text(self) -> Stage:
        text = self.decoding.inputs["text"]
        assert isinstance(text, Stage)
        return text

    @property
    def plain_text(self) -> Stage:
        """Without added capitals, which a sentence encoder takes for a part of the meaning."""
        return limited_stage(unchanged_stage(self.split, self.data), self.split, self.data)

    @property
    def training_text(self) -> Stage:
        """Without any noise or capitals."""
        return unchanged_stage(self.data.training, self.data)

    def bleu(self, side: int) -> dict[str, Any]:
        """The settings of a `BleuIn`. The sweep's own tokeniser is for the target."""
        own = {} if side else {"tokenize": None}
        return dict(self.evaluate.bleu) | own | {"language": self.data.languages[side]}

    @functools.cached_property
    def scores(self) -> Stage:
        return OutputScores(**self.bleu(1)).stage(decoding=self.decoding, text=self.text)

    def bleu_kind(self, name: str, options: Bleu) -> Stage:
        spec = BleuScores(name=name, language=self.data.target, **dict(options))
        return spec.stage(decoding=self.decoding, text=self.text)

    @functools.cached_property
    def alignment(self) -> Stage:
        if "alignments" in self.decoding.inputs:
            return AlignmentScores().stage(decoding=self.decoding, text=self.text)
        return self._aligned(AlignmentScores)

    @property
    def anticipation(self) -> Stage:
        """A system's own links are those of its outputs, so the references need the aligner."""
        return self._aligned(AnticipationScores)

    def _aligned(self, kind: type[AlignmentScores]) -> Stage:
        given, data = self.evaluate.aligner, self.data
        if isinstance(given, Ibm2):
            text_of = all_pairs_stage if given.train else unchanged_stage
            pairs = text_of(data.resolve(given.train or data.train, "train"), data)
            aligner = Ibm2Aligner().stage(text=pairs)
        else:
            aligner = MbertAligner().stage_of(given.model)
        scores = kind(aligner=given.type, name=aligner.settings.get("name"))
        return scores.stage(aligner=aligner, decoding=self.decoding, text=self.text)

    @property
    def judge(self) -> Stage | None:
        """What says which sentences are hallucinated, unless the split's labels do."""
        return None if self.data.is_labelled(self.split) else self.alignment
