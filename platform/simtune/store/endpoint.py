"""The S3 server that the user has configured, found in the order of Amazon's own tools.

pyarrow reads no file for this, and would send a lab's requests to Amazon.
"""

import configparser
import os
from collections.abc import Mapping
from pathlib import Path

from simtune.errors import InputError

_KEY = "endpoint_url"


def configured_endpoint() -> str | None:
    """None stands for Amazon."""
    ignore = os.environ.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower()
    if ignore == "true":
        return None
    if given := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        return given
    path = os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config"
    config = _read(path)
    logins = _read(os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials")
    name = os.environ.get("AWS_DEFAULT_PROFILE") or os.environ.get("AWS_PROFILE") or "default"
    plain = config.get("default") if name == "default" else None
    sections = [plain, config.get(f"profile {name}"), logins.get(name)]
    if name != "default" and sections == [None, None, None]:
        raise InputError(f"{path} has no [profile {name}]; add it, or mend AWS_PROFILE")
    profile = {key: value for section in sections for key, value in (section or {}).items()}
    if (ignore or profile.get("ignore_configured_endpoint_urls", "").lower()) == "true":
        return None
    services = config.get(f"services {profile['services']}") if profile.get("services") else {}
    if services is None:
        raise InputError(f"{path} has no [services {profile['services']}]; add that section")
    # Many providers' manuals put it under `s3` in the profile itself.
    return _under_s3(services) or _under_s3(profile) or profile.get(_KEY) or None


def _under_s3(section: Mapping[str, str]) -> str | None:
    lines = (line.partition("=") for line in section.get("s3", "").splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == _KEY), None)


def _read(path: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string(Path(os.path.expanduser(path)).read_text("utf-8-sig", "replace"))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except configparser.Error:
        # The parser's own message quotes the line, which may hold a key.
        raise InputError(
            f"cannot read {path}, which may name your S3 server; save it in UTF-8, with lines of "
            "`key = value` under headings such as [default]"
        ) from None
    return {" ".join(name.replace('"', " ").split()): dict(parser[name]) for name in parser}
