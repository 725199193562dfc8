"""The `evaluate` section of a translation sweep."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simtune._shared import Context, choose, suggest
from simtune.recipe import Evaluate, Metric, SettingError, Settings
from simtune_trainables.analysis.catalogue import ANALYSES, ROUND_TRIP, ROUND_TRIP_SUBSETS
from simtune_trainables.data.settings import Split, as_list
from simtune_trainables.limits import MOST_BEAM, MOST_STEPS, MOST_UPDATES
from simtune_trainables.losses.settings import Baseline
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.comet import CometSettings
from simtune_trainables.metrics.plugin import SentenceMetricSettings
from simtune_trainables.metrics.tokenizers import check_tokenizer
from simtune_trainables.models.reference import ModelReference, folder_or_name, need_extra
from simtune_trainables.models.settings import PRESETS, Shape
from simtune_trainables.plugins import any_plugin
from simtune_trainables.policies.settings import (
    Latency,
    PolicySettings,
    checked_latency,
    policy_kinds,
)
from simtune_trainables.training.settings import Train

MBERT = "google-bert/bert-base-multilingual-cased"
_ROW_FIELDS = (
    "variant",
    "cell",
    "curve",
    "against",
    "params",
    "seed",
    "split",
    "latency",
    "model",
    "trial",
    "state",
    "feasible",
    "pareto",
    "winner",
    "error",
    "warning",
    "aligner",
    "latency_unit",
    "bleu_signature",
    "chrf_signature",
)


class Bleu(Settings):
    lowercase: bool = False
    tokenize: str | None = None
    """By default it follows the script of the references."""

    @field_validator("tokenize")
    @classmethod
    def _check(cls, given: str | None, info: ValidationInfo) -> str | None:
        return None if given is None else check_tokenizer(given, Context.of(info).read_files)


class Ibm2(Settings):
    type: Literal["ibm2"] = "ibm2"
    train: Split | None = None
    """By default, the model's own training pairs."""


class Mbert(Settings):
    type: Literal["mbert"] = "mbert"
    model: str = MBERT
    """A name on the hub, or a folder."""

    @field_validator("model")
    @classmethod
    def _locate(cls, given: str, info: ValidationInfo) -> str:
        if Context.of(info).read_files:
            need_extra("transformers", "huggingface")
        return folder_or_name(given, info)


class Entropy(Settings):
    sentences: int = Field(default=500, ge=1)
    baseline: Baseline = "auto"


class Features(Settings):
    sentences: int = Field(default=200, ge=1)
    steps: int = Field(default=64, ge=1, le=MOST_STEPS)
    """Points on the path of Integrated Gradients."""
    baseline: Baseline = "auto"


class Perturbation(Settings):
    sentences: int = Field(default=200, ge=1)


class Budget(Settings):
    """The size of a probe or a language model, and how long it trains."""

    preset: Literal["micro", "tiny", "paper", "base"] = "tiny"
    updates: int = Field(default=1000, ge=1, le=MOST_UPDATES)

    def effective(self, with_pieces: bool) -> dict[str, Any]:
        preset = PRESETS[self.preset]
        # Smoothing would flatten the very probabilities that S_fluency reads.
        own = {"updates": self.updates, "warmup": None, "schedule": "linear", "label_smoothing": 0}
        return {
            "model": Shape(**preset["model"]).model_dump(),
            "train": Train(**preset["train"] | own).effective(),
            **({"pieces": preset["pieces"]} if with_pieces else {}),
        }


AnyMetric = SerializeAsAny[Annotated[SentenceMetricSettings, any_plugin(SentenceMetricSettings)]]
_ANALYSES = ANALYSES | {
    "components": {n: METRICS[n] for n in ("hr", "bleu_ae", "s_fluency", "csd", "s_faith")}
}


class EvaluateTranslation(Evaluate):
    metrics: tuple[str, ...] = ("bleu", "al", "hr", "csd")
    latency: dict[
        str, Annotated[tuple[float, ...], BeforeValidator(as_list), Field(min_length=1)]
    ] = {}  # noqa: RUF012 (pydantic copies defaults)
    bleu: Bleu = Bleu()
    beam: int = Field(default=1, ge=1, le=MOST_BEAM)
    """For offline models. A simultaneous one cannot take a word back."""
    aligner: SerializeAsAny[Ibm2 | Mbert] = Ibm2()
    analyses: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    entropy: Entropy = Entropy()
    features: Features = Features()
    perturbation: Perturbation = Perturbation()
    probe: Budget = Budget()
    language_model: Budget = Budget()
    round_trip: ModelReference | None = None
    """A model of the opposite direction."""
    comet: CometSettings = CometSettings()
    sentence_metrics: dict[str, AnyMetric] = {}  # noqa: RUF012 (pydantic copies defaults)

    @field_validator("aligner", mode="plain")
    @classmethod
    def _choose_aligner(cls, given: Any, info: ValidationInfo) -> Settings:
        return choose(given, {"ibm2": Ibm2, "mbert": Mbert}, "ibm2", info)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name in self.analyses:
            if name not in _ANALYSES:
                raise SettingError("analyses", f"{name} is unknown; {suggest(name, _ANALYSES)}")
        for name in self.sentence_metrics:
            if name in METRICS or name in _ROW_FIELDS or not re.fullmatch(r"[a-z]\w*", name):
                raise SettingError(
                    f"sentence_metrics.{name}",
                    "this name is taken or unusable; choose one of small letters, digits and _",
                )
        if not self.round_trip and {*ROUND_TRIP, *ROUND_TRIP_SUBSETS} & {*self.metrics}:
            raise SettingError("round_trip", "missing; name a model of the opposite direction")
        return self

    def plugins(self) -> dict[str, SentenceMetricSettings]:
        return {"comet": self.comet, **self.sentence_metrics}

    def added_metrics(self) -> dict[str, Metric]:
        added = {name: metric for a in self.analyses for name, metric in _ANALYSES[a].items()}
        if self.round_trip:
            added |= ROUND_TRIP | (ROUND_TRIP_SUBSETS if "subsets" in self.analyses else {})
        own = self.sentence_metrics.items()
        return added | {name: Metric(name, metric.direction, digits=3) for name, metric in own}

    @field_validator("latency")
    @classmethod
    def _check_latencies(cls, given: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        for name, values in given.items():
            kinds = policy_kinds(name)
            if name not in kinds:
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

    def latencies(self, policy: PolicySettings) -> list[Latency]:
        if policy.type in self.latency:
            return [checked_latency(policy, value) for value in self.latency[policy.type]]
        return [policy.default_latency()]
