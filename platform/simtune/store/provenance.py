"""Which code and which machine made a result."""

import functools
import importlib.metadata
import importlib.util
import platform
import socket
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
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in installed},
    }
