"""The passes of a teacher that is not trained. Trainings on the same batches share them."""

import hashlib
import platform
from importlib.metadata import distributions
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from simtune.recipe import Workspace
from simtune_trainables.data.batches import Batch
from simtune_trainables.kd_simt.cache import Cache
from simtune_trainables.kd_simt.teacher import FrozenPass, offline_pass
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.base import Network
from simtune_trainables.policies.base import Pass

_PARTS = ("encoder_layers", "decoder_layers", "cross_attention")
_LIBRARIES = ("simtune", "torch", "transformers", "peft")


def frozen_passes(workspace: Workspace, teacher: str, compiled: bool) -> FrozenPass:
    """Of the input with that name.

    A GPU computes states faster than a disk delivers them. Compiled kernels can depend on the
    shapes that a process met first.
    """
    if workspace.cache and teacher in workspace.inputs and not (workspace.gpus or compiled):
        return SharedPasses(workspace.cache, workspace.inputs[teacher])
    return offline_pass


class SharedPasses:
    """A pass that is read has the very bits of one that is computed.

    An entry holds states alone. Log-probabilities would be larger, and follow from one product.
    """

    def __init__(self, cache: Path, teacher: Path) -> None:
        """`teacher` is a stage's output folder, whose files never change."""
        self._cache = Cache(cache)
        # Kernels differ in their last digits between machines, libraries and thread counts.
        versions = [each.version for name in _LIBRARIES for each in distributions(name=name)]
        machine = platform.node(), torch.__config__.show(), torch.get_num_threads()
        self._about = str(teacher), versions, machine

    def __call__(self, teacher: Translator, batch: Batch, attention: bool) -> Pass:
        key = self._key(batch, attention)
        if content := self._cache.read(key):
            return _unpacked(safetensors.torch.load(content), teacher.network)
        before, taught = torch.get_rng_state(), offline_pass(teacher, batch, attention)
        # To skip a random draw would shift those that follow.
        if not self._cache.full and torch.equal(before, torch.get_rng_state()):
            tensors = _packed(taught)
            # A file keeps no strides, and these choose among kernels.
            if all(each.is_contiguous() for each in tensors.values()):
                self._cache.write(key, safetensors.torch.save(tensors))
        return taught

    def _key(self, batch: Batch, attention: bool) -> str:
        asked = attention, torch.is_autocast_enabled("cpu"), batch.source.shape
        key = hashlib.sha256(repr((self._about, asked)).encode())
        for pieces in (batch.source, batch.target):
            key.update(pieces.numpy().tobytes())
        return key.hexdigest()


def _packed(taught: Pass) -> dict[str, Tensor]:
    layers = {f"{p}.{n}": each for p in _PARTS for n, each in enumerate(getattr(taught, p))}
    # Copies, since safetensors refuses two names for one memory.
    return {name: each.clone() for name, each in (layers | {"states": taught._states}).items()}


def _unpacked(tensors: dict[str, Tensor], network: Network) -> Pass:
    # Copies are aligned in memory as torch's own tensors are, which some kernels' digits follow.
    own = {name: each.clone() for name, each in tensors.items()}
    encoder, decoder, attention = (
        [own[name] for n in range(len(own)) if (name := f"{part}.{n}") in own] for part in _PARTS
    )
    output = own["states"], network.log_probs, network.tokenizer.size(1)
    return Pass(encoder, decoder, attention, *output)
