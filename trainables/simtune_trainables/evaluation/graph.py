"""The rows of a system, and for each the stages that its metrics need."""

from dataclasses import dataclass

from simtune.recipe import Graph, Row, Stage
from simtune_trainables.analysis.catalogue import ANALYSES
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.data.groups import group_stages
from simtune_trainables.data.lengths import length_stages
from simtune_trainables.data.overlap import overlap_stages
from simtune_trainables.data.parallel import text_stage
from simtune_trainables.data.settings import Data
from simtune_trainables.data.splits import Split
from simtune_trainables.decoding.stage import Decoding, Search
from simtune_trainables.evaluation.settings import Evaluation
from simtune_trainables.metrics.stages import AlignmentScores, PluginScores
from simtune_trainables.plugins import code_of
from simtune_trainables.policies.settings import Latency, PolicySettings
from simtune_trainables.rules.base import Rule
from simtune_trainables.stages import Input


def score_stages(name: str, subject: Subject, evaluate: Evaluation) -> tuple[Stage, ...]:
    """The metrics that `evaluate.analyses` and its neighbours add are for test sets alone."""
    wanted = {*evaluate.metrics, *(evaluate.added_metrics() if name != "valid" else ())}
    data, analyses = subject.data, evaluate.analyses if name != "valid" else ()
    stages = [subject.scores]
    stages += [subject.bleu_kind(*kind) for kind in evaluate.bleus().items() if kind[0] in wanted]
    stages += [] if wanted.isdisjoint(AlignmentScores.metrics) else [subject.alignment]
    stages += [subject.anticipation] if "anticipation" in wanted else []
    stages += evaluate.similarity.stages(subject, wanted)
    stages += filter(None, (a.of(subject) for a in ANALYSES if a.is_wanted(wanted, analyses)))
    for own, metric in evaluate.plugins().items():
        if own in wanted:
            inputs = {"decoding": subject.decoding, "text": subject.text}
            stages.append(
                PluginScores(name=own, metric=metric).stage(metric=metric.source(), **inputs)
            )
    if files := data.groups(name):
        stages += group_stages(files, data.facts(subject.split).length)
    return (*stages, *overlap_stages(name, subject.split, data))


@dataclass(frozen=True)
class System:
    data: Data
    model: Stage
    policy: PolicySettings
    rule: Rule | None
    caps: Stage
    base: Stage | None = None
    """The model that it was fine-tuned from."""
    checks: tuple[Stage, ...] = ()
    """Stages that refuse the training after all. A stored one does not run again to do so."""

    def graph(self, evaluate: Evaluation, final: bool) -> Graph:
        data, decider, rows = self.data, self.rule or self.policy, []
        corpus = self.model.inputs.get("corpus")
        checks = (*(length_stages(corpus, data) if isinstance(corpus, Stage) else ()), *self.checks)
        for name, split in {"valid": data.validation, **(data.tests if final else {})}.items():
            for latency in evaluate.latencies(decider):
                base = self._subject(self.base, split, evaluate, latency) if self.base else None
                subject = self._subject(self.model, split, evaluate, latency, base)
                stages = (*score_stages(name, subject, evaluate), *checks)
                rows.append(Row(name, latency, stages, self._curve(latency)))
        return Graph(self.model, tuple(rows), decider.adaptive)

    def _curve(self, latency: Latency) -> str | None:
        """A training validates at its policy's default latency, and knows no test-time rule."""
        if self.rule:
            return None
        return "valid" if latency == self.policy.default_latency() else f"valid/at_{latency}"

    def _subject(
        self,
        model: Stage,
        split: Split,
        evaluate: Evaluation,
        latency: Latency,
        base: Subject | None = None,
    ) -> Subject:
        # A model that was imported, and not trained here, lacks a user's policy in its own key.
        policy = None if "policy" in model.inputs else code_of(self.policy.type)
        inputs: dict[str, Input] = {"model": model, "caps": self.caps, "policy": policy}
        inputs["text"], search = text_stage(split, self.data), None
        if rule := self.rule:
            ruled = Decoding(latency=latency, test_policy=rule.at(latency))
            decoding = ruled.stage(test_policy=code_of(rule.type), **inputs)
        else:
            search = Search(
                latency=latency, beam=evaluate.beam if self.policy.type == "offline" else 1
            )
            decoding = Decoding(**dict(search)).stage(**inputs)
        return Subject(self.data, split, evaluate, decoding, inputs, search, base)
