"""A store on S3, through pyarrow. `home` is this machine's cache of it."""

import contextlib
import functools
import shutil
import threading
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import pyarrow.fs

from simtune.credentials import public_address, redact
from simtune.errors import InputError, StoreError, is_disk_full
from simtune.store.endpoint import configured_endpoint
from simtune.store.files import digest, whole_file
from simtune.store.retries import Retries
from simtune.store.storage import Storage, cache_folder

_CHUNK_BYTES = 16 * 2**20
T = TypeVar("T")
_retries = functools.cache(Retries)


class Bucket(Storage):
    """Only files with a known checksum are read from the cache, so it can never be stale."""

    def __init__(self, address: str) -> None:
        parts = urllib.parse.urlsplit(address)
        options = dict(urllib.parse.parse_qsl(parts.query))
        endpoint = options.pop("endpoint_override", None) or configured_endpoint()
        self._retries = _retries(public_address(endpoint or "S3"))
        try:
            if not (endpoint or "region" in options):
                options["region"] = self._retries.call(
                    lambda: pyarrow.fs.resolve_s3_region(parts.netloc)
                )
            # Quick tries of each part of an upload. `Retries` has the patience.
            quick = pyarrow.fs.AwsDefaultS3RetryStrategy(max_attempts=2)
            self._remote: Any = pyarrow.fs.S3FileSystem(
                endpoint_override=endpoint, retry_strategy=quick, **options
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open {address} ({redact(str(error))}); check the bucket's name, and for "
                "a server of your own set AWS_ENDPOINT_URL and AWS_REGION"
            ) from None
        self._prefix = f"{parts.netloc}{urllib.parse.unquote(parts.path)}".rstrip("/")
        configured = None if "endpoint_override=" in parts.query else endpoint
        super().__init__(
            cache_folder(digest([self._prefix, configured, parts.query])[:16]), address
        )
        self._writer = ThreadPoolExecutor(1)

    def locate(self, path: Path) -> str:
        return f"s3://{self._key(path)}"

    def read(self, path: Path) -> bytes | None:
        """One version of an object, but cut short if it grew after pyarrow asked for its size."""
        return self._get(path, lambda remote: bytes(remote.read()))

    def write(self, path: Path, content: bytes, durable: bool = False) -> None:
        def send() -> None:
            with self._remote.open_output_stream(self._key(path), None) as file:
                file.write(content)

        # Ctrl-C inside the stream would publish it empty, and only the main thread gets that.
        if threading.current_thread() is threading.main_thread():
            self._ask(lambda: self._writer.submit(send).result())
        else:
            self._ask(send)

    def children(self, folder: Path) -> list[Path]:
        return [folder / entry.base_name for entry in self._list(folder, recursive=False)]

    def size(self, path: Path) -> int | None:
        entry = self._ask(lambda: self._remote.get_file_info(self._key(path)))
        return int(entry.size) if entry is not None and entry.is_file else None

    def sizes(self, folder: Path) -> dict[str, int]:
        start = len(self._key(folder)) + 1
        return {e.path[start:]: e.size for e in self._list(folder, recursive=True) if e.is_file}

    def remove(self, path: Path) -> None:
        is_file = self.size(path) is not None
        delete = self._remote.delete_file if is_file else self._remote.delete_dir
        self._ask(lambda: delete(self._key(path)))
        self.uncache(path)

    def put(self, source: Path, path: Path) -> None:
        """One that is interrupted leaves a short object, so readers must check sizes."""

        def send() -> None:
            file.seek(0)
            with self._remote.open_output_stream(self._key(path), None) as remote:
                shutil.copyfileobj(file, remote, _CHUNK_BYTES)

        with source.open("rb") as file:
            self._ask(send)

    def publish(self, path: Path) -> None:
        self.put(path, path)

    def update(self, path: Path) -> None:
        if path.is_file():
            self.write(path, path.read_bytes())

    def fetch(self, path: Path, sha256: str) -> bool:
        def download(remote: Any) -> None:
            with whole_file(path) as partial, partial.open("wb") as file:
                shutil.copyfileobj(remote, file, _CHUNK_BYTES)

        self._key(path)  # refuses a path outside the cache
        if not super().fetch(path, sha256):
            self._get(path, download)
        return super().fetch(path, sha256)

    def uncache(self, path: Path) -> None:
        super().remove(path)

    def _key(self, path: Path) -> str:
        # Records name files, and must not make this machine write outside its cache.
        if ".." in path.parts or not path.is_relative_to(self.home):
            raise InputError(f"{self.address} names a file outside itself; do not use this store")
        return "/".join([self._prefix, *path.relative_to(self.home).parts])

    def _get(self, path: Path, take: Callable[[Any], T]) -> T | None:
        """Not as a stream, whose `read` makes several requests and can splice two versions."""

        def get() -> T:
            # Only on opening does pyarrow tell a removed object from a fault, so open it anew.
            with (
                self._remote.open_input_file(self._key(path)) as file,
                contextlib.suppress(OSError),
            ):
                return take(file)
            with self._remote.open_input_file(self._key(path)) as file:
                return take(file)

        return self._ask(get)

    def _list(self, folder: Path, recursive: bool) -> list[Any]:
        selector = pyarrow.fs.FileSelector(self._key(folder), True, recursive)
        return self._ask(lambda: list(self._remote.get_file_info(selector))) or []

    def _ask(self, request: Callable[[], T]) -> T | None:
        """None for a missing object. No other error may pass for one."""
        try:
            return self._retries.call(request)
        except FileNotFoundError:
            return None
        except OSError as error:
            if is_disk_full(error):
                raise
            raise StoreError(
                f"cannot use {self.address} ({redact(str(error))}); check the network, the "
                "bucket's name and this machine's AWS credentials"
            ) from None
