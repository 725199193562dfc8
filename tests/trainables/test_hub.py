"""Downloads through the real client, from a small hub on this machine."""

import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import load_file

from simtune import InputError
from simtune.recipe import Workspace
from simtune_trainables.huggingface import hub as downloads
from simtune_trainables.huggingface.importing import PretrainedImport
from simtune_trainables.models.folder import Description

T5 = Path(__file__).parents[1] / "data" / "format-1-wide" / "project" / "t5"
COMMIT = "c0ffee" * 6 + "1234"


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(path)
        files = {file.name: file.read_bytes() for file in hub.folder.iterdir()}
        status, body = 200, files.get(path.rpartition("/")[2], b"")
        if hub.faults and hub.faulty in path:
            status, body = hub.faults.pop(), b"{}"
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(c), "oid": n} for n, c in files.items()
            ]
            body = json.dumps(listed).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "lab/t5", "sha": COMMIT}).encode()
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder = shutil.copytree(T5, tmp_path / "repository")
    server.requests, server.faults, server.faulty, server.pauses = [], [], "", []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr(downloads.time, "sleep", server.pauses.append)

    def bring():
        (out := tmp_path / "out").mkdir()
        settings = {"name": "lab/t5", "source": "de", "target": "en", "prefix": ""}
        [progress] = PretrainedImport.run(settings, Workspace({}, out))
        return progress.notes, out

    server.bring = bring
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("faulty", "status"), [("/api/models", 429), ("/api/models", 503), ("tokenizer_config", 500)]
)
def test_a_passing_error_is_waited_out_and_the_revision_recorded(hub, faulty, status):
    hub.faulty, hub.faults = faulty, [status] * 2
    notes, out = hub.bring()
    assert not hub.faults and hub.pauses
    assert notes["revision"] == f"lab/t5 at {COMMIT}"
    assert notes["transformers"] == transformers.__version__
    assert Description.open(out).section["revision"] == COMMIT


def test_a_hub_that_stays_down_is_no_bad_input(hub):
    hub.faults = [503] * 100
    with pytest.raises(ConnectionError, match="did not deliver lab/t5"):
        hub.bring()
    assert hub.pauses[-1] == 8


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_bad_input_at_once(hub, status):
    hub.faults = [status] * 100
    with pytest.raises(InputError, match="cannot load lab/t5"):
        hub.bring()
    assert not hub.pauses


def test_a_model_without_safetensors_is_loaded_and_never_sent_for_conversion(hub, monkeypatch):
    weights = load_file(hub.folder / "model.safetensors")
    torch.save(weights, hub.folder / "pytorch_model.bin")
    (hub.folder / "model.safetensors").unlink()
    converted = []
    monkeypatch.setattr(
        "transformers.modeling_utils.auto_conversion", lambda *a, **k: converted.append(a)
    )
    _, out = hub.bring()
    stored = load_file(out / "model.safetensors")
    assert all(torch.equal(stored[name], value) for name, value in weights.items())
    assert not converted and not any("discussions" in path for path in hub.requests)
