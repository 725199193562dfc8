"""Users' own code, named as `module:Class`."""

import hashlib
import inspect
import operator
import socket
from collections.abc import Mapping, Sequence
from typing import Any

from simtune import own_code
from simtune.errors import InputError, place_in, suggest


def load_object(name: str) -> Any:
    """Import what `module:attribute` names."""
    module_name, _, attribute = name.partition(":")
    if not module_name or not attribute or module_name.startswith("."):
        raise InputError(f"{name} names no code; write it as module:Class")
    try:
        module = own_code.import_module(module_name)
    except Exception as error:
        place = place_in(own_code.modules_of(module_name), error)
        said = f"{type(error).__name__}: {error}" + (f", at {place}" if place else "")
        raise InputError(
            f"cannot import {module_name} ({said}); it must run without "
            "errors and be installed, beside the sweep file, or listed in runtime_env.py_modules"
        ) from error
    try:
        return operator.attrgetter(attribute)(module)
    except AttributeError:
        classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise InputError(
            f"{module_name} has no {attribute}; {suggest(attribute, classes)}"
        ) from None


def code_modules(name: str) -> list[own_code.Module]:
    """The user's modules that `module:attribute` stands for. None, if it is simtune's."""
    return list(own_code.modules_of(name.partition(":")[0]).values())


def code_key(name: str) -> str:
    """Stands for its module and for those of the user's that this imports.

    Comments and layout count only if one of them may read its own text.
    """
    if any(module.may_read_itself for module in code_modules(name)):
        return text_key(name)
    return _joined({m.name: m.fingerprint for m in code_modules(name) if not m.is_empty})


def text_key(name: str) -> str:
    """The checksum of its file or, if that imports others of the user's, of them all."""
    return _joined({m.name: m.sha256 for m in code_modules(name) if not m.is_empty})


def _joined(hashes: Mapping[str, str]) -> str:
    if len(hashes) == 1:
        return next(iter(hashes.values()))
    return hashlib.sha256("".join(f"{n} {h}\n" for n, h in hashes.items()).encode()).hexdigest()


def use_code(folders: Sequence[str], checksums: Mapping[str, str]) -> None:
    """Have this process import the very modules, by name, that went into a key."""
    if list(folders) != own_code.import_folders() or _differing(checksums):
        own_code.start_afresh(folders)
    check_code(checksums)


def check_code(checksums: Mapping[str, str]) -> None:
    if module := _differing(checksums):
        raise InputError(
            f"{module.path} changed while the sweep was running, or {socket.gethostname()} has "
            "another version installed; run the sweep again, with the same on every node"
        )


def _differing(checksums: Mapping[str, str]) -> own_code.Module | None:
    modules = filter(None, map(own_code.read_module, checksums))
    return next((module for module in modules if module.sha256 != checksums[module.name]), None)
