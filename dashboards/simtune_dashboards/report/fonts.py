"""Fonts for the names in a figure, in whatever script they are."""

from collections.abc import Iterable

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_USUAL = "DejaVu Sans"


class Fonts:
    def __init__(self, texts: Iterable[str]) -> None:
        self.families = [_USUAL]
        self._missing = {ord(character) for text in texts for character in text} - _codes(_USUAL)
        self._outlined: set[int] = set()
        # Matplotlib's own last resort has one sign for all letters of a script.
        installed = {
            font.name
            for font in font_manager.fontManager.ttflist
            if (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
        }
        for family in sorted(installed, key=lambda n: ("Sans" not in n, " SC" not in n, len(n), n)):
            if self._missing and (found := self._missing & _codes(family)):
                self.families.append(family)
                self._missing -= found
                if not _is_truetype(family):
                    self._outlined |= found

    def legible(self, text: str) -> str:
        """A letter that no font has is spelt as its code, since all empty boxes look alike."""
        return text.translate({code: f"<U+{code:04X}>" for code in self._missing})

    def can_embed(self, text: str) -> bool:
        """Matplotlib embeds any font as TrueType, and a PDF shows nothing of one that is not."""
        return self._outlined.isdisjoint(map(ord, text))


def _font(family: str) -> FT2Font:
    return font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )


def _codes(family: str) -> set[int]:
    return set(_font(family).get_charmap())


def _is_truetype(family: str) -> bool:
    """The other kind, which Noto's Chinese fonts are, has version 0.5 of this table."""
    table = _font(family).get_sfnt_table("maxp")
    return table is not None and table["version"][0] == 1
