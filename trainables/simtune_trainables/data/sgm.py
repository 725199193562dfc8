"""The SGM files of WMT and NIST, which look like XML but hold bare ampersands."""

import html
import re
from collections.abc import Iterable

from simtune.recipe import InputError

Segments = list[tuple[str, str, str]]
"""The document's id, the segment's id, and its text."""

_TAG = re.compile(r"<(/?)(srcset|refset|tstset|doc|seg)(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
# Only whole references count, since a bare `&copy` in a URL is none.
_ESCAPED = re.compile(r"&(?:lt|gt|amp|quot|apos|#\d+|#x[\da-fA-F]+);|<!\[CDATA\[(?s:(.*?))]]>")


def read_segments(lines: Iterable[str], name: object) -> list[Segments]:
    """One list for each translator, since a file may hold several references."""
    text, found = "\n".join(lines), dict[str, Segments]()

    def fault(tag: re.Match[str], problem: str) -> InputError:
        line = text.count("\n", 0, tag.start()) + 1
        return InputError(f"{name}:{line}: {problem}; check that the file is whole")

    of_set: dict[str, str] | None = None
    of_document: dict[str, str] = {}
    opened, tag = None, None
    for tag in _TAG.finditer(text):
        closing, kind = tag[1], tag[2].lower()
        if opened and not (closing and kind == "seg"):
            raise fault(opened, "this <seg> is never closed")
        if kind.endswith("set"):
            of_set = None if closing else _attributes(tag)
        elif of_set is None:
            raise InputError(
                f"{name} has no <srcset> or <refset> around its segments; give WMT's XML, which "
                "holds both sides, as {file: FILE}"
            )
        elif kind == "doc":
            of_document = {} if closing else _attributes(tag)
        elif not closing and not tag[0].endswith("/>"):
            opened = tag
        elif closing and opened is None:
            raise fault(tag, "this </seg> was never opened")
        else:
            content = _unescape(text[opened.end() : tag.start()]) if opened else ""
            translator = f"{of_set.get('refid')} {of_document.get('sysid')}"
            segment = (
                of_document.get("docid", ""),
                _attributes(opened or tag).get("id", ""),
                content,
            )
            found.setdefault(translator, []).append(segment)
            opened = None
    if tag and (opened or of_set is not None):
        raise fault(tag, "the file ends before its set is closed")
    if not found:
        raise InputError(f"{name} has no <seg>; give an SGM file, or rename a text file to .txt")
    return list(found.values())


def _unescape(text: str) -> str:
    return _ESCAPED.sub(lambda m: html.unescape(m[0]) if m[1] is None else m[1], text)


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {key.lower(): "".join(values) for key, *values in _ATTRIBUTE.findall(tag[3] or "")}
