"""What a module says to Python, without its comments and its layout."""

import ast
import hashlib
import inspect

_READERS = frozenset(
    {"__code__", "__doc__", "__file__", "__loader__", "__spec__", "f_code", "f_lineno"}
    | {"getsource", "inspect", "jit", "linecache", "tb_lineno", "traceback"}
)
"""Names by which code reaches its own text or its line numbers."""


def fingerprint(tree: ast.Module) -> str:
    """A hash of the syntax tree. It goes into keys, so it must never change.

    `ast.dump` would not do, since it differs between versions of Python. They add fields, which
    are empty in code that has no use for them, so empty fields are left out here.
    """
    parts: list[str] = []
    pending: list[object] = [tree]
    while pending:
        match item := pending.pop():
            case ast.Expr(ast.Constant(str(text))):
                # A library may read a docstring, so its words count. Formatters indent it anew.
                lines = inspect.cleandoc(text).strip().split("\n")
                parts.append(f"doc{[line.rstrip() for line in lines]!a}")
            case ast.Constant(value):
                parts.append(f"={value:#x}" if type(value) is int else f"={value!a}")
            case ast.JoinedStr(values):
                parts.append("f-string")
                pending.append([v for v in values if not isinstance(v, ast.Constant) or v.value])
            case ast.AST():
                fields = {n: v for n, v in sorted(ast.iter_fields(item)) if v not in (None, [])}
                parts.append(f"{type(item).__name__}({','.join(fields)})")
                pending += fields.values()
            case list():
                parts.append(f"[{len(item)}]")
                pending += item
            case _:
                parts.append(ascii(item))
    # No module can hold a NUL, so this is never the checksum of a module's text.
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def may_read_itself(tree: ast.Module) -> bool:
    """Whether a comment or a blank line could change what it does."""
    named = (getattr(n, f, None) for n in ast.walk(tree) for f in ("id", "attr", "name", "module"))
    return any(not _READERS.isdisjoint(name.split(".")) for name in named if name)
