"""Send a script to a cluster as a Ray job, and follow it."""

import asyncio
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simtune.credentials import has_login, redact
from simtune.engine.cluster import TOKEN_REMEDY, check_runtime
from simtune.engine.process import environment
from simtune.errors import InputError

_SCRIPT = "simtune_job.py"
# By default `ray job stop` kills a driver after 3 seconds, before it has closed its MLflow runs.
_PATIENT = {"RAY_JOB_STOP_WAIT_TIME_S": "60"}


class JobClient:
    def __init__(self, address: str) -> None:
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        if not address.startswith(("http://", "https://")) or has_login(address):
            raise InputError(
                "--address: `submit` takes the URL of Ray's dashboard, without credentials, such "
                "as http://127.0.0.1:8265; on a node of the cluster, use `simtune run --address`"
            )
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
