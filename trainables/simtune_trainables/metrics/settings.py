"""The `evaluate` section of a translation sweep."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from simtune.recipe import Evaluate, SettingError, Settings, suggest
from simtune_trainables.data.settings import Split, as_list
from simtune_trainables.policies.settings import Latency, PolicySettings, policy_kinds

Tokenizer = Literal["13a", "intl", "zh", "char", "none"]


class Bleu(Settings):
    lowercase: bool = False
    tokenize: Tokenizer | None = None
    """By default it follows the target language."""


class Ibm2(Settings):
    type: Literal["ibm2"] = "ibm2"
    train: Split | None = None
    """By default, the model's own training pairs."""


class EvaluateTranslation(Evaluate):
    metrics: tuple[str, ...] = ("bleu", "al", "hr", "csd")
    latency: dict[
        str, Annotated[tuple[float, ...], BeforeValidator(as_list), Field(min_length=1)]
    ] = {}  # noqa: RUF012 (pydantic copies defaults)
    bleu: Bleu = Bleu()
    aligner: Ibm2 = Ibm2()

    @field_validator("aligner", mode="before")
    @classmethod
    def _accept_a_name(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @field_validator("latency")
    @classmethod
    def _check_latencies(cls, given: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        for name, values in given.items():
            kinds = policy_kinds(name)
            if name not in kinds:
                raise SettingError(name, f"unknown policy; {suggest(name, kinds)}")
            if len(set(values)) < len(values):
                raise SettingError(name, "a value is given twice; remove one")
            try:
                for value in values:
                    kinds[name].check_latency(value)
            except ValueError as error:
                raise SettingError(name, str(error)) from None
        return given

    def latencies(self, policy: PolicySettings) -> list[Latency]:
        if policy.type in self.latency:
            return [policy.check_latency(value) for value in self.latency[policy.type]]
        return [policy.default_latency()]
