"""The SGM files of WMT and NIST, which look like XML but hold bare ampersands."""

import html
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from simtune.recipe import InputError

_TAG = re.compile(r"<(/?)(srcset|refset|tstset|doc|seg)(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
# Only whole references count, since a bare `&copy` in a URL is none.
_ESCAPED = re.compile(r"&(?:lt|gt|amp|quot|apos|#\d+|#x[\da-fA-F]+);|<!\[CDATA\[(?s:(.*?))]]>")


@dataclass(frozen=True)
class Version:
    """The source, or one translator's or system's text."""

    language: str | None
    ids: list[tuple[str, str]] = field(default_factory=list)
    """Each segment's document, and its own id."""
    texts: list[str] = field(default_factory=list)


def read_versions(text: str, name: object) -> list[Version]:
    found: dict[str, Version] = {}
    language = None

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
            language = (of_set or {}).get("srclang" if kind == "srcset" else "trglang")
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
            version = found.setdefault(translator, Version(language))
            own = _attributes(opened or tag).get("id", "")
            version.ids.append((of_document.get("docid", ""), own))
            version.texts.append(content)
            opened = None
    if tag and (opened or of_set is not None):
        raise fault(tag, "the file ends before its set is closed")
    if not found:
        raise InputError(f"{name} has no <seg>; give an SGM file, or rename a text file to .txt")
    return list(found.values())


def check_order(versions: Sequence[tuple[object, Version]]) -> None:
    """Each comes with the name of its file."""
    for (first, ours), (name, theirs) in itertools.pairwise(versions):
        for one, other in itertools.zip_longest(ours.ids, theirs.ids):
            if one != other:
                document, segment = one or other
                raise InputError(
                    f"{first} and {name} differ at segment {segment} of document {document}; "
                    "give files with the same segments in the same order"
                )


def _unescape(text: str) -> str:
    return _ESCAPED.sub(lambda m: html.unescape(m[0]) if m[1] is None else m[1], text)


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {key.lower(): "".join(values) for key, *values in _ATTRIBUTE.findall(tag[3] or "")}
