"""The `adapter` section of a config."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from simtune._shared import Context
from simtune.recipe import Settings
from simtune_trainables.plugins import need_extra


class Adapter(Settings):
    """LoRA (Hu et al. 2022): a product of two thin matrices beside each frozen linear layer."""

    type: Literal["lora"] = "lora"
    rank: int = Field(default=16, ge=1, le=4096)
    scale: float = Field(default=2, gt=0)
    """Of that product: what peft calls alpha, divided by the rank."""
    dropout: float = Field(default=0, ge=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _check_extra(cls, given: Any, info: ValidationInfo) -> Any:
        if Context.of(info).read_files:
            need_extra("huggingface", module="peft")
        return given


AnyAdapter = Annotated[
    Adapter, BeforeValidator(lambda given: {"type": given} if isinstance(given, str) else given)
]
