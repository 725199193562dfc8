"""One rule for the names that users give to sweeps, variants and test sets."""

import collections
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from simtune.settings import SettingError

MOST_CHARACTERS = 255
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indian scripts
_SAFE_IN_PATHS = " _.()+,-"


def normal_name(name: str) -> str:
    """An accent is the same whether it was typed with its letter or after it."""
    return unicodedata.normalize("NFC", name)


def check_name(given: str) -> str:
    """Returns the name in its normal form, or raises a `ValueError` with the remedy."""
    name = normal_name(given)
    if not name.strip() or not all(c.isprintable() or c in _JOINERS for c in name):
        raise ValueError("a name must be one line of visible text; rename it")
    if name != name.strip():
        raise ValueError("a name cannot begin or end with a space; remove the space")
    if len(name) > MOST_CHARACTERS:
        raise ValueError(f"a name may have {MOST_CHARACTERS} characters at most; shorten it")
    if {".", ".."} & set(name.split("/")):
        raise ValueError("this reads as a path, so it cannot name a folder or a row; rename it")
    return name


def check_names(given: Iterable[str]) -> dict[str, str]:
    """For each name as it was written, its normal form. No two may have the same."""
    written: dict[str, str] = {}
    for each in given:
        try:
            name = check_name(each)
        except ValueError as error:
            raise SettingError(each, str(error)) from None
        if written.setdefault(name, each) != each:
            raise SettingError(each, "given twice, with its accents typed in two ways; keep one")
    return {each: name for name, each in written.items()}


def file_name(name: str, most_bytes: int = 200) -> str:
    """A name as one part of a path. Two names never give the same, and most stay as they are."""
    escaped = "".join(
        c
        if unicodedata.category(c)[0] in "LMN" or (c in _SAFE_IN_PATHS and (index or c == "_"))
        else "".join(f"%{byte:02X}" for byte in c.encode())
        for index, c in enumerate(name)
    )
    if len(escaped.encode()) <= most_bytes:
        return escaped
    start = escaped.encode()[: most_bytes - 14].decode(errors="ignore")
    return f"{start}%%{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def distinct(
    names: Sequence[str], form: str = "{} ({})", key: Callable[[str], str] = str
) -> list[str]:
    """The same names, with a number on each that repeats an earlier one."""
    taken, found = set(map(key, names)), []
    numbers: collections.Counter[str] = collections.Counter()
    for name in names:
        label = name
        numbers[key(name)] += 1
        if numbers[key(name)] > 1:
            labels = (form.format(name, n) for n in itertools.count(numbers[key(name)]))
            label = next(each for each in labels if key(each) not in taken)
            taken.add(key(label))
        found.append(label)
    return found


def markdown_text(value: object) -> str:
    """So that Markdown shows it as it is, also where it begins a paragraph and looks like a list.

    An underscore within a word needs no escape.
    """
    line = re.sub(r"\s", " ", str(value)).strip()
    escaped = re.sub(r"[\\`*\[\]<>|&~$#]|\b_+|_+\b", lambda m: "\\" + "\\".join(m[0]), line)
    escaped = re.sub(r"^(?:\d+(?=[.)](?: |$))|(?=[-+][- ]|[-+]$))", r"\g<0>\\", escaped)
    return re.sub(r"(?<= ) ", "&nbsp;", escaped)
