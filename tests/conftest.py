"""Every test, and every process that a test starts, stays on this machine and out of ~/.simtune."""

import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

from simtune import own_code
from simtune.engine import privacy
from simtune.engine.process import STOP_SIGNALS
from simtune.tracking import process

os.environ.update(privacy.PRIVATE | process.PRIVATE | {"AWS_EC2_METADATA_DISABLED": "true"})
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "COLUMNS"):  # readline sets the last
    os.environ.pop(name, None)

# Two workers fill the cores. And no test cuts the power, so none needs to wait for the disk.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
os.fsync = lambda descriptor: None

# These start servers on fixed ports, so they need the namespaces of `make test-cluster`.
collect_ignore = [] if os.environ.get("SIMTUNE_TEST_ISOLATED") else ["cluster"]

# A shell ignores Ctrl-C in its background jobs, and processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and so does nohup with a hang-up

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow files first, so that the two workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "system")


def pytest_collection_finish():
    """Or each full collection of garbage would go through all of torch, Ray and MLflow."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    os.environ["SIMTUNE_HOME"] = str(tmp_path_factory.mktemp("default-home"))


@pytest.fixture(autouse=True)
def _own_signal_handlers():
    """A plain Tuner and simtune's commands keep their handlers, which the next test would meet."""
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture(autouse=True, scope="module")
def _short_import_path():
    """Each sweep adds its folder, and each import would look through thousands of them."""
    yield
    sys.path[:] = [folder for folder in sys.path if folder not in own_code._on_path]
    own_code._on_path.clear()
