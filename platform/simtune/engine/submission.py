"""Send a script to a cluster as a Ray job, and follow it or take its answer."""

import asyncio
import contextlib
import logging
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune.credentials import has_login, redact
from simtune.engine.cluster import TOKEN_REMEDY, check_runtime
from simtune.engine.process import environment
from simtune.errors import InputError

_SCRIPT = "simtune_job.py"
# By default `ray job stop` kills a driver after 3 seconds, before it has closed its MLflow runs.
_PATIENT = {"RAY_JOB_STOP_WAIT_TIME_S": "60"}
_POLL_SECONDS, _DOWNLOAD_SECONDS = 0.2, 6 * 3600


class JobClient:
    def __init__(self, address: str) -> None:
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        if not address.startswith(("http://", "https://")) or has_login(address):
            raise InputError(
                "--address: give the URL of Ray's dashboard, without credentials, such as "
                "http://127.0.0.1:8265; only `simtune run --address` takes the head's HOST:PORT"
            )
        logging.disable(logging.INFO)  # Ray tells of every upload
        self._address = address
        try:
            # Ray prefers this variable, and RAY_ADDRESS, to the address that it is given.
            with environment({"RAY_API_SERVER_ADDRESS": address}):
                self._client = JobSubmissionClient(address)
        except AuthenticationError:
            raise InputError(f"the Ray at {address} wants its token; {TOKEN_REMEDY}") from None
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"--address {address}: no Ray dashboard answers ({redact(str(error))}); check the "
                "address, or forward the head's port 8265 with ssh"
            ) from None

    def submit(self, name: str, script: str, runtime_env: Mapping[str, Any]) -> str:
        """The driver gets the sweep's packages and variables. The script holds its modules."""
        check_runtime(runtime_env)
        own = {key: value for key, value in runtime_env.items() if key != "py_modules"}
        own["env_vars"] = _PATIENT | own.get("env_vars", {})
        job = "-".join([*re.findall("[A-Za-z0-9]+", name), secrets.token_hex(3)])
        with tempfile.TemporaryDirectory(prefix="simtune-") as folder:
            Path(folder, _SCRIPT).write_text(script, encoding="utf-8")
            return self._client.submit_job(
                entrypoint=f"exec python {_SCRIPT}",
                submission_id=job,
                runtime_env=own | {"working_dir": folder, "excludes": []},
            )

    @contextlib.contextmanager
    def errand(self, script: str, mark: str) -> Iterator[str]:
        """Run a script until it prints a line that begins with `mark`, and give the rest of that.

        The job is then stopped.
        """
        with self._connected():
            job = self.submit("simtune-read", script, {})
            try:
                while not (said := re.search(f"^{mark}(.*)\n", log := self._log(job), re.M)):
                    if (info := self._client.get_job_info(job)).status.is_terminal():
                        cause = redact((log or info.message or "").strip()).rpartition("\n")[2]
                        raise InputError(
                            f"the cluster at {self._address} could not read its store ({cause}); "
                            "install the same simtune there as here"
                        )
                    time.sleep(_POLL_SECONDS)
                yield said[1]
            finally:
                self._client.stop_job(job)

    def _log(self, job: str) -> str:
        pending = self._client.get_job_status(job) == "PENDING"
        return "" if pending else self._client.get_job_logs(job)

    def download(self, node: str, name: str, target: Path) -> None:
        """A file in a node's folder of logs, during an errand."""
        query = {"node_id": node, "filename": name, "lines": -1, "timeout": _DOWNLOAD_SECONDS}
        # Ray's `get_log` asks the head for its own address, which a tunnel does not reach.
        reply = self._client._do_request("GET", "/api/v0/logs/file", params=query, stream=True)
        with reply, target.open("wb") as file:
            reply.raise_for_status()
            file.writelines(reply.iter_content(2**20))

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        from requests import RequestException

        try:
            yield
        except (RequestException, RuntimeError) as error:
            raise ConnectionError(
                f"the Ray at {self._address} stopped answering ({redact(str(error))[:200]}); run "
                "the command again, which goes on from what has arrived"
            ) from None

    def follow(self, job: str) -> int:
        """Copy its log to standard error until it ends, and return the status for `submit`."""
        from aiohttp import ClientError

        async def copy() -> None:
            async for text in self._client.tail_job_logs(job):
                print(text, end="", file=sys.stderr, flush=True)

        try:
            asyncio.run(copy())
            while not (info := self._client.get_job_info(job)).status.is_terminal():
                time.sleep(1)
        except (OSError, RuntimeError, ClientError) as error:
            raise ConnectionError(
                f"the connection to Ray was lost ({error}); job {job} goes on, and "
                "`ray job logs --follow` follows it again"
            ) from None
        if info.status == "FAILED" and info.driver_exit_code not in (1, 2, 130):
            cause = redact(info.message or "").partition("\n")[0]
            print(f"error: {cause} Submit the sweep again to resume it.", file=sys.stderr)
            return 1
        return {"SUCCEEDED": 0, "STOPPED": 130}.get(info.status, info.driver_exit_code or 1)
