"""What the Ray and MLflow processes are started with, read from the running processes."""

import ipaddress
import os
from pathlib import Path

import psutil
import ray

from lab import run_here, sweep_of
from simtune.engine.local_ray import local_ray
from simtune.store.store import Store
from simtune.tracking.process import Tracker

RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def test_ray_stays_on_loopback_and_workers_keep_the_users_home(monkeypatch):
    for name in RAY:
        monkeypatch.delenv(name)
    before = dict(os.environ)
    with local_ray({}):
        assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())
        family = psutil.Process().children(recursive=True)
        started = [p for p in psutil.Process().children() if "/ray/" in " ".join(p.cmdline())]
        assert {"gcs_server", "raylet"} <= {process.name() for process in started}
        for environment in (process.environ() for process in started):
            assert RAY.items() <= environment.items() and len(environment["RAY_AUTH_TOKEN"]) == 64
            assert environment["HOME"] != str(Path.home())
            assert Path(environment["HOME"], "ray_bootstrap_config.yaml").is_file()
        sockets = [c for p in family if p.is_running() for c in p.net_connections("tcp")]
        assert sockets and all(is_loopback(a) for c in sockets for a in (c.laddr, c.raddr) if a)
    assert not (RAY.keys() | {"RAY_AUTH_TOKEN"}) & (os.environ.keys() - before.keys())
    assert os.environ["HOME"] == before["HOME"]


def test_mlflow_sends_no_telemetry(tmp_path, monkeypatch):
    for name in (*MLFLOW, "DO_NOT_TRACK"):
        monkeypatch.delenv(name)
    run_here(sweep_of(), tmp_path)
    tracker = Tracker(Store(tmp_path), "lab", None)
    [writer] = [p for p in psutil.Process().children() if "simtune.tracking.follow" in p.cmdline()]
    environment = writer.environ()
    assert tracker.close() is None
    assert MLFLOW.items() <= environment.items()
