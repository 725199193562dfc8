"""Comments and layout do not count in a key, and all else does. Python's compiler is the judge."""

import ast
import hashlib
import random
import re
from pathlib import Path
from types import CodeType

import pytest

from simtune.syntax import fingerprint, may_read_itself

PLAIN = '''
def scale(x, by=0.0001):
    """Scale it.

    And say so.
    """
    if x > 16:
        return f"{x * by:.2f} big"
    return {"a": [x, None]}
'''
REFORMATTED = """#!/usr/bin/env python
def scale(
  x,
  by = 1e-4,  # small
):
\t'''  Scale it.\x20\x20

\tAnd say so.'''

\tif (x > 0x10): return f'{x*by:.2f}' ' big'
\treturn {u'a': [x, None,],}
""".replace("\n", "\r\n")


def key(text):
    return fingerprint(ast.parse(text))


def test_comments_and_layout_do_not_count():
    assert key(PLAIN) == key(REFORMATTED) == key(b"\xef\xbb\xbf" + PLAIN.encode())


@pytest.mark.parametrize(
    "forms",
    [
        ["x = 1", "x = 1.0", "x = True", "x = '1'", "x = b'1'", "x = 1j", "x = None", "x = ..."],
        ["x[1:]", "x[:1]", "x[::1]", "x[1]", "x[1,]", "x[()]", "x[[]]"],
        ["f(a, b)", "f((a, b))", "f(a)(b)", "f(b, a)", "f(a=b)", "f(*a, b)", "f(a, **b)"],
        ["if a:\n b\n c", "if a:\n b\nc", "if a:\n b\nelse:\n c"],
        ["s = 'a # b'", "s = 'a'", "s = 'a  # b'", "s = '''a\n'''", "s = '''a\n '''"],
        ["f'{x}'", "f'{x!r}'", "f'{x=}'", "f'{x = }'", "f'{x} '", "f'{x:1}'"],
        ["def f():\n 'Judge.'", "def f():\n 'Praise.'", "def f():\n pass"],
        ["{**a, b: c}", "{b: c, **a}", "import a, b", "import b, a", "from .a import b"],
        [f"x = 0x{'f' * 5000}", f"x = 0x{'f' * 4999}e"],
    ],
)
def test_all_else_counts(forms):
    assert len(set(map(key, forms))) == len(forms)


def compiled(code):
    """All but its line numbers."""
    constants = [compiled(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return code.co_name, code.co_code, constants, code.co_names, code.co_varnames


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_no_edit_that_python_compiles_otherwise_keeps_the_key():
    rng, outcomes = random.Random(0), []
    original = (Path(__file__).parents[2] / "examples" / "copied_words.py").read_text()
    original = re.sub(r'(?s)""".*?"""', "", original)
    for _ in range(600):
        at = rng.randrange(len(original))
        new = rng.choice([*" #,.()'0-*", "", "not ", "  # why\n"])
        edited = original[:at] + new + original[at + rng.randrange(2) :]
        try:
            trees = [ast.parse(ast.unparse(ast.parse(text))) for text in (original, edited)]
            codes = [compiled(compile(tree, "", "exec")) for tree in trees]
        except SyntaxError:
            continue
        outcomes.append(same := key(edited) == key(original))
        assert same == (ast.dump(trees[0]) == ast.dump(trees[1]))
        assert not same or codes[0] == codes[1]
    assert outcomes.count(True) > 20 and outcomes.count(False) > 20


def test_the_form_that_is_hashed_never_changes():
    """Stored results would be lost with it. It leaves out the fields that Python adds."""
    parts = ["Module(body)", "[1]", "Assign(targets,value)", "=0x10", "[1]", "Name(ctx,id)", "'x'"]
    assert key("x = 16") == hashlib.sha256("\0".join([*parts, "Store()"]).encode()).hexdigest()


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("open(__file__)", True),
        ("from inspect import getsourcelines as lines", True),
        ("prompt = judge.__doc__", True),
        ("import torch.jit as j", True),
        ("sys._getframe().f_lineno", True),
        ("import torch\nname = '__file__'  # inspect", False),
    ],
)
def test_code_that_may_read_its_own_text_is_known(text, reads):
    assert may_read_itself(ast.parse(text)) == reads
