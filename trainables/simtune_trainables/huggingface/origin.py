"""A stage that loads a Hugging Face model: by its name on the hub, or from a folder's files."""

import contextlib
import importlib.metadata
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import ValidationInfo

from simtune._shared import Context
from simtune.recipe import InputError, Stage, Workspace
from simtune_trainables.formats import USAGE_FILE
from simtune_trainables.stages import StageSpec, optional

_UNUSED_FILES = (".h5", ".msgpack", ".onnx", ".ot", ".md", ".py", ".pt", ".pth")


def folder_or_name(given: str, info: ValidationInfo) -> str:
    """A folder beside the sweep file as an absolute path. Anything else is a name."""
    context = Context.of(info)
    path = context.path(given)
    if path.is_dir():
        return str(path.resolve())
    if context.read_files and (given.startswith((".", "/", "~")) or given.count("/") > 1):
        raise ValueError(f"there is no folder {path}; paths are relative to the sweep file")
    return given


def gather(files: Mapping[str, Path], folder: Path) -> None:
    """Put a folder together again from the inputs that it was taken apart into."""
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


def encoder_parts(folder: Path, name: str | None = None) -> list[str]:
    """The folders of a sentence-transformers model's parts, in order. Its own is the empty name.

    Given any other model, that library would make up a way to pool its states.
    """
    try:
        parts = [str(part["path"]) for part in json.loads((folder / "modules.json").read_bytes())]
    except (OSError, ValueError, TypeError, KeyError):
        parts = []
    if not parts or any(Path(part).is_absolute() or ".." in Path(part).parts for part in parts):
        raise InputError(
            f"{name or folder} has no modules.json that lists its parts, so it is no sentence "
            "encoder; give a model that sentence-transformers has saved"
        )
    return parts


class FromHub(StageSpec):
    version, inputs = 1, ("*",)
    name: str | None = optional()
    revision: str | None = optional()

    def stage_of(self, origin: str) -> Stage:
        """`origin` is from `folder_or_name`."""
        if not (Path(origin).is_absolute() and Path(origin).is_dir()):
            return self.model_copy(update={"name": origin}).stage()
        folders = (Path(origin, part) for part in ("", *self.subfolders(Path(origin))))
        files = (f for each in folders for f in sorted(each.glob("*")) if f.is_file())
        own = (f for f in files if f.name != USAGE_FILE and f.name[0] != ".")
        used = (f for f in own if f.suffix not in _UNUSED_FILES)
        return self.stage(**{file.relative_to(origin).as_posix(): file for file in used})

    def subfolders(self, folder: Path) -> list[str]:
        """Those that hold more of the model."""
        return []

    def download(self, name: str) -> Path:
        from simtune_trainables.huggingface.hub import download, download_subfolders

        folder = download(name, self.revision)
        if subfolders := self.subfolders(folder):
            download_subfolders(name, folder, subfolders)
        return folder

    @contextlib.contextmanager
    def fetched(self, workspace: Workspace) -> Iterator[tuple[Path, dict[str, str]]]:
        """Its folder, and notes on where that is from."""
        notes = {"transformers": importlib.metadata.version("transformers")}
        if self.name:
            folder = self.download(self.name)
            yield folder, notes | {"revision": f"{self.name} at {folder.name}"}
        else:
            with tempfile.TemporaryDirectory() as scratch:
                gather(workspace.inputs, Path(scratch))
                yield Path(scratch), notes
