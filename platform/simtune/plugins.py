"""Users' own code, named as `module:Class`."""

import hashlib
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simtune.errors import InputError, suggest

_imported_sources: dict[str, bytes] = {}
_source_files: dict[str, Path] = {}
_added_folders: list[str] = []


def add_import_folders(folders: Sequence[str]) -> None:
    """Make modules importable from `folders`, behind the installed packages.

    They go before the folders of an earlier sweep in this process, whose modules may have the same
    names. Otherwise a worker would run one file, and the result be keyed by the other.
    """
    earlier = [folder for folder in _added_folders if folder not in folders]
    for found in pkgutil.iter_modules(folders) if earlier else ():
        file = getattr(sys.modules.get(found.name), "__file__", None)
        if file and str(Path(file).parents[Path(file).stem == "__init__"]) in earlier:
            for name in [name for name in sys.modules if name.partition(".")[0] == found.name]:
                del sys.modules[name]
    installed = [folder for folder in sys.path if folder not in _added_folders]
    _added_folders[:] = [f for f in dict.fromkeys([*folders, *earlier]) if f not in installed]
    sys.path[:] = installed + _added_folders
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


def source_file(name: str) -> Path:
    return Path(inspect.getfile(load_object(name)))


def plugin_names(path: Path) -> list[str]:
    """The plug-ins for which `plugin_source` last gave this file."""
    return [name for name, found in _source_files.items() if found == path]


def modules_in(folder: Path) -> list[Path]:
    """The modules and packages that have been imported from a folder."""
    found = set()
    for name, module in list(sys.modules.items()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            # A virtual environment in the folder has its modules under other names.
            top = folder / name.partition(".")[0]
            found |= {p for p in (top, top.with_suffix(".py")) if Path(file).is_relative_to(p)}
    return sorted(found)


def plugin_source(name: str) -> Path:
    """The file that defines a plug-in. As an input of a stage, it makes an edit retrain."""
    path = _source_files[name] = source_file(name)
    source = path.read_bytes()
    # Otherwise the old code would run, and its result be stored under the new file's key.
    if _imported_sources.setdefault(str(path), source) != source:
        raise InputError(f"{path} was edited after this process imported it; start the run again")
    return path


def code_key(name: str) -> str:
    """A checksum of the code that `module:Class` stands for."""
    return hashlib.sha256(plugin_source(name).read_bytes()).hexdigest()
