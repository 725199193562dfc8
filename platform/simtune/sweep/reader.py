"""Find a sweep file, read it as YAML 1.2, and apply `--set`."""

import functools
import importlib.resources
import os
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError

from simtune.errors import InputError, suggest
from simtune.sweep.tree import Node, Place, at_key

OVERRIDE = "--set"
"""The origin of a value from the command line."""
_PLACING_KEY = re.compile(
    r"(name|tracking|published|runtime_env(?!\.py_modules\.)"
    r"|resources\.(parallel|([^.]+\.)?(cpu|memory)))\."
)
_TAG = "tag:yaml.org,2002:"
MOST_BYTES, MOST_VALUES, MOST_LEVELS = 256 * 1024, 100_000, 40


def shipped_sweeps() -> dict[str, Path]:
    folder = Path(str(importlib.resources.files("simtune") / "search_spaces"))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def is_shipped(*paths: Path) -> bool:
    """Whether all are shipped sweeps, of this installation of simtune or of another."""
    folders = {path.parent for path in shipped_sweeps().values()}
    resolved = {folder.resolve() for folder in folders}
    installed = ("simtune", "search_spaces")
    return all(path.parent in resolved or path.parent.parts[-2:] == installed for path in paths)


def find_sweep(name: str | os.PathLike[str]) -> Path:
    path, shipped = Path(os.path.expanduser(name)), shipped_sweeps()
    if path.is_file():
        return path
    if str(name) not in shipped:
        remedy = suggest(name, [*shipped, *map(str, path.parent.glob("*.y*ml"))])
        raise InputError(f"{name} is neither a file nor a shipped sweep; {remedy}")
    return shipped[str(name)]


def read_sweep_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{path}: a sweep file may have {MOST_BYTES // 1024} KiB at most; check that this "
                "is the right file, or split the sweep"
            )
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the file") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def parse_sweep(path: Path, text: str, folder: Path | None = None) -> Node:
    root = _Parser(path, folder).parse(text, "")
    if not root.is_mapping:
        raise InputError(f"{path}:1: a sweep is a mapping; begin with `trainable:` and `config:`")
    return root


def changes_results(override: str) -> bool:
    """Some keys only say where and under which name a sweep runs, or what stands beside it."""
    return not _PLACING_KEY.match(f"{override.partition('=')[0].strip()}.")


def apply_override(root: Node, override: str) -> Node:
    """Apply one `KEY=VALUE`, whether the file writes that key nested, dotted, or not at all."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not all(key.split(".")):
        raise InputError(f"--set {override}: write it as KEY=VALUE, like config.train.updates=500")
    if key == "extends":
        raise InputError(f"--set {override}: this key cannot be set here; write it in the file")
    return _set(root, key, _Parser(None).parse(text, key))


def _set(node: Node, key: str, value: Node) -> Node:
    if not node.is_mapping:
        kept = {"type": node} if isinstance(node.value, str) else {}
        node = Node(kept, node.place)
    children = _without(node, key).value
    above = [name for name in children if key.startswith(f"{name}.")]
    if key in node.value or not above:
        fresh = {key: value} if key in node.value else at_key(key, value).value
        # The order counts: the first variant is the baseline.
        changed = children | fresh
        return Node(
            {name: changed[name] for name in node.value | fresh if name in changed}, node.place
        )
    name = max(above, key=len)
    children[name] = _set(node.value[name], key[len(name) + 1 :], value)
    return Node(children, node.place)


def _without(node: Node, key: str) -> Node:
    """Drop a key and all below it, however their dots are spread over the levels."""
    if not node.is_mapping:
        return node
    children = {
        name: _without(child, key[len(name) + 1 :]) if key.startswith(f"{name}.") else child
        for name, child in node.value.items()
        if not f"{name}.".startswith(f"{key}.")
    }
    return Node(children, node.place)


def _overlay(base: Node, over: dict[str, Node]) -> dict[str, Node]:
    """As `<<` merges: a key of `over` replaces that of `base`, however their dots are spread."""
    joined: dict[str, Node] = functools.reduce(_without, over, base).value | over
    return {name: joined[name] for name in base.value | over if name in joined}


def _remedy(text: str, error: MarkedYAMLError) -> str:
    """Name what a web page or an editor has put in, since it is hard to see."""
    if "'\\t'" in str(error.problem):
        return "indent with spaces"
    if "'`'" in str(error.problem):
        return "remove the Markdown fence, or put the text in quotes"
    if odd := re.search(r"[^\S \t\r\n]", text):
        line = text.count("\n", 0, odd.start()) + 1
        return f"replace the special space {odd[0]!a} on line {line} with a plain one"
    return "check the indentation, brackets and quotes"


class _Parser:
    """Reads the text of a file, or without one the value of a `--set`."""

    def __init__(self, file: Path | None, folder: Path | None = None) -> None:
        self._file, self._folder = file, folder
        self._yaml = YAML(typ="safe", pure=True)
        self._values = 0

    def _origin(self, mark: Any) -> str:
        return f"{self._file}:{mark.line + 1 if mark else 1}" if self._file else OVERRIDE

    def _place(self, mark: Any, key: str) -> Place:
        return Place(self._origin(mark), key, self._folder)

    def parse(self, text: str, key: str) -> Node:
        try:
            root = self._yaml.compose(text)
        except MarkedYAMLError as error:
            mark = error.context_mark
            begun = f" ({error.context} from line {mark.line + 1})" if mark else ""
            raise InputError(
                f"{self._origin(error.problem_mark)}: not valid YAML: {error.problem}{begun}; "
                f"{_remedy(text, error)}"
            ) from None
        except RecursionError:
            raise InputError(
                f"{self._origin(None)}: keys and lists are nested over {MOST_LEVELS} deep; "
                "flatten them"
            ) from None
        except Exception as error:  # a bad escape or directive raises no YAMLError
            problem = str(error).partition("\n")[0]
            raise InputError(
                f"{self._origin(None)}: not valid YAML: {problem}; check for stray characters"
            ) from None
        if root is None:
            return Node(None, self._place(None, key))
        return self._convert(root, self._place(root.start_mark, key))

    def _convert(self, node: Any, place: Place, levels: int = 0) -> Node:
        self._values += 1
        if self._values > MOST_VALUES:
            raise InputError(
                f"{place.origin}: with its aliases written out, the sweep has over "
                f"{MOST_VALUES:,} values; use fewer aliases of aliases"
            )
        if levels + place.key.count(".") > MOST_LEVELS:
            raise InputError(
                f"{place.origin}: an alias holds itself, or keys and lists are nested over "
                f"{MOST_LEVELS} deep; remove it"
            )
        if isinstance(node, MappingNode):
            return Node(self._mapping(node, place, levels), place)
        if isinstance(node, SequenceNode):
            places = (self._place(item.start_mark, place.key) for item in node.value)
            pairs = zip(node.value, places, strict=True)
            return Node([self._convert(item, at, levels + 1) for item, at in pairs], place)
        tag = str(node.tag).removeprefix(_TAG)
        if tag in ("int", "float", "bool", "null"):
            try:
                return Node(self._yaml.constructor.construct_object(node), place)
            except (ValueError, LookupError):
                raise Node(node.value, place).error(
                    f"not a valid {tag}; correct it, or put text in quotes"
                ) from None
        if tag not in ("str", "timestamp", "value", "merge"):
            raise Node(node.value, place).error(f"the tag {tag} is not supported; remove it")
        return Node(node.value, place)

    def _mapping(self, node: Any, place: Place, levels: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key, value in node.value:
            here = self._place(key.start_mark, place.key)
            if not isinstance(key.value, str):
                raise InputError(f"{here.origin}: a key must be plain text; check the brackets")
            if key.tag == f"{_TAG}merge":
                merged = self._convert(value, here, levels + 1)
                for source in merged.value if isinstance(merged.value, list) else [merged]:
                    if not source.is_mapping:
                        raise source.error("<< merges mappings; give it an alias of one")
                    inherited = _overlay(source, inherited)
                continue
            child = self._convert(value, here.below(key.value), levels + (not key.value))
            if key.value in own:
                raise child.error(f"given twice, first at {own[key.value].place.origin}; keep one")
            own[key.value] = child
        return _overlay(Node(inherited, place), own)
