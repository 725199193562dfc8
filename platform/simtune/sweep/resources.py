"""What a stage sets aside on its node."""

from pydantic import Field, field_validator

from simtune.settings import Settings


class Resources(Settings):
    cpu: float = Field(default=1, gt=0)
    gpu: float = Field(default=0, ge=0, le=1)
    parallel: int | None = Field(default=None, ge=1)
    """How many stages to ask Ray for at once. By default, as many as fit on its nodes."""

    @field_validator("cpu")
    @classmethod
    def _check_cpu(cls, cpu: float) -> float:
        if cpu > 1 and cpu % 1:
            raise ValueError("Ray has no fractions above 1; use a whole number")
        return cpu
