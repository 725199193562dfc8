"""The files of a training's checkpoint."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from torch import Tensor, nn

from simtune_trainables.formats import (
    WEIGHTS_FILE,
    read_record,
    read_tensors,
    reading_model,
    require,
    write_record,
    write_tensors,
)
from simtune_trainables.networks.base import Network

_POSITION, _MOMENTS, _BEST = "position.json", "optimiser.safetensors", "best.safetensors"


@dataclass
class Position:
    """With the tensors, all that a resumed training needs: `schedule.py` derives the rest."""

    seed: int
    update: int = 0
    epoch: int = 0
    batch: int = 0
    best_bleu: float = -1.0
    best_update: int = 0
    stale: int = 0

    @staticmethod
    def open(folder: Path) -> "Position":
        with reading_model(folder):
            record = read_record(folder / _POSITION)
            require(record, (field.name for field in fields(Position)))
            return Position(**record)


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    weights: dict[str, Tensor]
    """Those of the whole objective that a training changes, with any joint teacher's."""
    moments: dict[int, dict[str, Tensor]]
    """The optimiser's, by the number of each parameter."""
    best: dict[str, Tensor]
    """With early stopping, the student's weights at `best_update`."""

    def save(self, folder: Path) -> None:
        # The joint teacher's embeddings share memory with the student's, which safetensors refuses.
        for file, tensors in ((WEIGHTS_FILE, self.weights), (_BEST, self.best)):
            if tensors:
                write_tensors(
                    folder / file, {k: v.to("cpu", copy=True) for k, v in tensors.items()}
                )
        moments = {
            f"{index}.{name}": value
            for index, state in self.moments.items()
            for name, value in state.items()
        }
        write_tensors(folder / _MOMENTS, moments)
        write_record(folder / _POSITION, asdict(self.position))

    @staticmethod
    def open(folder: Path, early_stopping: bool) -> "Checkpoint":
        moments: dict[int, dict[str, Tensor]] = collections.defaultdict(dict)
        for key, value in read_tensors(folder / _MOMENTS).items():
            index, name = key.split(".")
            moments[int(index)][name] = value
        best = read_tensors(folder / _BEST) if early_stopping else {}
        return Checkpoint(
            Position.open(folder),
            read_tensors(folder / WEIGHTS_FILE),
            dict(moments),
            {name: value.clone() for name, value in best.items()},
        )


def changing(module: nn.Module) -> dict[str, Tensor]:
    """Its weights that are trained, each once, and a plug-in's buffers. A network's are fixed."""
    networks = (each for each in module.modules() if isinstance(each, Network))
    fixed = {id(buffer) for network in networks for buffer in network.buffers()}
    found = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if id(tensor) not in fixed and (
            tensor.requires_grad or not isinstance(tensor, nn.Parameter)
        ):
            fixed.add(id(tensor))
            found[name] = tensor.detach()
    return found


def load_changing(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    for name, tensor in changing(module).items():
        tensor.copy_(weights[name])


def student_weights(folder: Path) -> dict[str, Tensor]:
    weights = read_tensors(folder / WEIGHTS_FILE).items()
    return {k.removeprefix("student."): v for k, v in weights if k.startswith("student.")}


def before_kept(latest_first: Sequence[Path]) -> list[Path]:
    """Of a finished training's checkpoints, those before the one whose weights it kept."""
    if not latest_first:
        return []
    last = Position.open(latest_first[0])
    kept = last.best_update if (latest_first[0] / _BEST).exists() else last.update
    return [folder for folder in latest_first if Position.open(folder).update < kept]
