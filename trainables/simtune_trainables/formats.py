"""The one way into and out of the files of a model, a probe or a checkpoint.

Files of an earlier format are upgraded as they are read, so all other code knows the current one
alone. They are never rewritten: a model's files enter the keys of all that is built from it. For
the same reason, the first format is written as ever: without its number.

To add or rename a setting, or to rename, add or reorder a network's attributes, append an `Upgrade`
to `UPGRADES`. The optimiser's moments are numbered in the order of the attributes.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from simtune.recipe import InputError

if TYPE_CHECKING:
    from torch import Tensor

MODEL_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
USAGE_FILE = "usage.json"
"""How an export is to be run. It affects no training, so it stays out of every key."""
Content = dict[str, Any]
_TENSORS_FORMAT = "simtune_format"  # in safetensors, `format` names the framework
_UNWRAPPED = re.compile(r"^(student\.)?(?=model\.)")
"""In format 1, the checkpoint of a Hugging Face model may lack `network.` at this place."""


@dataclass(frozen=True)
class Upgrade:
    """From one format to the next. Each function gets a file's name and its content."""

    record: Callable[[str, Content], Content] = lambda name, record: record
    tensors: Callable[[str, Content], Content] = lambda name, tensors: tensors


UPGRADES: list[Upgrade] = []
"""The first takes format 1 to format 2."""


def current_format() -> int:
    return len(UPGRADES) + 1


@contextlib.contextmanager
def reading_model(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, SafetensorError) as error:
        said = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise InputError(
            f"{folder} is not a whole model ({said}); copy or export it again"
        ) from None


def require(record: Mapping[str, Any], keys: Iterable[str]) -> None:
    """A default must never stand in for a key, since it may have changed since the training."""
    if missing := [key for key in keys if key not in record]:
        raise ValueError(f"it does not give {', '.join(missing)}")


def read_record(file: Path) -> Content:
    with reading_model(file.parent):
        record: Content = {**json.loads(file.read_bytes())}
        for upgrade in _upgrades(file, record.pop("format", 1)):
            record = upgrade.record(file.name, record)
    return record


def read_tensors(file: Path) -> "dict[str, Tensor]":
    with reading_model(file.parent), safe_open(file, "pt") as opened:
        upgrades = _upgrades(file, int((opened.metadata() or {}).get(_TENSORS_FORMAT, 1)))
        names = opened.keys()
        tensors = {_UNWRAPPED.sub(r"\1network.", n): opened.get_tensor(n) for n in names}
        for upgrade in upgrades:
            tensors = upgrade.tensors(file.name, tensors)
    return tensors


def write_record(file: Path, record: Mapping[str, Any], indent: int | None = None) -> None:
    stamp = {"format": current_format()} if UPGRADES else {}
    file.write_text(json.dumps({**record, **stamp}, indent=indent))


def write_tensors(file: Path, tensors: "dict[str, Tensor]") -> None:
    from safetensors.torch import save_file

    save_file(tensors, file, {_TENSORS_FORMAT: str(current_format())} if UPGRADES else None)


def _upgrades(file: Path, found: int) -> list[Upgrade]:
    if found > current_format():
        raise InputError(
            f"{file.parent} has model format {found}, and this simtune reads up to "
            f"{current_format()}; upgrade simtune"
        )
    if found < 1:
        raise ValueError(f"there is no format {found}")
    return UPGRADES[found - 1 :]
