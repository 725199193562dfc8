"""The `evaluate` section of a translation sweep."""

import contextlib
import re
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from simtune._shared import Context, suggest
from simtune.recipe import InputError, Metric, SettingError
from simtune_trainables.analysis.catalogue import ALL_METRICS, ANALYSES
from simtune_trainables.data.splits import as_list
from simtune_trainables.evaluation.similarity import Similarity
from simtune_trainables.metrics.bleu_kinds import bleu_kind, check_kind, metric_name
from simtune_trainables.metrics.catalogue import ENCODER_METRICS
from simtune_trainables.metrics.comet import CometSettings
from simtune_trainables.metrics.plugin import AnyMetric, SentenceMetricSettings
from simtune_trainables.metrics.settings import Measures
from simtune_trainables.metrics.tokenizers import Bleu
from simtune_trainables.plugins import need_extra
from simtune_trainables.policies.settings import (
    Latency,
    PolicySettings,
    checked_latency,
    policy_kinds,
)
from simtune_trainables.rules.base import Rule
from simtune_trainables.rules.catalogue import RULES, rule_kinds

_ROW_FIELDS = (
    *("variant", "cell", "curve", "against", "params", "seed", "split", "latency", "model"),
    *("trial", "state", "feasible", "pareto", "winner", "error", "overrides", "warning"),
    *("aligner", "reference_aligner", "latency_unit", "bleu_signature", "chrf_signature"),
)
_COMPONENTS = {name: ALL_METRICS[name] for name in ("hr", "bleu_ae", "s_fluency", "csd", "s_faith")}
_Latencies = Annotated[tuple[float, ...], BeforeValidator(as_list), Field(min_length=1)]


class Evaluation(Measures):
    latency: dict[str, _Latencies] = {}  # noqa: RUF012 (pydantic copies defaults)
    similarity: Similarity = Similarity()
    comet: CometSettings = CometSettings()
    sentence_metrics: dict[str, AnyMetric] = {}  # noqa: RUF012 (pydantic copies defaults)
    bleu_kinds: dict[str, Bleu] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Beside `bleu`, and independent of its options."""

    @model_validator(mode="after")
    def _spell_out_all(self) -> Self:
        """An empty list stands for every metric, but an encoder is fetched only when asked for."""
        if self.metrics:
            return self
        known = (n for n in (*ALL_METRICS, *self.sentence_metrics) if n not in ENCODER_METRICS)
        return self.model_copy(update={"metrics": tuple(known)})

    @model_validator(mode="after")
    def _check_names(self, info: ValidationInfo) -> Self:
        known = ["components", *(analysis.name() for analysis in ANALYSES)]
        for name in self.analyses:
            if name not in known:
                raise SettingError("analyses", f"{name} is unknown; {suggest(name, known)}")
        for name in self.sentence_metrics:
            if name in ALL_METRICS or name in _ROW_FIELDS or not re.fullmatch(r"[a-z]\w*", name):
                raise SettingError(
                    f"sentence_metrics.{name}",
                    "this name is taken or unusable; choose one of small letters, digits and _",
                )
        for name in self.bleu_kinds:
            try:
                check_kind(name, {*ALL_METRICS, *self.sentence_metrics})
            except ValueError as error:
                raise SettingError(f"bleu_kinds.{name}", str(error)) from None
        wanted = {*self.metrics, *self.added_metrics()}
        for analysis in ANALYSES if Context.of(info).read_files else ():
            if analysis.extra and not wanted.isdisjoint(analysis.metrics):
                need_extra(analysis.extra)
        return self

    def plugins(self) -> dict[str, SentenceMetricSettings]:
        return {"comet": self.comet, **self.sentence_metrics}

    def bleus(self) -> dict[str, Bleu]:
        """The options of each further kind, by the name of its metric."""
        return {metric_name(kind): options for kind, options in self.bleu_kinds.items()}

    def added_metrics(self) -> dict[str, Metric]:
        """In the order in which `analyses` names them."""
        groups = {"components": _COMPONENTS} if "components" in self.analyses else {}
        groups |= {analysis.name(): dict(analysis.reported(self)) for analysis in ANALYSES}
        added = {n: m for name in (*self.analyses, *groups) for n, m in groups[name].items()}
        for name, own in self.sentence_metrics.items():
            added[name] = Metric(name, own.direction, digits=3, judges=("metric",), guard="bleu")
        return {name: bleu_kind(name) for name in self.bleus()} | added

    @field_validator("latency")
    @classmethod
    def _check_latencies(cls, given: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        for name, values in given.items():
            if name not in (kinds := _deciders(name)):
                raise SettingError(name, f"unknown policy; {suggest(name, kinds)}")
            try:
                distinct = {checked_latency(kinds[name], value) for value in values}
            except ValueError as error:
                raise SettingError(name, str(error)) from None
            if len(distinct) < len(values):
                raise SettingError(
                    name, "a value is given twice, or the policy takes two as one; remove one"
                )
        return given

    def latencies(self, decider: PolicySettings | Rule) -> list[Latency]:
        if decider.type not in self.latency:
            return [decider.default_latency()]
        if isinstance(decider, Rule) and "latency" in decider.model_fields_set:
            raise InputError(
                f"test_policy.latency and evaluate.latency.{decider.type} both set the latency of "
                "this rule; remove one of the two"
            )
        return [checked_latency(decider, value) for value in self.latency[decider.type]]


def _deciders(name: str) -> dict[str, Any]:
    """The policies and the test-time rules, and `name` if it is a user's own of either."""
    try:
        return RULES | policy_kinds(name)
    except SettingError:
        with contextlib.suppress(SettingError):
            return rule_kinds(name)
        raise


def evaluate_section(*metrics: str) -> type[Evaluation]:
    """With these metrics by default, and with the keys of all analyses."""
    keys: dict[str, Any] = {key: field for each in ANALYSES for key, field in each.keys().items()}
    return create_model("Evaluate", __base__=Evaluation, metrics=(tuple[str, ...], metrics), **keys)
