"""TMX, the format of translation memories and of OPUS. It is read as a stream."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.parsers import expat

from simtune.recipe import InputError
from simtune_trainables.data.files import MOST_LINE_BYTES, unpacked
from simtune_trainables.data.languages import matching
from simtune_trainables.data.text import normalise

MOST_UNIT_BYTES = 16 * MOST_LINE_BYTES
_CODES = {"bpt", "ept", "it", "ph", "ut"}
"""These hold the original document's markup, and no text."""

Variants = dict[str, list[str]]
"""One translation unit's texts, by language."""


class _Parser:
    def __init__(self, path: Path) -> None:
        self.path, self.expat = path, expat.ParserCreate()
        self.expat.buffer_text = True
        self.expat.StartElementHandler, self.expat.EndElementHandler = self._start, self._end
        self.expat.CharacterDataHandler, self.expat.EntityDeclHandler = self._text, self._entity
        self.units: list[Variants] = []
        self._unit: Variants = {}
        self._language = ""
        self._parts: list[str] | None = None
        self._codes = 0

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "tuv":
            self._language = attributes.get("xml:lang") or attributes.get("lang", "")
        elif tag == "seg":
            self._parts = []
        self._codes += tag in _CODES

    def _text(self, text: str) -> None:
        if self._parts is not None and not self._codes:
            self._parts.append(text)

    def _end(self, tag: str) -> None:
        self._codes -= tag in _CODES
        if tag == "seg":
            text, self._parts = normalise("".join(self._parts or ())), None
            self._unit.setdefault(self._language, []).append(text)
        elif tag == "tu":
            self.units.append(self._unit)
            self._unit = {}

    def _entity(self, *_: object) -> None:
        raise InputError(f"{self.path} defines entities, which TMX forbids; export it again")


def _units(path: Path) -> Iterator[Variants]:
    parser, unfinished = _Parser(path), 0
    try:
        with unpacked(path) as file:
            while block := file.read(2**16):
                parser.expat.Parse(block)
                unfinished = 0 if parser.units else unfinished + len(block)
                if unfinished > MOST_UNIT_BYTES:
                    raise InputError(
                        f"{path}:{parser.expat.CurrentLineNumber}: a <tu> may unpack to "
                        f"{MOST_UNIT_BYTES // 2**20} MiB at most; give one sentence in each"
                    )
                yield from parser.units
                parser.units = []
        parser.expat.Parse(b"", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"{path}: not valid XML ({error}); check that the file is whole, and in the encoding "
            "that its first line names"
        ) from None
    yield from parser.units


def tmx_rows(path: Path, languages: Sequence[str]) -> Iterator[list[str]]:
    """A unit that lacks either language is no pair. Several targets are several references."""
    seen: set[str] = set()
    paired = False
    for unit in _units(path):
        seen |= set(unit)
        sources, targets = (matching(language, set(unit)) for language in languages)
        if not (sources and targets and sources.isdisjoint(targets)):
            continue
        if len(sources) > 1 or len(targets) > 1:
            rivals = sources if len(sources) > 1 else targets
            raise InputError(
                f"{path} has {' and '.join(sorted(rivals))} in one unit; "
                "name one of them as data.source or data.target"
            )
        paired = True
        yield [unit[min(sources)][0], *unit[min(targets)]]
    if not paired:
        raise InputError(
            f"{path} has no unit with both {languages[0]} and {languages[1]}: it has "
            f"{', '.join(sorted(seen)[:10]) or 'no <tuv>'}; check data.source and data.target"
        )
