"""Bring a Hugging Face model's files into one folder. Nothing else here talks to the hub.

transformers would take a file that failed to arrive for one that the model does not have, and would
send the name of a model without safetensors to its conversion service.
"""

import contextlib
import functools
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.utils.tqdm import disable_progress_bars

from simtune.recipe import InputError

_SMALL_FILES = ["*.json", "*.model", "*.spm", "*.txt"]
_SAFETENSORS, _PICKLED = "model*.safetensors", "pytorch_model*.bin"
_PAUSES = (1, 2, 4, 8)
"""In seconds. After these the stage fails as by a crash, so it is itself tried again."""
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


def download(name: str, revision: str | None) -> Path:
    """The hub's cache keeps each commit in a folder of its name."""
    folder = _download(name, revision, [*_SMALL_FILES, _SAFETENSORS])
    if not any(folder.glob(_SAFETENSORS)):
        _download(name, folder.name, [_PICKLED])
    return folder


@functools.cache
def peek(name: str, revision: str | None) -> Path | None:
    """Its config and tokenizer, for `plan` to check. None if the hub does not give them at once."""
    with contextlib.suppress(Exception), disable_progress_bars():
        options: dict[str, Any] = {"allow_patterns": _SMALL_FILES, "ignore_patterns": "*/*"}
        return Path(snapshot_download(name, revision=revision, etag_timeout=3, **options))
    return None


def download_subfolders(name: str, folder: Path, subfolders: list[str]) -> None:
    """Add these to a model that `download` has brought, from the same commit."""
    patterns = (*_SMALL_FILES, _SAFETENSORS, _PICKLED)
    _download(name, folder.name, [f"{own}/{file}" for own in subfolders for file in patterns], None)


def _download(
    name: str, revision: str | None, files: list[str], ignored: str | None = "*/*"
) -> Path:
    pauses = iter(_PAUSES)
    while True:
        try:
            with disable_progress_bars():
                return Path(
                    snapshot_download(
                        name, revision=revision, allow_patterns=files, ignore_patterns=ignored
                    )
                )
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            if _is_refusal(error):
                raise InputError(
                    f"cannot load {name} ({cause}); check the name, the revision and your access "
                    "to it, or give a folder"
                ) from None
            if (pause := next(pauses, None)) is None:
                raise ConnectionError(
                    f"the model hub did not deliver {name} ({cause}); check the network and run "
                    "the sweep again, or give a folder"
                ) from error
            time.sleep(pause)


def _is_refusal(error: BaseException | None) -> bool:
    """Whether asking again would get the same answer."""
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        return 400 <= status < 500 and status not in _PASSING
    if isinstance(error, HFValidationError | OfflineModeIsEnabled):
        return True
    return error is not None and _is_refusal(error.__cause__)
