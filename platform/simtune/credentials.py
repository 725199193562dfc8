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
_ASSIGNED = r"""["'\]]*\s*(?::\s*str\s*)?[=:]\s*["']"""
_WRITTEN_SECRETS = (
    r"""://[^/:@\s"']*:(?![{$%<*])([^/@\s"']+)@""",
    r"\b((?:hf|gh[opsur])_[A-Za-z0-9]{30,}|(?:github_pat_|sk-)[\w-]{30,}|A[KS]IA[A-Z0-9]{16})\b",
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(.+?)-----END",
    # In translation, a token is mostly a word.
    rf"""(?i)(?:(?:api|access|secret)_?key|token){_ASSIGNED}((?=[^"']*\d)[\w+/=-]{{16,}})["']""",
    rf"""(?i)(?:password|passwd|secret){_ASSIGNED}(?![{{$%<*])([^"'\s]{{4,}})["']""",
)
"""How a credential looks in code, with its secret part as the group. A placeholder is none."""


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


def mask_code(text: str) -> str:
    """Mask what was written into code and looks like a credential. All other text stays."""
    for secret in _secrets():
        text = text.replace(secret, "***")
    for pattern in _WRITTEN_SECRETS:
        for found in reversed(list(re.finditer(pattern, text))):
            text = f"{text[: found.start(1)]}***{text[found.end(1) :]}"
    return text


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
