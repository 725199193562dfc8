"""A LoRA adapter on a network of any kind, through peft and in peft's own files."""

import json
import re
from pathlib import Path
from typing import Any

import peft
from torch import Tensor, nn

from simtune_trainables.formats import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_tensors, write_tensors
from simtune_trainables.models.adapter import Adapter
from simtune_trainables.networks.base import Network


class _Linear(peft.tuners.lora.Linear):  # type: ignore[misc]
    """peft's own scales and adds at the layer's full width, in two more passes over memory."""

    def forward(self, states: Tensor) -> Tensor:
        [name], rows = self.active_adapters, states.flatten(end_dim=-2)
        result: Tensor = self.base_layer(rows)
        thin = self.lora_A[name](self.lora_dropout[name](rows)) * self.scaling[name]
        result.addmm_(thin, self.lora_B[name].weight.T.to(result.dtype))
        return result.view(*states.shape[:-1], result.shape[1])


class Lora:
    """It is put into the network itself, whose other weights it freezes."""

    def __init__(self, network: Network, config: Any) -> None:
        self._frozen = [weights for weights in network.parameters() if weights.requires_grad]
        config._register_custom_module({nn.Linear: _Linear})
        self._config, self._wrapped = config, peft.get_peft_model(network.core, config)
        self._wrapped.train(network.training)

    @staticmethod
    def add(network: Network, settings: Adapter) -> "Lora":
        """On every linear layer but the output. It starts at 0, so it changes nothing yet."""
        tables = set(network.embedding_tables())
        linear = (m for m in network.core.named_modules() if isinstance(m[1], nn.Linear))
        names = sorted({name.rpartition(".")[2] for name, m in linear if m.weight not in tables})
        config = peft.LoraConfig(
            r=settings.rank,
            lora_alpha=settings.rank * settings.scale,
            lora_dropout=settings.dropout,
            # As a list it would become a set, whose order in the saved file is left to chance.
            target_modules=rf".*\.({'|'.join(map(re.escape, names))})",
        )
        return Lora(network, config)

    @staticmethod
    def open(network: Network, folder: Path) -> "Lora":
        lora = Lora(network, peft.LoraConfig(**json.loads((folder / ADAPTER_CONFIG).read_bytes())))
        weights = read_tensors(folder / ADAPTER_WEIGHTS)
        if weights.keys() != lora._weights().keys():
            raise ValueError("its adapter is for other layers than its base has")
        peft.set_peft_model_state_dict(lora._wrapped, weights)
        return lora

    def merge(self) -> None:
        """The network then runs as fast as without an adapter, and can be trained as a whole."""
        self._wrapped.merge_and_unload()
        for weights in self._frozen:
            weights.requires_grad_(True)

    def save(self, folder: Path) -> None:
        """Without the base's name, which here is a path that differs from machine to machine."""
        kept = ("r", "lora_alpha", "lora_dropout", "target_modules")
        config = {"peft_type": "LORA"} | {name: getattr(self._config, name) for name in kept}
        (folder / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2))
        write_tensors(folder / ADAPTER_WEIGHTS, self._weights())

    def _weights(self) -> dict[str, Any]:
        # Left to decide on the embeddings itself, peft would ask the hub.
        return dict(peft.get_peft_model_state_dict(self._wrapped, save_embedding_layers=False))
