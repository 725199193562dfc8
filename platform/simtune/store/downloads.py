"""Fetch a file from the web, and keep it only if it has its checksum."""

import http.client
import shutil
import urllib.request
from pathlib import Path

from simtune.errors import InputError
from simtune.recipe import Download
from simtune.store.files import checksum, whole_file


def fetch_download(download: Download, path: Path) -> None:
    try:
        with whole_file(path) as partial:
            with (
                urllib.request.urlopen(download.url, timeout=30) as web,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(web, file)
            if checksum(partial) != download.sha256:
                raise InputError(f"{download.url} has the wrong checksum; {download.remedy}")
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"cannot download {download.url} ({error}); {download.remedy}") from None
