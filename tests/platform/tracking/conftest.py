"""A store with a small sweep, and its real MLflow."""

import os

import pytest
from mlflow import MlflowClient

from lab import run_here, sweep_of
from lab.tracking import SEARCH, embedded
from simtune.store.store import Store
from simtune.tracking.database import embedded_uri
from simtune.tracking.process import Tracker

VARIANTS = {"plain": {"boost.enabled": False}, "50% [λ]": {}}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("home"))
    (store.home / "level").write_text("0")
    config = {"data": str(store.home / "level"), "tests": {"news (A)": 100, "talks": 200}}
    sweep = sweep_of(config=config, variants=VARIANTS, search=SEARCH, evaluate={"latency": [0, 1]})
    run_here(sweep, store.home)
    umask = os.umask(0o002)
    assert Tracker(store, ["lab"], embedded(store)).close() == {}
    os.umask(umask)
    return store


@pytest.fixture(scope="module")
def client(store):
    return MlflowClient(embedded_uri(store))
