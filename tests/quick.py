"""The pytest plug-in of `make test-quick`, which chooses its tests by rule.

It leaves out tests/system, each file that needs something slow to start, and all but the first
case of a parametrised test.
"""

import ast
from pathlib import Path

TESTS = Path(__file__).parent
SLOW_TO_START = {"mlflow", "playwright", "ray", "subprocess", "transformers"}


def libraries(file):
    """What a file imports, by itself or through the helpers in tests/."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]
            if (helper := TESTS / f"{node.module.replace('.', '/')}.py").is_file():
                yield from libraries(helper)


def pytest_ignore_collect(collection_path):
    is_slow = collection_path == TESTS / "system" or (
        collection_path.match("test_*.py") and SLOW_TO_START & set(libraries(collection_path))
    )
    return True if is_slow else None  # with None, the other rules still count


def pytest_collection_modifyitems(items):
    first = {}
    for item in items:
        first.setdefault((item.parent, item.originalname), item)
    items[:] = first.values()
