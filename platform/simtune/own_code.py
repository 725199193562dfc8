"""The user's own modules: which they are, and that the text in a key is the text that runs.

Each is read once and imported from those bytes. Python's own import would trust a `.pyc` whose
source has the same size and time, and would pick up an edit made after the key.
"""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar

from simtune.syntax import fingerprint, may_read_itself

PACKAGES = frozenset({"simtune", "simtune_trainables", "simtune_dashboards"})
_IMPORTERS = ("import_module", "__import__")


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    content: bytes

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def package(self) -> str:
        return self.name if self.path.stem == "__init__" else self.name.rpartition(".")[0]

    @property
    def top(self) -> Path:
        """Its outermost package's folder, or its file if it is in no package."""
        return self.path.parents[self.package.count(".")] if self.package else self.path

    @functools.cached_property
    def syntax(self) -> ast.Module | None:
        with contextlib.suppress(SyntaxError, ValueError):  # importing it will say what is wrong
            return ast.parse(self.content) if self.path.suffix == ".py" else None
        return None

    @functools.cached_property
    def fingerprint(self) -> str:
        """Comments and layout do not change it, if this is valid Python."""
        return fingerprint(self.syntax) if self.syntax else self.sha256

    @functools.cached_property
    def may_read_itself(self) -> bool:
        return self.syntax is not None and may_read_itself(self.syntax)

    @property
    def is_empty(self) -> bool:
        tree = self.syntax
        return tree is not None and len(tree.body) == (ast.get_docstring(tree) is not None)


_folders: list[str] = []
_on_path: list[str] = []
_modules: dict[str, Module | None] = {}
_closures: dict[str, dict[str, Module]] = {}


def import_folders() -> list[str]:
    return list(_folders)


def start_afresh(folders: Sequence[str]) -> None:
    """Read all modules anew, and look for them in `folders`, behind the installed packages.

    These go before the folders of an earlier sweep in this process, whose modules may have the
    same names.
    """
    installed = [folder for folder in sys.path if folder not in _on_path]
    _folders[:] = folders
    _on_path[:] = [f for f in dict.fromkeys([*folders, *_on_path]) if f not in installed]
    sys.path[:] = installed + _on_path
    importlib.invalidate_caches()
    _modules.clear()
    _closures.clear()
    loaded = [module for module in map(_loaded_from, sorted(_Loader.names)) if module]
    if any(read_module(module.name) != module for module in loaded):
        _forget(loaded)  # all, since one that is unchanged may hold parts of one that is not


def read_module(name: str) -> Module | None:
    """As it was when it was first read. Nothing is imported."""
    if name not in _modules:
        if name == "__main__":
            return _main()
        spec = _find(name)
        path = Path(spec.origin) if spec and spec.origin and spec.has_location else None
        _modules[name] = Module(name, path, path.read_bytes()) if path and path.is_file() else None
    return _modules[name]


def modules_of(name: str) -> dict[str, Module]:
    """A module and all of the user's that it imports, at any depth and in any function."""
    if name not in _closures:
        found: dict[str, Module] = {}
        pending, seen = [name], {"", "__main__"} - {name}
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                if _is_own(each.partition(".")[0], name):
                    pending.append(each.rpartition(".")[0])
                    if module := read_module(each):
                        found[each] = module
                        pending += _imports(module)
        _closures[name] = dict(sorted(found.items()))
    return _closures[name]


def libraries_of(modules: Sequence[Module]) -> set[str]:
    """The packages that they import, other than their own, Python's and simtune's."""
    tops = {name.partition(".")[0] for module in modules for name in _imports(module)}
    own = {module.name.partition(".")[0] for module in modules}
    return tops - own - PACKAGES - sys.stdlib_module_names


def import_module(name: str) -> ModuleType:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    modules, before = modules_of(name).values(), set(sys.path)
    sources = (m for m in modules if m.path.suffix == ".py" and m.name != "__main__")
    if any(m.name in sys.modules and _loaded_from(m.name) != m for m in sources):
        _forget(list(modules))
    imported = importlib.import_module(name)
    if modules and set(sys.path) - before:
        # It has added a folder to import from, so more of its imports can now be found.
        for missing in [each for each, module in _modules.items() if module is None]:
            del _modules[missing]
        _closures.clear()
        return import_module(name)
    return imported


class _Loader(importlib.machinery.SourceFileLoader):
    names: ClassVar[set[str]] = set()
    """Of all that have been loaded in this way."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.name, str(module.path))
        self.names.add(module.name)
        self.module = module

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.module.content, self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if (module := _modules.get(name)) and module.path.suffix == ".py":
            return importlib.util.spec_from_file_location(name, module.path, loader=_Loader(module))
        return None


def _loaded_from(name: str) -> Module | None:
    loader = getattr(sys.modules.get(name), "__dict__", {}).get("__loader__")
    return loader.module if isinstance(loader, _Loader) else None


def _forget(modules: Sequence[Module]) -> None:
    tops = {module.name.partition(".")[0] for module in modules} - {"__main__"}
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]


@functools.cache
def _main() -> Module | None:
    """A script cannot be imported again, so its first reading stands."""
    file = getattr(sys.modules["__main__"], "__file__", None)
    return Module("__main__", Path(file), Path(file).read_bytes()) if file else None


def _find(name: str) -> importlib.machinery.ModuleSpec | None:
    """`importlib.util.find_spec` would import its parents, and trust what is already imported."""
    parent, _, last = name.rpartition(".")
    if not parent:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not _Finder)
        return next(filter(None, specs), None)
    folders = (spec := _find(parent)) and spec.submodule_search_locations
    return importlib.machinery.PathFinder.find_spec(last, list(folders)) if folders else None


def _is_own(top: str, importer: str) -> bool:
    """All but Python, simtune and installed libraries. A plug-in's own package is no library."""
    if top == "__main__":
        return True
    if top in PACKAGES or top in sys.stdlib_module_names or not (spec := _find(top)):
        return False
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin else [])
    homes = [Path(place).parent for place in places]
    if any(str(home) in _folders for home in homes):
        return True
    if top.lower() in _requirements():
        return False
    return top == importer.partition(".")[0] or not all(map(_holds_libraries, homes))


@functools.cache
def _requirements() -> frozenset[str]:
    """These are libraries even where they are installed from a clone."""
    lines = importlib.metadata.requires("simtune") or ()
    return frozenset(re.split(r"\W", line)[0].lower() for line in lines)


@functools.cache
def _holds_libraries(folder: Path) -> bool:
    return folder.name.endswith("-packages") or any(folder.glob("*.dist-info"))


def _imports(module: Module) -> Iterator[str]:
    """Names that may be modules. One that computes a name may import any module beside it."""
    for node in ast.walk(module.syntax) if module.syntax else ():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                written = "." * node.level + (node.module or "")
                yield (base := importlib.util.resolve_name(written, module.package))
                for alias in node.names:
                    yield from _within(base) if alias.name == "*" else [f"{base}.{alias.name}"]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORTERS):
            match node.args:
                case [ast.Constant(str(name)), *_] if not name.startswith("."):
                    yield name
                case _ if module.package:
                    yield from _within(module.name.partition(".")[0], deep=True)
                case _:
                    for found in pkgutil.iter_modules([str(module.path.parent)]):
                        yield from (found.name, *_within(found.name, deep=True))


def _within(package: str, deep: bool = False) -> Iterator[str]:
    folders = (spec := _find(package)) and spec.submodule_search_locations
    for found in pkgutil.iter_modules(list(folders or ()), f"{package}."):
        yield found.name
        yield from _within(found.name, deep) if deep and found.ispkg else ()
