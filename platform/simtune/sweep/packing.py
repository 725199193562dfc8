"""A sweep packed for a driver on another machine, and laid out again there.

It holds the sweep's text and the user's modules. Data goes through the store, which is
never a source of code.
"""

import base64
import io
import os
import time
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import model_validator

from simtune.errors import InputError
from simtune.settings import located
from simtune.store.files import Record, checksum
from simtune.store.keys import File
from simtune.store.project import Commit
from simtune.store.provenance import code_version
from simtune.store.records import Origin
from simtune.store.store import Store
from simtune.sweep.extending import Layer
from simtune.sweep.keeping import git_commit
from simtune.sweep.load import Sweep, UnpackedSweep
from simtune.sweep.origin import check_origin, origin_of

MOST_BYTES = 50 * 2**20  # Ray takes uploads of 100 MiB, and base 64 adds a third
CORPORA = "corpora"


class PackedSweep(Record):
    name: str
    packed: str
    code: str
    layers: list[Layer]
    git: Commit | None
    overrides: list[str]
    home: str | None
    """None leaves it to the cluster. The files are then in `archive`."""
    with_data: bool
    """Otherwise the driver's machine has the data where the packing one would."""
    files: dict[str, File]
    """By their places in the tree that the driver lays out."""
    folders: dict[str, Path]
    """The places of folders that the sweep names, with where they were."""
    absolute: dict[str, str]
    """The places of paths that the sweep does not give relative to itself."""
    modules: list[Path]
    origin: Origin | None
    tables: dict[str, str]
    """The published numbers, which travel even where the data does not."""
    archive: str

    @property
    def file(self) -> Path:
        return self.layers[0].path

    @model_validator(mode="before")
    @classmethod
    def _check_code(cls, given: Any) -> Any:
        """First, since another simtune may pack other fields."""
        if given["code"] != code_version():
            raise InputError(
                f"this sweep was packed by simtune {given['code']}, and the cluster has "
                f"{code_version()}; install the same on both, and submit it again"
            )
        return given


def pack(
    sweep: Sweep, overrides: Sequence[str], store: Store | None, with_data: bool
) -> PackedSweep:
    """`sweep` has been laid out, so that it knows its input files. They are sent to `store`."""
    files, folders, absolute = _named_files(sweep) if with_data else ({}, {}, {})
    modules = list(map(Path, sweep.own_modules()))
    members = {
        f"modules/{number}/{path.relative_to(module.parent).as_posix()}": path
        for number, module in enumerate(modules)
        for path in _module_files(module)
    }
    entries = {place: File(checksum(path), path) for place, path in files.items()}
    if store is None:
        members |= {f"files/{entries[at].key}/{path.name}": path for at, path in files.items()}
    if sum(path.stat().st_size for path in members.values()) > MOST_BYTES:
        largest = max(members.values(), key=lambda path: path.stat().st_size)
        raise InputError(
            f"over {MOST_BYTES // 2**20} MiB would travel with the job, {largest} being the "
            "largest file; keep data out of runtime_env.py_modules, and give a --home that this "
            "machine and the cluster share"
        )
    if store:
        check_origin(sweep, store)
        store.create()
        for file in entries.values():
            store.keep_file(file)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in members.items():
            archive.write(path, name)
    return PackedSweep(
        name=sweep.name,
        packed=time.strftime("%Y-%m-%d %H:%M:%S %Z"),
        code=code_version(),
        layers=sweep.layers,
        git=git_commit(sweep),
        overrides=list(overrides),
        home=store.address if store else None,
        with_data=with_data,
        files=entries,
        folders=folders,
        absolute=absolute,
        modules=modules,
        origin=origin_of(sweep),
        tables=sweep.published.texts,
        archive=base64.b64encode(content.getvalue()).decode(),
    )


def unpack(packed: PackedSweep, store: Store, scratch: Path, overrides: Sequence[str]) -> Sweep:
    zipfile.ZipFile(io.BytesIO(base64.b64decode(packed.archive))).extractall(scratch)
    tree = scratch.resolve() / "tree"
    origins = {str(tree / place): str(origin) for place, origin in packed.folders.items()}
    store.create()
    for place, file in packed.files.items():
        enclosed = scratch / "files" / file.key / file.name
        if enclosed.is_file():
            store.keep_file(File(file.key, enclosed))
        kept = store.kept_file(file.key, file.name)
        (tree / place).parent.mkdir(parents=True, exist_ok=True)
        (tree / place).symlink_to(kept)
        origins[str(kept)] = origins[str(tree / place)] = str(file.origin)
    use_corpora(tree)
    modules = [
        scratch.resolve() / "modules" / str(n) / m.name for n, m in enumerate(packed.modules)
    ]
    laid_out = [replace(layer, folder=tree / _place(layer.folder)) for layer in packed.layers]
    unpacked = UnpackedSweep(
        layers=laid_out if packed.with_data else packed.layers,
        git=packed.git,
        paths={written: str(tree / place) for written, place in packed.absolute.items()},
        modules=list(map(str, modules)),
        origins=origins | dict(zip(map(str, modules), map(str, packed.modules), strict=True)),
        origin=packed.origin,
        tables=packed.tables,
    )
    return Sweep(unpacked, [*packed.overrides, *overrides], home=store.address)


def _place(path: Path) -> str:
    """The tree repeats the folders of the machine that packed it, so relative paths still hold."""
    return Path("root", *Path(os.path.normpath(path)).parts[1:]).as_posix()


def _named_files(sweep: Sweep) -> tuple[dict[str, Path], dict[str, Path], dict[str, str]]:
    """Each file that a setting names, the inputs in each folder that one names, and corpora."""
    inputs = {path: path.resolve() for path in sweep.input_files}
    files, folders, absolute = {}, {}, {}
    sections = ("config", "grid", "variants", "search", "evaluate")
    texts = (text for name in sections for text in sweep.root.section(name).texts())
    for text, start in {(text.value, text.place.folder or sweep.folder) for text in texts}:
        written = start / os.path.expanduser(text)
        place = _place(written)
        # Unlike Path's, these functions take any text that is no path for one that is not there.
        if os.path.isfile(written):  # noqa: PTH113
            files[place] = located(written)
        elif os.path.isdir(written) and text:  # noqa: PTH112
            folder = written.resolve()
            inside = [path for path in inputs if path.is_relative_to(folder)]
            files |= {f"{place}/{path.relative_to(folder).as_posix()}": path for path in inside}
            if not inside:
                continue
            folders[place] = folder
        else:
            continue
        if text.startswith(("/", "~")):
            absolute[text] = place
    used = set(inputs.values())
    files |= {place: path for place, path in corpus_copies().items() if path.resolve() in used}
    return files, folders, absolute


def corpus_copies() -> dict[str, Path]:
    """The files under `SIMTUNE_DATA`, by their places below `CORPORA`."""
    if not (corpora := os.environ.get("SIMTUNE_DATA")):
        return {}
    root = Path(os.path.expanduser(corpora))
    paths = (*root.glob("*/*"), *root.glob("*/*/*"))
    return {f"{CORPORA}/{path.relative_to(root).as_posix()}": located(path) for path in paths}


def use_corpora(tree: Path) -> None:
    """Have named corpora read from the copies that came with a sweep, if any did."""
    if (tree / CORPORA).is_dir():
        os.environ["SIMTUNE_DATA"] = str(tree / CORPORA)


def _module_files(module: Path) -> list[Path]:
    """Hidden files, such as `.env`, stay behind."""
    if module.is_file():
        return [module]
    return [
        path
        for path in sorted(module.rglob("*"))
        if path.is_file()
        and not any(p.startswith((".", "__pycache__")) for p in path.relative_to(module).parts)
    ]
