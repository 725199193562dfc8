"""Where a sweep's file lies, so that two projects that use one name do not become one sweep."""

import contextlib
import os
from pathlib import Path

from simtune.errors import Damaged, InputError
from simtune.store.files import checksum
from simtune.store.records import Origin
from simtune.store.store import Store
from simtune.sweep.extending import Layer, sweep_tree, with_extended
from simtune.sweep.load import Sweep
from simtune.sweep.reader import is_shipped

_JOB_FOLDER = "working_dir_files"


def origin_of(sweep: Sweep) -> Origin | None:
    """`sweep` has been laid out, so that it knows its files."""
    if sweep.unpacked:
        return sweep.unpacked.origin
    # Ray unpacks a job's working directory in another place after every edit.
    if sweep.location is None or _JOB_FOLDER in sweep.location.parts:
        return None
    files = {str(path): sha256 for path, sha256 in sweep.checksums.items()}
    return Origin(path=str(sweep.location), name=str(sweep.written["name"]), files=files)


def check_origin(sweep: Sweep, store: Store) -> None:
    """Refuse to replace the results of another sweep. A project that has moved is no other."""
    folder, records = store.sweep(sweep.name), []
    with contextlib.suppress(Damaged):  # the run writes them anew
        records = folder.records()
    if records and records[-1].name != sweep.name:
        raise InputError(
            f"{store.address} has a sweep {records[-1].name}, and its disk cannot tell that name "
            f"from {sweep.name}; give this sweep another `name`"
        )
    origin = records[-1].origin if records and not sweep.unpacked else None
    if origin and (difference := _difference(sweep, origin)):
        raise InputError(
            f"{store.address} has a sweep {sweep.name} from {origin.path}, and {difference}. To "
            f"keep both, give {sweep.path} another `name` or use another --home. To go on with "
            "this one in its place, first delete or rename that file."
        )


def _difference(sweep: Sweep, origin: Origin) -> str | None:
    other, own = Path(origin.path), sweep.location
    try:
        if not other.is_file() or (own and (other.samefile(own) or is_shipped(other, own))):
            return None
        written = sweep_tree(with_extended(Layer.read(other))).plain()
    except (InputError, OSError):
        unchanged = own and origin.files.get(origin.path) == sweep.checksums[own]
        return None if unchanged else "that file cannot be read to compare the two"
    if str(written["name"]) != origin.name:
        return None  # it has given the name up
    if written | {"name": None} != sweep.written | {"name": None}:
        return "that file differs from this one"
    for path, sha256 in sweep.checksums.items():
        twin = other.parent / os.path.relpath(path, sweep.folder)
        with contextlib.suppress(OSError):
            if path != own and checksum(twin) != sha256:
                return f"its {os.path.normpath(twin)} differs from {path}"
    return None
