"""A stage's result is stored under its key, so all that it reads must be what the key says."""

import socket

from simtune.engine.job import Job
from simtune.errors import InputError
from simtune.plugins import check_code, use_code
from simtune.store.files import checksum, file_version
from simtune.store.provenance import code_version
from simtune.store.store import Store


class Inputs:
    def __init__(self, job: Job, store: Store) -> None:
        if job.code not in (None, code_version()):
            raise InputError(
                f"{socket.gethostname()} has simtune {code_version()}, and the driver has "
                f"{job.code}; install the same on every node"
            )
        use_code(job.import_folders, job.modules)
        self._job = job
        self.paths = {name: store.attempt(ref).result() for name, ref in job.input_stages.items()}
        self._local = {} if job.code else job.files
        self._versions = {n: file_version(p) for n, p in self._local.items() if p.is_file()}
        for name, path in job.files.items():
            self.paths[name] = store.kept_file(job.inputs[name], path.name) if job.code else path
        self.check()

    def check(self) -> None:
        """Call this before anything that was made from them counts as done."""
        check_code(self._job.modules)
        for name, path in self._local.items():
            if not path.is_file() or checksum(path) != self._job.inputs[name]:
                raise InputError(f"{path} changed while the sweep was running; run it again")
            # It may have been other for a while. This counts as a crash, and so is tried again.
            if file_version(path) != self._versions.get(name):
                raise RuntimeError(f"{path} was written to while it was being read")
