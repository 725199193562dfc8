"""What a test-time rule sees, and what it decides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import TypeAdapter, ValidationError, model_validator

from simtune.recipe import SettingError, Settings

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Step:
    """A batch of sentences whose source has not ended. The model has seen only what is here."""

    position: int
    """Of the next piece, from 1."""
    piece: Tensor
    """[batch]: the one that the model would write."""
    log_probs: Tensor
    """[batch, vocabulary]"""
    source: Tensor
    """[batch, source]: the pieces read, padded on the right with 0."""
    words: Tensor
    """[batch, source]: the number of each piece's word, from 1. It is 0 at padding."""
    content: Tensor
    """[batch, source]: False at punctuation and at padding."""
    attention: list[Tensor]
    """For each layer, [batch, heads, source]. What went to a prefix or an end mark is left out."""

    def select(self, rows: Tensor) -> Step:
        own = self.piece, self.log_probs, self.source, self.words, self.content
        piece, log_probs, source, words, content = (each[rows] for each in own)
        attention = [weights[rows] for weights in self.attention]
        return Step(self.position, piece, log_probs, source, words, content, attention)

    @property
    def pieces_read(self) -> Tensor:
        return (self.source != 0).sum(dim=1)

    @property
    def words_read(self) -> Tensor:
        return self.words.amax(dim=1)


class Rule(Settings):
    """After each read, the model drafts pieces for as long as `writes` agrees. `keeps` then says
    how many of them are written. Once the source has ended, the model writes the rest unasked.
    """

    type: str
    latency: Any = None
    """The test-time setting. A rule that has one declares it again, with a type and a default."""
    end_mark: bool = True
    """Whether an offline model gets one after an unfinished source."""
    adaptive: ClassVar[bool] = True
    """Whether the model has a say in how long it waits."""

    @model_validator(mode="after")
    def _check_declared(self) -> Self:
        if self.latency is not None and type(self).model_fields["latency"].annotation is Any:
            raise SettingError("latency", "this rule has no test-time setting; remove it")
        if self.words_at_a_time() < 1:
            raise ValueError("`words_at_a_time` must return 1 or more")
        return self

    def words_at_a_time(self) -> int:
        return 1

    def writes(self, step: Step) -> Tensor:
        """[batch]: True to write the next piece, and False to read."""
        return step.piece.new_ones(len(step.piece)).bool()

    def keeps(self, hypotheses: Sequence[Sequence[int]]) -> int:
        """From one sentence's output and draft after each read, the output's new length."""
        return len(hypotheses[-1])

    def depth_problem(self, layers: int) -> str | None:
        """Why it cannot drive a decoder of so many layers, if it cannot."""
        return None

    @classmethod
    def check_latency(cls, value: float) -> Any:
        field = cls.model_fields["latency"]
        if field.annotation is Any:
            raise ValueError("this rule has no test-time setting; remove it")
        kind: Any = Annotated[field.annotation, field]
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            fault = error.errors()[0]["msg"].removeprefix("Input ")
            raise ValueError(f"it {fault}, so it cannot be {value:g}") from None

    def default_latency(self) -> Any:
        return self.latency

    def at(self, latency: float | None) -> Self:
        return self.model_copy(update={"latency": latency})
