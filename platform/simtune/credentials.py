"""Keep passwords, keys and tokens out of what is stored, logged or shown."""

import io
import os
import re
from pathlib import Path

# SQLAlchemy lets a password hold any character. On the web, digits and a slash are a port.
_USER = r"(?<=://)(?:(?<!http://)(?<!https://)[^/:@\s]*:|[^/:@\s]*:(?!\d+/))"
_LOGIN = re.compile(rf"{_USER}[^\s\"']*@|(?<=://)[^/?#\s\"']*@")
_LOOSE_LOGIN = re.compile(rf"{_USER}.*@", re.DOTALL)
_SECRET_NAME = re.compile(r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_SHORTEST_SECRET = 8  # a shorter value, such as "1", also occurs in harmless text


def has_login(text: str) -> bool:
    """Whether it holds an address of the form `scheme://user:password@host`."""
    return _LOGIN.search(text) is not None


def public_address(uri: str) -> str:
    """Without the login, and without the query, where database drivers take a password too."""
    return _LOGIN.sub("", _LOOSE_LOGIN.sub("", uri)).partition("?")[0]


def redact(text: str, secrets: list[str] | None = None) -> str:
    """Drop logins from addresses, and mask the values of variables that are named like secrets."""
    for secret in _secrets() if secrets is None else secrets:
        text = text.replace(secret, "***")
    return _LOGIN.sub("", text)


def _secrets() -> list[str]:
    values = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


class RedactedLog(io.TextIOWrapper):
    """A log file, written line by line."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path.open("wb"), "utf-8", "backslashreplace", line_buffering=True)
        self._secrets = _secrets()

    def write(self, text: str) -> int:
        super().write(redact(text, self._secrets))
        return len(text)
