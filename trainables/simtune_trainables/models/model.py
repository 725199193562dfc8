"""A trained model of any kind, ready to run, and its way into and out of a folder."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from simtune._shared import code_key, load_object
from simtune.recipe import InputError, Workspace
from simtune.stored import Home
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.device import need_cuda, prepare_device
from simtune_trainables.formats import (
    MODEL_FILE,
    WEIGHTS_FILE,
    read_tensors,
    reading_model,
    write_record,
    write_tensors,
)
from simtune_trainables.models.folder import ON_BASE, Description
from simtune_trainables.models.kinds import KINDS
from simtune_trainables.models.translator import Translator
from simtune_trainables.models.usage import Usage, usage_of
from simtune_trainables.plugins import is_same_code, need_extra
from simtune_trainables.policies.settings import POLICIES, Latency, PolicySettings, checked_latency
from simtune_trainables.rules.base import Rule
from simtune_trainables.rules.catalogue import check_driven, read_rule

if TYPE_CHECKING:
    from simtune_trainables.models.lora import Lora


@dataclass(frozen=True)
class Model:
    translator: Translator
    tokenizer: Tokenizer
    usage: Usage

    @staticmethod
    def of(translator: Translator) -> "Model":
        return Model(translator, translator.network.tokenizer, Usage())

    def save(self, folder: Path) -> None:
        network = self.translator.network
        description = {network.section: network.save(folder)}
        _write(folder, description, self.translator.policy.settings, _unsaved(self.translator))
        self.tokenizer.save(folder)

    def save_changes(self, folder: Path, adapter: "Lora | None") -> None:
        """Only what it has beyond its base: its policy, and any adapter."""
        policy = self.translator.policy
        _write(folder, {ON_BASE: True, "adapter": bool(adapter)}, policy.settings, policy)
        if adapter:
            adapter.save(folder)

    def under(self, policy: PolicySettings) -> "Model":
        """The same network. A policy of the same type keeps the weights that it has learnt."""
        known = self.translator.policy
        translator = Translator(self.translator.network, policy).to(self.translator.device)
        if known.settings.type == policy.type:
            own = translator.policy.state_dict()
            fitting = (
                (name, weights)
                for name, weights in known.state_dict().items()
                if name in own and own[name].shape == weights.shape
            )
            translator.policy.load_state_dict(own | dict(fitting))
        return replace(self, translator=translator.train(self.translator.training))

    def driven_by(self, rule: Rule | None) -> "Model":
        policy, layers = self.translator.policy, self.translator.network.shape.decoder_layers
        if rule is None:
            return self
        try:
            check_driven(rule, policy.settings, layers)
        except ValueError as error:
            raise InputError(f"test policy {rule.type}: {error}") from None
        return replace(self, usage=replace(self.usage, rule=rule))

    def latency(self, asked: float | None) -> Latency:
        """A user's test-time setting, checked, or else the default of the rule or the policy."""
        decider = self.usage.rule or self.translator.policy.settings
        try:
            return decider.default_latency() if asked is None else checked_latency(decider, asked)
        except ValueError as error:
            raise InputError(f"latency {asked:g}: {error}") from None


def _write(
    folder: Path, description: dict[str, Any], policy: PolicySettings, weights: nn.Module
) -> None:
    description = description | {"policy": policy.model_dump(mode="json")}
    source = _policy_source(policy.type)
    write_record(folder / MODEL_FILE, description | ({"policy_source": source} if source else {}))
    if tensors := weights.state_dict():
        write_tensors(folder / WEIGHTS_FILE, tensors)


def _unsaved(translator: Translator) -> nn.Module:
    return translator.policy if translator.network.saves_weights else translator


def _policy_source(name: str) -> str | None:
    """The checksum of a user's own policy."""
    return None if name in POLICIES else code_key(name)


def open_model(folder: Path, device: torch.device, dropout: float | None = None) -> Model:
    """Of a folder that has all that the model needs."""
    return open_described(Description.open(folder), device, dropout)


def _translator(described: Description, dropout: float | None) -> Translator:
    folder, kind, policy = described.folder, KINDS[described.kind], described.policy
    if kind.extra:
        need_extra(kind.extra, InputError)
    with reading_model(folder):
        if described.base:
            network = _translator(described.base, dropout).network
        else:
            network = load_object(kind.network).open(folder, described.section, dropout)
        if described.has_adapter:
            need_extra("huggingface", InputError, "peft")
            from simtune_trainables.models.lora import Lora

            Lora.open(network, folder).merge()
        translator = Translator(network, policy)
        own = translator.policy if described.base else _unsaved(translator)
        if own.state_dict():
            own.load_state_dict(read_tensors(folder / WEIGHTS_FILE))
    return translator


def open_described(
    described: Description, device: torch.device, dropout: float | None = None
) -> Model:
    """With the least caps, its own policy, and any adapter merged into its weights."""
    translator, policy = _translator(described, dropout), described.policy
    if not is_same_code(policy.type, described.record.get("policy_source")):
        warnings.warn(
            f"the source of {policy.type} has changed since this model was trained, so its output "
            "may differ from its results",
            stacklevel=2,
        )
    return Model.of(translator.to(device).eval())


def open_input(workspace: Workspace, name: str = "model", dropout: float | None = None) -> Model:
    """A stage's input, with its input `caps` if it has that."""
    inputs, device = workspace.inputs, prepare_device(workspace.cpus, workspace.gpus)
    model = open_described(Description.of_input(inputs, name), device, dropout)
    return replace(model, usage=Usage.open(inputs["caps"])) if "caps" in inputs else model


def open_named(
    model: str | os.PathLike[str], home: Home, test_policy: Any = None, device: str | None = None
) -> Model:
    """A user's folder or id. Without a `device`, it runs on one CPU thread."""
    place = torch.device(device) if device else prepare_device(cpus=1, gpus=0)
    if place.type == "cuda":
        need_cuda(f"the device is {device}", "use the device cpu")
    usage = usage_of(model, home)
    opened = replace(open_described(Description.of_named(model, home), place), usage=usage)
    return opened.driven_by(usage.rule if test_policy is None else read_rule(test_policy))
