"""What training and the analyses need of a vocabulary, ours or a downloaded model's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from simtune_trainables.data.units import Unit


class Coder(ABC):
    """Side 0 is the source and side 1 the target. The id 0 is padding and never a piece."""

    @property
    @abstractmethod
    def units(self) -> tuple[Unit, Unit]: ...

    @property
    @abstractmethod
    def unknown(self) -> int:
        """The id of the source's unknown piece."""

    @abstractmethod
    def size(self, side: int) -> int:
        """One more than the largest id."""

    @abstractmethod
    def body(self, line: str, side: int) -> list[int]:
        """The pieces of the text itself."""

    @abstractmethod
    def framed(self, body: Sequence[int], side: int) -> list[int]:
        """With what the network expects around them: an end mark, and any prefix or language."""

    @abstractmethod
    def text(self, body: Sequence[int], side: int) -> str: ...

    @abstractmethod
    def spell(self, pieces: Sequence[int], side: int) -> list[str]:
        """Each piece as a person would read it, with any space before or after it."""

    def encode(self, line: str, side: int) -> list[int]:
        return self.framed(self.body(line, side), side)
