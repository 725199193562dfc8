"""Files for a sweep's own MLflow run, such as its report."""

from pathlib import Path

from simtune.store.files import FileRecord, Record, describe_files
from simtune.store.store import SweepFolder


class _Attachments(Record):
    files: dict[str, FileRecord]


def keep_attachments(sweep: SweepFolder, source: Path) -> None:
    """They take the place of any others."""
    files, storage = describe_files(source), sweep.storage
    storage.remove(sweep.path / "attachments")
    for name in files:
        storage.put(source / name, sweep.path / "attachments" / name)
    storage.write_record(sweep.path / "attachments.json", _Attachments(files=files))


def attachments(sweep: SweepFolder) -> tuple[Path, dict[str, FileRecord]]:
    """Their folder, and those of them that are whole in it."""
    record = sweep.storage.read_record(sweep.path / "attachments.json", _Attachments)
    folder, files = sweep.path / "attachments", record.files if record else {}
    return folder, {n: f for n, f in files.items() if sweep.storage.fetch(folder / n, f.sha256)}
