"""A stage that loads a Hugging Face model: by its name on the hub, or from a folder's files."""

import contextlib
import importlib.metadata
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import ValidationInfo

from simtune._shared import Context
from simtune.recipe import Stage, Workspace
from simtune_trainables.formats import USAGE_FILE
from simtune_trainables.stages import StageSpec, optional

_UNUSED_FILES = (".h5", ".msgpack", ".onnx", ".ot", ".md", ".py", ".pt", ".pth")


def folder_or_name(given: str, info: ValidationInfo) -> str:
    """A folder beside the sweep file as an absolute path. Anything else is a name."""
    context = Context.of(info)
    path = context.folder / os.path.expanduser(given)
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


class FromHub(StageSpec):
    version, inputs = 1, ("*",)
    name: str | None = optional()
    revision: str | None = optional()

    def stage_of(self, origin: str) -> Stage:
        """`origin` is from `folder_or_name`."""
        if not (Path(origin).is_absolute() and Path(origin).is_dir()):
            return self.model_copy(update={"name": origin}).stage()
        files = (f for f in sorted(Path(origin).iterdir()) if f.is_file() and f.name != USAGE_FILE)
        used = (f for f in files if f.suffix not in _UNUSED_FILES and f.name[0] != ".")
        return self.stage(**{file.name: file for file in used})

    @contextlib.contextmanager
    def fetched(self, workspace: Workspace) -> Iterator[tuple[Path, dict[str, str]]]:
        """Its folder, and notes on where that is from."""
        from simtune_trainables.huggingface.hub import download

        notes = {"transformers": importlib.metadata.version("transformers")}
        if self.name:
            folder = download(self.name, self.revision)
            yield folder, notes | {"revision": f"{self.name} at {folder.name}"}
        else:
            with tempfile.TemporaryDirectory() as scratch:
                gather(workspace.inputs, Path(scratch))
                yield Path(scratch), notes
