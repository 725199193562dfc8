"""Check a tree against a settings class, and say where each fault was written."""

from dataclasses import replace
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from simtune.errors import InputError
from simtune.settings import Context, SettingError, Settings, UnknownSetting
from simtune.sweep.tree import Node

S = TypeVar("S", bound=Settings)

_REMEDIES = {
    "missing": "missing; add it",
    "model_type": "expected a mapping; write it as {key: value}",
    "dict_type": "expected a mapping; write it as {key: value}",
    "tuple_type": "expected a list; write it as [a, b]",
    "too_short": "empty; give at least one value",
    "float_parsing": "not a number; write one such as 0.5 or 1e-4, with a point and no unit",
    "int_parsing": "not a whole number; write one such as 2000, without separators",
    "string_type": "expected text; give a value, in quotes if it looks like a number",
}


class UnknownKey(InputError):
    """The only fault of these settings is a key that they do not have."""


def validate(kind: type[S], node: Node, context: Context) -> S:
    texts = [(text.value, text.place.folder or context.folder) for text in node.texts()]
    try:
        return kind.model_validate(node.plain(), context=replace(context, texts=texts))
    except ValidationError as error:
        faults = error.errors()
    # A list whose only item is wrong is also reported as too short.
    faults = [f for f in faults if f["type"] != "too_short" or len(faults) == 1]
    unknown = all(isinstance(f.get("ctx", {}).get("error"), UnknownSetting) for f in faults)
    messages = dict.fromkeys(_explain(fault, node) for fault in faults)
    raise (UnknownKey if unknown else InputError)("\n".join(messages))


def _explain(fault: ErrorDetails, root: Node) -> str:
    cause = fault.get("ctx", {}).get("error")
    node, rest = root.nearest(fault["loc"])
    if isinstance(cause, SettingError):
        whole = node.is_mapping and cause.key in node.value
        node, rest = root.nearest(
            [*fault["loc"], *([cause.key] if whole else cause.key.split("."))]
        )
    expected = fault["msg"].replace("Input should", "it must")
    problem = str(cause or _REMEDIES.get(fault["type"], f"{expected}; change the value"))
    if rest and node.is_mapping:
        return f"{node.place.origin}: {node.place.below(*rest).key}: {problem}"
    return node.message(problem)
