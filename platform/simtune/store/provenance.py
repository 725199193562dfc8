"""Which code and which machine made a result."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import platform
import re
import socket
from collections.abc import Collection
from pathlib import Path

from simtune.store.files import checksum, digest

_LIBRARIES = ("numpy", "optuna", "ray", "sacrebleu", "sentencepiece", "torch", "transformers")


@functools.cache
def code_version() -> str:
    """The release and a hash of the source, which tells commits and local edits apart."""
    sources = {}
    for package in ("simtune", "simtune_trainables"):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for path in root.rglob("*.py"):
            sources[path.relative_to(root.parent).as_posix()] = checksum(path)
    return f"{importlib.metadata.version('simtune')}+{digest(sources)[:10]}"


@functools.cache
def environment() -> dict[str, str]:
    installed = filter(importlib.util.find_spec, _LIBRARIES)
    return {
        "code": code_version(),
        "node": socket.gethostname(),
        "platform": platform.platform(),
        "processor": _processor(),
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in installed},
    }


def library_versions(packages: Collection[str]) -> dict[str, str]:
    """Of those that `environment` lacks, by the names that pip knows them by."""
    # It is slow to look these names up, and pydantic only describes settings.
    further = set(packages) - {*_LIBRARIES, "pydantic"}
    names = {name for package in further for name in _distributions().get(package, ())}
    return {name: importlib.metadata.version(name) for name in sorted(names)}


_distributions = functools.cache(importlib.metadata.packages_distributions)


def _processor() -> str:
    """Two kinds of CPU can round differently. `platform` gives only the architecture on Linux."""
    with contextlib.suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8")):
            return named[1]
    return platform.machine()
