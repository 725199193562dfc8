"""The server of `simtune ui`."""

import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import requests


def test_ui_serves_the_store_only_with_its_token_and_stops_with_its_server(store):
    for name in ("uvicorn", "mlflow", "fastapi", "sitecustomize"):
        (store.home / f"{name}.py").write_text("raise SystemExit('code in the store has run')")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "simtune", "ui", "--home", store.home, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            link = next(line for line in ui.stdout if "viewStateShareKey=result" in line)
            address, token = re.search(r"(http://\S+/)\?token=(\w+)#", link).groups()
            lab = f"{address}api/2.0/mlflow/experiments/get-by-name?experiment_name=lab"
            web = requests.Session()
            web.trust_env = False
            for url in (address, lab, f"{address}health", f"{address}?token={token[:-1]}é"):
                assert web.get(url).status_code == 403
            assert web.post(f"{address}api/2.0/mlflow/runs/delete", json={}).status_code == 403
            assert web.get(lab, headers={"Authorization": f"Bearer {token}"}).ok
            assert web.get(f"{address}?token={token}").url == address
            assert web.get(lab).json()["experiment"]["name"] == "lab"
            family = [psutil.Process(ui.pid), *psutil.Process(ui.pid).children(recursive=True)]
            sockets = [c for process in family for c in process.net_connections()]
            assert [c.laddr for c in sockets if c.status == "LISTEN"] == [("127.0.0.1", port)]
        finally:
            ui.send_signal(signal.SIGTERM)
    assert ui.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
