"""docs/interface.md is the public surface. A name leaves it only with a step in CHANGELOG.md."""

import dataclasses
import functools
import importlib
import inspect
import re
import typing
from pathlib import Path

import pytest
import typer
from pydantic import BaseModel

from simtune.cli.main import create_app
from simtune.sweep.schema import SweepFile
from simtune_trainables.analysis.catalogue import ALL_METRICS
from simtune_trainables.attribution.recipe import Attribution
from simtune_trainables.data.settings import GivenPieces, SentencePiece
from simtune_trainables.kd_simt.recipe import KDSiMT
from simtune_trainables.outputs import Outputs
from simtune_trainables.policies.settings import POLICIES
from simtune_trainables.rules.catalogue import RULES

PAGE = (Path(__file__).parents[2] / "docs" / "interface.md").read_text("utf-8")
MODULES = [
    "simtune",
    "simtune.recipe",
    "simtune_trainables.extend",
    "simtune_trainables.streaming",
    "simtune_trainables.tune",
]
HANDED = {
    "Attention": "networks.layers",
    "Decoded": "networks.base",
    "Encoded": "networks.base",
    "Network": "networks.base",
    "Shape": "networks.settings",
}


def listed(heading):
    """The lines of the section's block. An indented line goes on with the one before."""
    block = re.search(f"#+ {heading}\n.*?```\n(.*?)```", PAGE, re.DOTALL)[1]
    return [" ".join(line.split()) for line in re.sub(r"\n +", " ", block).splitlines() if line]


def commands():
    for name, command in sorted(typer.main.get_command(create_app()).commands.items()):
        words = (p.opts[0] if p.opts[0][0] == "-" else p.name.upper() for p in command.params)
        yield " ".join([name, *words])


def _models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def sweep_keys():
    """A line for each kind of section, at the first place where it can stand."""
    seen, lines = set(), []

    def walk(place, model):
        if model in seen or not model.model_fields:
            return
        seen.add(model)
        lines.append(f"{place or 'file'}: {' '.join(model.model_fields)}")
        for name, field in model.model_fields.items():
            named = ".NAME" if typing.get_origin(field.annotation) is dict else ""
            for inner in _models(field.annotation):
                walk(f"{place}.{name}{named}".removeprefix("."), inner)

    walk("", SweepFile)
    for name, recipe in {"kd_simt": KDSiMT, "attribution": Attribution, "outputs": Outputs}.items():
        walk(name, recipe.settings)
    walk("evaluate", KDSiMT.evaluate)
    for kind in (SentencePiece, GivenPieces):
        walk(f"subwords {kind().type}", kind)
    for name, (kind, _) in POLICIES.items():
        walk(f"policy {name}", kind)
    for name, kind in RULES.items():
        walk(f"test_policy {name}", kind)
    return lines


def parameters(thing):
    """As they are written, without annotations, and with `=` for any default."""
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        return ", ".join(n + "=" * (not f.is_required()) for n, f in thing.model_fields.items())
    words = []
    for each in inspect.signature(thing).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if each.name not in ("self", "cls"):
            words.append(each.name + "=" * (each.default is not each.empty))
    return ", ".join(words)


def check_entry(line, find):
    """`Name(parameters): member method(parameters) ...`, of which only the name is required."""
    head, *members = re.findall(r"(\w+)(\([^)]*\))?", line)
    thing = find(head[0])
    if head[1]:
        assert f"({parameters(thing)})" == head[1], line
    for name, written in members:
        if written:
            assert f"({parameters(getattr(thing, name))})" == written, line
        else:
            fields = [*getattr(thing, "model_fields", ()), *getattr(thing, "__annotations__", ())]
            is_set = not dataclasses.is_dataclass(thing) and re.search(
                rf"self\.{name}\b[^=\n]*= ", inspect.getsource(thing)
            )
            assert hasattr(thing, name) or name in fields or is_set, (name, line)
    return head[0]


def test_commands_and_their_options():
    assert listed("Commands") == list(commands())


def test_sweep_keys():
    assert listed("Sweep keys") == sweep_keys()


def test_metric_names():
    assert " ".join(listed("Metrics")).split() == list(ALL_METRICS)


@pytest.mark.parametrize("name", MODULES)
def test_python_names_and_signatures(name):
    module = importlib.import_module(name)
    find = functools.partial(getattr, module)
    assert sorted(check_entry(line, find) for line in listed(f"`{name}`")) == sorted(module.__all__)


def test_what_a_policy_is_handed():
    def find(name):
        return getattr(importlib.import_module(f"simtune_trainables.{HANDED[name]}"), name)

    assert sorted(check_entry(line, find) for line in listed("Handed to your code")) == list(HANDED)
