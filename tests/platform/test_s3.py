"""Finding an S3 server and waiting for it, against a stand-in. `tests/cluster` has a real one."""

import http.server
import os
import socket
import stat
import threading
from types import SimpleNamespace

import pyarrow.fs
import pytest

from simtune import InputError, StoreError
from simtune.store import retries
from simtune.store.endpoint import configured_endpoint
from simtune.store.store import open_storage

CODES = {503: "SlowDown", 500: "InternalError", 403: "AccessDenied"}


@pytest.fixture(autouse=True)
def aws(tmp_path, monkeypatch):
    """The user's ~/.aws."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("SIMTUNE_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION"):
        monkeypatch.setenv(f"AWS_{name}", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(pyarrow.fs, "resolve_s3_region", lambda _: pytest.fail("Amazon was asked"))
    (tmp_path / ".aws").mkdir()
    return tmp_path / ".aws"


@pytest.fixture
def pauses(monkeypatch):
    """They pass at once, on a clock of their own."""
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(retries, "time", clock)
    return pauses


@pytest.fixture
def server(aws, pauses):
    """Answers with the status `fault` until that clock shows `until`. Only ~/.aws names it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 200, b"<ListBucketResult></ListBucketResult>"
            if sum(pauses) < server.until:
                if (status := server.fault) is None:
                    return
                known = status in CODES
                body = f"<Error><Code>{CODES[status]}</Code></Error>".encode() if known else b""
            elif "list-type" not in self.path:
                body = b"whole"
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.until = None, 0
        (aws / "config").write_text(
            f"[default]\nendpoint_url=http://127.0.0.1:{server.server_port}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("fault", [503, 500, 502, 429, None])
def test_a_passing_error_is_waited_out_with_growing_pauses(server, pauses, fault):
    bucket = open_storage("s3://bucket/store")
    assert bucket.children(bucket.home) == []
    server.fault, server.until = fault, 15
    assert bucket.read(bucket.home / "file") == b"whole"
    server.until = sum(pauses) + 15
    assert bucket.children(bucket.home) == []
    assert pauses[0] <= 0.25 and max(pauses) > 4 and len(pauses) < 20


def test_a_lasting_error_is_given_up_on_after_five_minutes_and_only_once(server, pauses):
    bucket = open_storage("s3://bucket/store")
    server.fault, server.until = 503, 1000
    for _ in range(2):
        with pytest.raises(StoreError, match="SLOW_DOWN"):
            bucket.children(bucket.home)
    assert sum(pauses) == pytest.approx(300) and max(pauses) <= 20


def test_refused_credentials_and_a_wrong_address_fail_promptly(server, pauses):
    bucket = open_storage("s3://bucket/store")
    server.fault, server.until = 403, 1000
    with pytest.raises(StoreError, match="AWS credentials"):
        bucket.read(bucket.home / "file")
    assert pauses == []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        bucket = open_storage(f"s3://bucket?scheme=http&endpoint_override=127.0.0.1:{port}")
        with pytest.raises(StoreError, match="check the network"):
            bucket.read(bucket.home / "file")
    assert sum(pauses) == pytest.approx(5)


def test_the_cache_is_private_unless_it_was_made_to_be_shared(server, tmp_path, monkeypatch):
    def modes():
        umask = os.umask(0o002)
        home = open_storage("s3://bucket/store").home
        os.umask(umask)
        return [stat.S_IMODE(folder.stat().st_mode) for folder in (home.parent, home)]

    assert modes() == [0o700, 0o700]
    monkeypatch.setenv("SIMTUNE_CACHE", str(tmp_path / "new"))
    assert modes()[0] == 0o700
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o775)
    monkeypatch.setenv("SIMTUNE_CACHE", str(tmp_path / "shared"))
    assert modes() == [0o775, 0o775]


CONFIG = """\
[default]
endpoint_url = http://default  # the lab's
[profile plain]
region = eu-west-1
[profile "my lab"]
endpoint_url = http://profile
services = lab
[services lab]
sqs =
  endpoint_url = http://queue
s3 =
  endpoint_url = http://service
[profile nested]
s3 =
    addressing_style = path
    endpoint_url = http://nested
[profile ignoring]
endpoint_url = http://ignored
ignore_configured_endpoint_urls = true
[profile lost]
services = missing
"""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "http://default"),
        ({"PROFILE": "plain"}, None),
        ({"PROFILE": "my lab"}, "http://service"),
        ({"PROFILE": "nested"}, "http://nested"),
        ({"PROFILE": "ignoring"}, None),
        ({"PROFILE": "keys"}, "http://keys"),
        ({"PROFILE": "my lab", "ENDPOINT_URL": "http://all"}, "http://all"),
        ({"ENDPOINT_URL_S3": "http://s3", "ENDPOINT_URL": "http://all"}, "http://s3"),
        ({"IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}, None),
        ({"CONFIG_FILE": os.devnull}, None),
    ],
)
def test_the_endpoint_is_found_where_amazons_tools_find_it(aws, monkeypatch, variables, expected):
    (aws / "config").write_text(CONFIG, "utf-8-sig", newline="\r\n")
    (aws / "credentials").write_text(
        "[keys]\naws_secret_access_key = 100%\nendpoint_url=http://keys"
    )
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert configured_endpoint() == expected


@pytest.mark.parametrize(
    ("config", "profile", "message"),
    [
        (CONFIG, "mistyped", r"no \[profile mistyped\]"),
        (CONFIG, "lost", r"no \[services missing\]"),
        ("aws_secret_access_key = hidden", "", "cannot read ~/.aws/config"),
    ],
)
def test_a_config_that_may_name_a_server_is_never_passed_over(
    aws, monkeypatch, config, profile, message
):
    (aws / "config").write_text(config)
    monkeypatch.setenv("AWS_PROFILE", profile)
    with pytest.raises(InputError, match=message) as raised:
        configured_endpoint()
    assert "hidden" not in str(raised.value)
