"""Users' own code, named as `module:Class`."""

import importlib
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from simtune.errors import InputError, suggest

_imported_sources: dict[str, bytes] = {}


def add_import_folders(folders: Iterable[str]) -> None:
    """Make modules importable from `folders`, behind the installed packages."""
    sys.path.extend(folder for folder in folders if folder not in sys.path)
    importlib.invalidate_caches()


def load_object(name: str) -> Any:
    """Import what `module:attribute` names."""
    module_name, _, attribute = name.partition(":")
    if not module_name or not attribute or module_name.startswith("."):
        raise InputError(f"{name} names no code; write it as module:Class")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(
            f"cannot import {module_name} ({type(error).__name__}: {error}); it must run without "
            "errors and be installed, beside the sweep file, or listed in runtime_env.py_modules"
        ) from error
    if not hasattr(module, attribute):
        classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise InputError(f"{module_name} has no {attribute}; {suggest(attribute, classes)}")
    return getattr(module, attribute)


def plugin_source(name: str) -> Path:
    """The file that defines a plug-in. As an input of a stage, it makes an edit retrain."""
    path = Path(inspect.getfile(load_object(name)))
    source = path.read_bytes()
    # Otherwise the old code would run, and its result be stored under the new file's key.
    if _imported_sources.setdefault(str(path), source) != source:
        raise InputError(f"{path} was edited after this process imported it; start the run again")
    return path
