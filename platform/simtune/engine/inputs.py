"""A stage's result is stored under its key, so all that it reads must be what the key says."""

import socket
from pathlib import Path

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
        self.paths: dict[str, Path] = {}
        self._versions: dict[str, tuple[int, ...]] = {}
        for name in job.stages:
            self.paths[name] = store.attempt(job.input_refs[name]).result()
        for name, file in job.files.items():
            self.paths[name] = file.path or store.kept_file(job.input_refs[name], file.name)
            if file.path and file.path.is_file():
                self._versions[name] = file_version(file.path)
        self.check()

    def check(self) -> None:
        """Call this before anything that was made from them counts as done."""
        check_code(self._job.modules)
        for name in (name for name, file in self._job.files.items() if file.path):
            path = self.paths[name]
            if not path.is_file() or checksum(path) != self._job.input_refs[name]:
                raise InputError(f"{path} changed while the sweep was running; run it again")
            # It may have been other for a while. This counts as a crash, and so is tried again.
            if file_version(path) != self._versions.get(name):
                raise RuntimeError(f"{path} was written to while it was being read")
