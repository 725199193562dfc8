"""Send a run's files to where its experiment keeps them."""

import json
import shutil
import tempfile
import urllib.parse
from pathlib import Path

from mlflow import MlflowClient

from simtune.credentials import public_address
from simtune.errors import StoreError
from simtune.store.store import Store
from simtune.tracking.destination import origin
from simtune.tracking.layout import Run
from simtune.tracking.logged import FILES, REPORTS, TABLES, TRANSLATIONS, LoggedRun, report_marks
from simtune.tracking.translations import translations_table


def send_files(store: Store, client: MlflowClient, logged: LoggedRun, run: Run) -> str | None:
    """Returns why they could not be sent, if so."""
    if logged.has_files(run, look=not client.tracking_uri.startswith("http")):
        return None
    place = public_address(logged.artifacts).removesuffix(f"/{logged.run_id}/artifacts")
    if _leads_elsewhere(logged.artifacts, client.tracking_uri):
        return f"it has the runs, but no file was sent to {place}, which is another server"
    try:
        table = translations_table(store, run.sentences)
    except StoreError as error:
        return f"it has the runs, but not the translations of {run.name}: {error}"
    # First, so that a report that arrives in part is also known to be there.
    set_tag(client, logged, REPORTS, " ".join(report_marks(run)))
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        for name, document in run.documents.items():
            text = json.dumps(document, ensure_ascii=False, indent=2)
            Path(scratch, name).write_text(text, encoding="utf-8")
        if table:
            Path(scratch, TRANSLATIONS).write_text(json.dumps(table, ensure_ascii=False), "utf-8")
        for report in run.reports:
            for name, (path, _) in report.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, Path(scratch, name))
        try:
            if table or run.files:
                client.log_artifacts(logged.run_id, scratch)
        except Exception as error:
            return f"it has the runs, but {place} takes no files: {error}"
    if table and not logged.has_translations:
        tables = [*logged.tables, {"path": TRANSLATIONS, "type": "table"}]
        set_tag(client, logged, TABLES, json.dumps(tables))
    set_tag(client, logged, FILES, run.files_checksum)
    return None


def _leads_elsewhere(artifacts: str, tracking: str) -> bool:
    """Anyone can make an experiment, and MLflow sends the login to any web address in one."""
    parts = urllib.parse.urlsplit(artifacts)
    if parts.scheme == "mlflow-artifacts" and parts.netloc:
        parts = parts._replace(scheme=origin(tracking)[0])
    elif parts.scheme not in ("http", "https"):
        return parts.scheme in ("runs", "models")  # these stand for any other address
    return origin(parts.geturl()) != origin(tracking)


def set_tag(client: MlflowClient, logged: LoggedRun, key: str, value: str) -> None:
    if logged.tags.get(key, "") != value:
        client.set_tag(logged.run_id, key, value)
        logged.tags[key] = value
