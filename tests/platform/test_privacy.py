"""What the Ray and MLflow processes are started with, read from the running processes."""

import ipaddress
import os
from pathlib import Path

import psutil
import pytest
import ray
from ray._common.usage import usage_lib
from ray._private import ray_constants, services
from ray._private.authentication import authentication_utils

from lab import run_here, sweep_of
from simtune.engine.local_ray import local_ray
from simtune.store.store import Store
from simtune.tracking.destination import Destination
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


def test_ray_stays_on_loopback_and_workers_keep_the_users_home(monkeypatch, tmp_path, request):
    for name in RAY:
        monkeypatch.delenv(name)
    # As for a user whose own clusters go without a token.
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    ray._config.initialize("")
    request.addfinalizer(lambda: monkeypatch.undo() or ray._config.initialize(""))
    module = tmp_path / ".projects" / "sent_along"
    for name in ("__init__.py", ".env", "deep/.token", "deep/words.txt", ".git/config"):
        (module / name).parent.mkdir(parents=True, exist_ok=True)
        (module / name).touch()

    def arrived():
        folder = Path(__import__("sent_along").__file__).parent
        return {file.name for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc"}

    before = dict(os.environ)
    with local_ray({"py_modules": [str(module)]}):
        assert ray.get(ray.remote(arrived).remote()) == {"__init__.py", "words.txt"}
        assert authentication_utils.is_token_auth_enabled()
        assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())
        family = psutil.Process().children(recursive=True)
        started = [p for p in psutil.Process().children() if "/ray/" in " ".join(p.cmdline())]
        # The dashboard's server, which asks for cloud metadata, would be one of the head's own.
        assert sorted(process.name() for process in started) == ["gcs_server", "raylet"]
        for process, environment in ((process, process.environ()) for process in started):
            assert RAY.items() <= environment.items() and len(environment["RAY_AUTH_TOKEN"]) == 64
            if process.name() != "raylet":
                assert environment["HOME"] != str(Path.home())
                assert Path(environment["HOME"], "ray_bootstrap_config.yaml").is_file()
        sockets = [c for p in family if p.is_running() for c in p.net_connections("tcp")]
        assert sockets and all(is_loopback(a) for c in sockets for a in (c.laddr, c.raddr) if a)
    assert not (RAY.keys() | {"RAY_AUTH_TOKEN"}) & (os.environ.keys() - before.keys())
    assert os.environ["HOME"] == before["HOME"]


@pytest.mark.parametrize(
    ("module", "name", "answer", "lacking"),
    [
        (authentication_utils, "is_token_auth_enabled", False, "a token"),
        (services, "get_node_ip_address", "192.0.2.1", "a loopback address"),
        (usage_lib, "usage_stats_enabled", True, "usage reports"),
        (ray_constants, "ENABLE_RAY_CLUSTER", None, "ENABLE_RAY_CLUSTER"),
    ],
)
def test_a_ray_that_ignores_a_privacy_setting_is_not_started(
    monkeypatch, module, name, answer, lacking
):
    if answer is None:
        monkeypatch.delattr(module, name)
    else:
        monkeypatch.setattr(module, name, lambda: answer)
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    with pytest.raises(PermissionError, match=f"{lacking}.*--no-ray"), local_ray({}):
        pass
    assert "RAY_AUTH_TOKEN" not in os.environ


def test_mlflow_sends_no_telemetry(tmp_path, monkeypatch):
    for name in (*MLFLOW, "DO_NOT_TRACK"):
        monkeypatch.delenv(name)
    run_here(sweep_of(), tmp_path)
    tracker = Tracker(Store(tmp_path), ["lab"], Destination(f"sqlite:///{tmp_path}/a.db"), True)
    [writer] = [p for p in psutil.Process().children() if "simtune.tracking.follow" in p.cmdline()]
    environment = writer.environ()
    assert tracker.close() == {}
    assert MLFLOW.items() <= environment.items()
