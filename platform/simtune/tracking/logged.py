"""A run as MLflow has it, and how it differs from the planned one. This imports no MLflow."""

import json
import os
import urllib.parse
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

from simtune.store.files import digest
from simtune.tracking.attachments import SHORT
from simtune.tracking.layout import Run

# The UI hides tags with this prefix.
IDENTITY = "mlflow.simtune.identity"
STORE = "mlflow.simtune.store"
CONTENT = "mlflow.simtune.content"
CURVE = "mlflow.simtune.curve"
"""The time of its curve's first point, and the last step that was sent."""
FILES = "mlflow.simtune.files"
REPORTS = "mlflow.simtune.attached"
TAGS = "mlflow.simtune.tags"
"""Which of its tags are simtune's, and not the user's."""
PARENT = "mlflow.parentRunId"
TABLES = "mlflow.loggedArtifacts"
"""The artifacts that the UI shows as tables."""
TRANSLATIONS = "translations.json"


@dataclass
class LoggedRun:
    run_id: str
    status: str
    artifacts: str
    tags: dict[str, str]
    started: int = 0
    """In milliseconds."""
    metrics: dict[str, float] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    """Metrics of which an earlier writer may have sent more points than its tag says."""

    def has_values(self, run: Run, parent: "LoggedRun | None") -> bool:
        return (
            self.tags.get(CONTENT) == run.content
            and self.status == run.status != "RUNNING"
            and self.tags.get(PARENT) == (parent.run_id if parent else None)
        )

    @property
    def tables(self) -> list[dict[str, str]]:
        return list(json.loads(self.tags.get(TABLES, "[]")))

    @property
    def has_translations(self) -> bool:
        return any(table.get("path") == TRANSLATIONS for table in self.tables)

    def has_files(self, run: Run, look: bool) -> bool:
        """`look` is for an MLflow whose folders are this machine's."""
        if not (run.files or run.sentences):
            return True
        folder = local_folder(self.artifacts) if look else None
        names = [*run.files, *([TRANSLATIONS] if run.sentences and self.has_translations else [])]
        there = folder is None or all(os.path.isfile(folder / n) for n in names)  # noqa: PTH113
        return there and self.tags.get(FILES) == run.files_checksum

    def has_too_much(self, run: Run) -> bool:
        """Whether it shows a report or a value that no longer holds. MLflow cannot drop those."""
        undefined = (name for name, value in run.metrics.items() if value is None)
        outdated = run.status == "FINISHED" and not self.metrics.keys().isdisjoint(undefined)
        return outdated or not set(self.tags.get(REPORTS, "").split()) <= set(report_marks(run))


def report_marks(run: Run) -> list[str]:
    """By their files' names alone, since a report with the same ones overwrites another whole.

    So does a report that has the page and the table among more files.
    """
    parts = (part for report in run.reports for part in (report, report.keys() & SHORT))
    return list(dict.fromkeys(digest(sorted(part))[:12] for part in parts if part))


def local_folder(uri: str) -> Path | None:
    parts = urllib.parse.urlsplit(uri)
    return Path(urllib.request.url2pathname(parts.path)) if parts.scheme in ("", "file") else None
