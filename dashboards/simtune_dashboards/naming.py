"""Labels and file names made of users' names, of which two never become one."""

import unicodedata
from collections.abc import Iterable, Sequence

from simtune._shared import distinct, file_name, normal_name

_MOST_BYTES = 200


def distinct_files(stems: Sequence[str]) -> list[str]:
    """Also where the file system ignores case, and how accents are typed."""
    return distinct(stems, "{}-{}", lambda stem: normal_name(stem.casefold()))


def slug(title: str) -> str:
    """Its words in lower case, as a file name that LaTeX can read."""
    kept = (c if unicodedata.category(c)[0] in "LMN" or c == "_" else " " for c in title.lower())
    words = "-".join("".join(kept).split())[:80]
    return words.encode()[:_MOST_BYTES].decode(errors="ignore")


def stem_of(sweeps: Iterable[str]) -> str:
    """For the files of one sweep, or of several together."""
    stem = "+".join(file_name(name).replace("+", "%2B") for name in sweeps)
    return stem if len(stem.encode()) <= _MOST_BYTES else file_name(stem, _MOST_BYTES)
