"""Reports for a sweep's own MLflow run. Each is shown only while its numbers are the current."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import field_validator

from simtune.errors import Damaged
from simtune.store.files import FileRecord, Record, describe_files, digest
from simtune.store.records import SweepRecord
from simtune.store.store import Store

PAGE, TABLE = "report.html", "results.csv"
SHORT = {PAGE, TABLE}
"""What `run` attaches, and what a fuller report on one sweep has too."""
_SHOWN = {"cells", "finals", "metrics", "objectives", "overrides", "primary", "trials"}


class _Report(Record):
    shows: dict[str, str]
    """For each sweep in it, the fingerprint of the record that it was made from."""
    files: dict[str, FileRecord]
    private: bool = False
    """Whether it may hold sentences that nobody has asked to send to another place."""

    @field_validator("files")
    @classmethod
    def _check_names(cls, files: dict[str, FileRecord]) -> dict[str, FileRecord]:
        """The store may be someone else's, and these are read and written by name."""
        if any(name.startswith("/") or ".." in name.split("/") for name in files):
            raise ValueError("a file lies outside the report")
        return files


class _Reports(Record):
    remedy = "delete it, and run `simtune report` again"

    reports: list[_Report]


Files = dict[str, tuple[Path, str]]
"""By name, where each is on this machine, and its checksum."""


def keep_report(
    store: Store, records: Sequence[SweepRecord], source: Path, private: bool = False
) -> None:
    """With the first record's sweep, in place of one on the same records and of outdated ones."""
    name, storage = records[0].name, store.storage
    shows = {record.name: _fingerprints(record)[0] for record in records}
    new = _Report(shows=shows, files=describe_files(source), private=private)
    kept = [r for r in _reports(store, name) if r.shows != new.shows and _is_current(store, r)]
    wanted = {_folder(store, name, report) for report in kept}
    for folder in set(storage.children(store.sweep(name).path / "reports")) - wanted:
        storage.remove(folder)
    for file in new.files:
        storage.put(source / file, _folder(store, name, new) / file)
    storage.write_record(store.sweep(name).path / "reports.json", _Reports(reports=[*kept, new]))


def current_reports(store: Store, record: SweepRecord, with_private: bool) -> list[Files]:
    """Those that were made from this very record, and are whole."""
    return [
        {name: (folder / name, file.sha256) for name, file in report.files.items()}
        for report in _whole_reports(store, record)
        if with_private or not report.private
        for folder in [_folder(store, record.name, report)]
    ]


def has_page(store: Store, record: SweepRecord, private: bool) -> bool:
    """Whether `run` has nothing to add. A page without sentences will not do where they may go."""
    return any(
        report.files.keys() > SHORT or (report.files.keys() == SHORT and report.private == private)
        for report in _whole_reports(store, record)
    )


def _whole_reports(store: Store, record: SweepRecord) -> list[_Report]:
    return [
        report
        for report in _reports(store, record.name)
        if report.shows.get(record.name) in _fingerprints(record)
        and _is_current(store, report)
        and store.storage.fetch_files(_folder(store, record.name, report), report.files)
    ]


def _fingerprints(record: SweepRecord) -> list[str]:
    """Verdicts depend on the question too. The second is for reports of the first release."""
    return [digest(record.model_dump_json(include=_SHOWN | more)) for more in ({"question"}, set())]


def _is_current(store: Store, report: _Report) -> bool:
    try:
        return all(
            any(shown in _fingerprints(record) for record in store.sweep(name).records())
            for name, shown in report.shows.items()
        )
    except Damaged:  # another sweep's fault must not keep this one out of MLflow
        return False


def _reports(store: Store, name: str) -> list[_Report]:
    record = store.storage.read_record(store.sweep(name).path / "reports.json", _Reports)
    return record.reports if record else []


def _folder(store: Store, name: str, report: _Report) -> Path:
    return store.sweep(name).path / "reports" / digest(report.shows)
