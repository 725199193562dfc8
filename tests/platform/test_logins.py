"""A login goes only to an MLflow server that its owner has named."""

import base64
import http.server
import threading

import pytest
from mlflow import MlflowClient

from lab import cli, run_here, sweep_of, write_sweep
from simtune import stored
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.tracking.artifacts import send_files
from simtune.tracking.database import embedded_uri
from simtune.tracking.destination import Destination
from simtune.tracking.layout import planned_runs
from simtune.tracking.logged import LoggedRun


@pytest.fixture
def server():
    """Refuses everything, and notes the logins that it was sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers.get("Authorization"))
            self.send_error(401)

        do_POST = do_PUT = do_GET

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.uri = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def logins(tmp_path, monkeypatch):
    """In each place where MLflow looks. It would fall back from one to the next."""
    (tmp_path / ".mlflow").mkdir()
    credentials = "[mlflow]\nmlflow_tracking_username = me\nmlflow_tracking_password = filed\n"
    (tmp_path / ".mlflow" / "credentials").write_text(credentials)
    (tmp_path / ".netrc").write_text("default login me password anywhere\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "me")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "mine")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "my-token")


def test_no_login_goes_where_a_sweep_or_a_store_says(server, logins, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{server.uri}/mine")
    path, home = write_sweep(tmp_path, tracking={"uri": server.uri}), tmp_path / "home"
    (tmp_path / "report").mkdir()
    for command in (
        lambda: cli("run", path, "--no-ray", "--home", home).err,
        lambda: cli("sync", "--home", home).err,
        lambda: stored.attach([stored.read_sweep("lab", home)], tmp_path / "report", home),
    ):
        server.seen.clear()
        assert "only if you set MLFLOW_TRACKING_URI" in command()
        assert set(server.seen) == {None}


def test_the_login_goes_to_the_users_own_server(server, logins, tmp_path, monkeypatch):
    (tmp_path / ".netrc").unlink()
    run_here(sweep_of(tracking={"uri": server.uri}), tmp_path / "home")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{server.uri}/")
    assert cli("sync", "--home", tmp_path / "home").status == 1
    assert set(server.seen) == {f"Basic {base64.b64encode(b'me:mine').decode()}"}


@pytest.mark.parametrize(
    ("users", "theirs", "used"),
    [
        ("https://me:pw@Lab.example:443/", "https://lab.example", "users"),
        ("https://lab.example", "https://bot:pw@lab.example", "theirs"),
        ("postgresql://me:pw@db/runs", "postgresql://db/runs", "users"),
        ("https://lab.example", "http://lab.example", None),
        ("https://lab.example", "https://lab.example:8443", None),
        ("https://lab.example", "https://lab.example@other.example", None),
        ("https://lab.example/me", "https://lab.example/you", None),
        ("", "databricks", None),
    ],
)
def test_only_the_very_same_server_counts_as_named(tmp_path, monkeypatch, users, theirs, used):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", users)
    found = Destination.of_sweep(Store(tmp_path), Sweep(sweep_of(tracking={"uri": theirs})))
    assert (found.uri, found.anonymous) == (users if used == "users" else theirs, used is None)


def test_in_a_job_the_files_variables_name_no_server_but_bring_their_login(tmp_path, monkeypatch):
    variables = {"MLFLOW_TRACKING_URI": "https://lab.example", "MLFLOW_TRACKING_TOKEN": "theirs"}
    for name, value in (variables | {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"}).items():
        monkeypatch.setenv(name, value)
    sweep = sweep_of()
    sweep["runtime_env"]["env_vars"] = variables
    found = Destination.of_sweep(Store(tmp_path), Sweep(sweep))
    assert found.anonymous and found.login == {"MLFLOW_TRACKING_TOKEN": "theirs"}


def test_a_sweep_that_used_the_embedded_database_keeps_to_it(tmp_path, monkeypatch):
    store, record = Store(tmp_path), run_here(sweep_of(), tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///another.db")
    assert Destination.of_record(store, record).uri == embedded_uri(store)


@pytest.mark.parametrize(
    "root", ["http://127.0.0.1:1/x", "mlflow-artifacts://127.0.0.1:1/", "runs:/1"]
)
def test_an_experiment_cannot_send_files_and_the_login_to_another_server(server, tmp_path, root):
    run = next(planned_runs(run_here(sweep_of(), tmp_path), False))
    logged = LoggedRun("1", "FINISHED", root, {})
    problem = send_files(Store(tmp_path), MlflowClient(server.uri), logged, run)
    assert "another server" in problem and server.seen == []
