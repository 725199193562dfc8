"""The pytest plug-in of `make test-quick`, which chooses its tests by rule.

It leaves out tests/system and each file that needs something slow to start. Of every other file
it runs the first few tests, each in its first case, so a longer file does not take longer.
"""

import ast
from pathlib import Path

TESTS = Path(__file__).parent
SLOW_TO_START = {"mlflow", "playwright", "ray", "subprocess", "transformers"}
TESTS_PER_FILE = 6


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
    files = {}
    for item in items:
        files.setdefault(item.path, {}).setdefault(item.originalname, item)
    items[:] = [item for tests in files.values() for item in [*tests.values()][:TESTS_PER_FILE]]
