"""Fonts for the names in a figure, in whatever script they are."""

from collections.abc import Iterable

from matplotlib import font_manager

_USUAL = "DejaVu Sans"


class Fonts:
    def __init__(self, texts: Iterable[str]) -> None:
        self.families = [_USUAL]
        self._missing = {ord(character) for text in texts for character in text} - _codes(_USUAL)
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

    def legible(self, text: str) -> str:
        """A letter that no font has is spelt as its code, since all empty boxes look alike."""
        return text.translate({code: f"<U+{code:04X}>" for code in self._missing})


def _codes(family: str) -> set[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return set(font_manager.get_font(path).get_charmap())
