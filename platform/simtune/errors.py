"""The errors that simtune explains instead of showing a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Something the user gave is wrong. The message says where, what, and how to mend it."""


class Diverged(Exception):
    """A training's numbers stopped being finite. It would do so again, so it is not retried."""


def suggest(word: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(names)}" if names else "remove it"
