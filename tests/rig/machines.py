"""Several machines on one: an S3 server, an MLflow server, Ray nodes and an ssh server.

Each machine has its own processes, host name, and its own content in the folder `own`, which holds
its home and its temporary files. All of them see the folder `shared`.
The test itself is the user's laptop.
"""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest

from rig import PATIENCE, require_isolation, wait_until

BIN = Path(sys.executable).parent
DASHBOARD, MLFLOW, S3 = "http://127.0.0.1:8265", "http://127.0.0.1:5000", "http://127.0.0.1:8333"
HEAD = "127.0.0.10"
_ENTER = (
    'hostname "$1" && mount --bind "$2/machines/$1" "$2/own" && mount -t tmpfs none "$2/machines"'
    ' && cd "$HOME" && shift 2 && "$@"; exit'
)


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Machines:
    def __init__(self):
        require_isolation()
        # Short, since Ray's sockets lie below it.
        self.root = Path(tempfile.mkdtemp(prefix="st"))
        self.own, self.shared = self.root / "own", self.root / "shared"
        self.shared.mkdir()
        self.secret = f"s3/{secrets.token_hex(12)}"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SIMTUNE_")
        } | {
            "PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin",
            "HOME": str(self.own / "home"),
            "TMPDIR": str(self.own),
            "RAY_TMPDIR": str(self.own),
            "AWS_ENDPOINT_URL": S3,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": f"id{secrets.token_hex(6)}",
            "AWS_SECRET_ACCESS_KEY": self.secret,
        }
        self.token = secrets.token_hex(32)
        self._processes, self._has_switch = {}, False
        self._furnish(self.own)

    def _furnish(self, folder):
        (folder / "home" / ".ray").mkdir(parents=True, exist_ok=True)
        (folder / "home" / ".ray" / "auth_token").write_text(self.token)
        (folder / "home" / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")

    @contextlib.contextmanager
    def as_laptop(self):
        """Gives this very process the laptop's home and its login for S3."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.environment.items():
                if name.startswith(("AWS_", "HOME")):
                    patch.setenv(name, value)
            yield

    def disk(self, name):
        """What that machine sees as `own`."""
        folder = self.root / "machines" / name
        if not folder.exists():
            self._furnish(folder)
        return folder

    def start(self, name, *command, address=None, **variables):
        """With an `address`, it has a network of its own, with a cable to the laptop's."""
        self.disk(name)
        spaces = ["unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        spaces += ["--net"] if address else []
        with (self.root / f"{name}.log").open("w") as log:
            self._processes[name] = subprocess.Popen(
                [*spaces, "bash", "-c", _ENTER, name, name, self.root, *command],
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if address:
            self._plug_in(name, address)

    def _plug_in(self, name, address):
        pid = self._processes[name].pid
        own = Path("/proc/self/ns/net").readlink()
        wait_until(lambda: Path(f"/proc/{pid}/ns/net").readlink() != own, pause=0.02)
        here = f"link add {name} type veth peer name eth0 netns {pid}\n"
        here += f"link set {name} master switch up"
        there = f"link set lo up\naddress add {address}/24 dev eth0\nlink set eth0 up"
        subprocess.run(["ip", "-batch", "-"], input=here, text=True, check=True)
        inside = ["nsenter", f"--target={pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(inside, input=there, text=True, check=True)

    def start_switch(self, address):
        """For machines with networks of their own. The laptop gets this address."""
        script = f"link add switch type bridge\naddress add {address}/24 dev switch\n"
        script += "link set switch up"
        subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
        self._has_switch = True

    def wait_for(self, name, condition):
        def ready():
            assert self._processes[name].poll() is None, (self.root / f"{name}.log").read_text()
            return condition()

        wait_until(ready)

    def kill(self, name):
        """As a power cut does: every process of the machine at once."""
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self._processes):
            self.kill(name)
        if self._has_switch:
            subprocess.run(["ip", "link", "delete", "switch"], check=True)
        if not os.environ.get("SIMTUNE_TEST_KEEP"):
            shutil.rmtree(self.root, ignore_errors=True)

    def run(self, *command, cwd=None, on=None, **variables):
        """On the laptop, or `on` a machine."""
        if on:
            [first] = (
                Path(f"/proc/{(pid := self._processes[on].pid)}/task/{pid}/children")
                .read_text()
                .split()
            )
            enter = ["nsenter", "--target", first, "--uts", "--pid", "--mount"]
            command = (*enter, f"--wdns={cwd or self.own}", *command)
        return subprocess.run(
            list(map(str, command)),
            env=self.environment | variables,
            cwd=self.own if on else cwd or self.own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE,
        )

    def simtune(self, *arguments, status=0, **more):
        done = self.run("simtune", *arguments, **more)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def ray_get(self, path):
        """What Ray's dashboard answers."""
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{DASHBOARD}{path}", headers=headers)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def start_s3(self):
        login = {"accessKey": self.environment["AWS_ACCESS_KEY_ID"], "secretKey": self.secret}
        user = {
            "name": "user",
            "credentials": [login],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self.disk("s3") / "s3.json").write_text(json.dumps({"identities": [user]}))
        # Under `weed server`, 4.18's filer calls the master by another name than the master's own.
        # It is redirected, and the reconnection now and then spins on every core for good.
        master = "-master=127.0.0.1:9333.19333"
        parts = (
            "master -mdir=. -peers=none -telemetry=false -volumeSizeLimitMB=64",
            f"volume {master} -dir=. -max=100 -minFreeSpace=10MiB",
            f"filer {master} -defaultStoreDir=. -localSocket=f.sock -s3 -s3.config=../s3.json "
            "-s3.localSocket=s.sock -s3.port.iceberg=0",
        )
        script = "".join(f"weed {part} -ip=127.0.0.1 & " for part in parts)
        self.start("s3", "bash", "-c", f"{script}wait -n")

    def bucket(self, name):
        """A new one, as pyarrow sees it."""
        import pyarrow.fs

        remote = pyarrow.fs.S3FileSystem(
            access_key=self.environment["AWS_ACCESS_KEY_ID"],
            secret_key=self.secret,
            endpoint_override=S3,
            region="us-east-1",
            allow_bucket_creation=True,
        )

        def writable():
            try:
                remote.create_dir(name)
                with remote.open_output_stream(f"{name}/ready") as file:
                    file.write(b"yes")
            except OSError:
                return False
            return True

        self.wait_for("s3", lambda: answers(8333) and writable())
        return remote

    def start_mlflow(self):
        options = f"--workers 1 --backend-store-uri sqlite:///{self.own}/mlflow.db".split()
        unused = ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY")
        self.start("mlflow", "mlflow", "server", *options, **dict.fromkeys(unused, "false"))

    def start_head(self, *options, **variables):
        own = ("--head", "--port=6379", "--disable-usage-stats", f"--node-ip-address={HEAD}")
        self._start_node("head", *own, *options, **variables)
        self.wait_for("head", lambda: answers(8265))

    def start_worker(self, *options):
        """Its ports must differ from the head's.

        A joining node always asks the kernel for a route to the internet, to learn its own address.
        In these namespaces there is none, and nothing is sent.
        """
        ports = {"min-worker": 22010, "max-worker": 22999, "dashboard-agent-listen": 22001}
        self._start_node(
            "worker",
            f"--address={HEAD}:6379",
            "--node-ip-address=127.0.0.2",
            *(f"--{what}-port={port}" for what, port in ports.items()),
            *options,
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
        )

    def _start_node(self, name, *options, **variables):
        """Ray gives a node 30 seconds to come up, which a busy machine can exceed."""
        log = self.root / f"{name}.log"
        for _ in range(3):
            self.start(name, *_NODE, *options, **variables)
            process = self._processes[name]
            wait_until(
                lambda p=process: p.poll() is not None or "runtime started" in log.read_text()
            )
            if process.poll() is None:
                return
        raise AssertionError(log.read_text())

    def start_sshd(self, name):
        """Returns the user's private key. A login gets this rig's variables and a bare home."""
        disk, key = self.disk(name), self.own / "home" / "key"
        (disk / "home" / ".ray" / "auth_token").unlink()
        for path in (key, disk / "host"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        shutil.copy(key.with_suffix(".pub"), disk / "authorized")
        names = ("HOME", "TMPDIR", "RAY_", "MLFLOW_", "AWS_", "DO_NOT_TRACK", "PYTHONPATH")
        passed = " ".join(f'"{k}={v}"' for k, v in self.environment.items() if k.startswith(names))
        (disk / "home" / ".bashrc").write_text(f"export PATH={self.environment['PATH']}; cd\n")
        (disk / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1\nHostKey {self.own}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {self.own}/authorized\nPasswordAuthentication no\nUsePAM yes\n"
            f"KbdInteractiveAuthentication no\nSetEnv {passed}\n"
        )
        serve = "mount -t tmpfs none /run && mkdir /run/sshd && /usr/sbin/sshd -De -f "
        serve += f"{self.own}/sshd_config"
        self.start(name, "bash", "-c", serve)
        self.wait_for(name, lambda: answers(22))
        return key


# With --block, Ray would end the node when its Ray Client server gives up on a slow start.
_NODE = (
    *("bash", "-c", 'ray start "$@" && exec sleep infinity', "node"),
    *("--num-cpus=1", "--object-store-memory=100000000"),
)
