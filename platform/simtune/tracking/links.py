"""Addresses within MLflow's UI, and the links in a result's description."""

import re

from simtune.tracking.attachments import PAGE, TABLE
from simtune.tracking.layout import Run
from simtune.tracking.logged import TRANSLATIONS, LoggedRun

DESCRIPTION = "mlflow.note.content"
FOR_MODELS = "workflowType=machine_learning"
"""Without it, the UI has the menus for language-model traces."""
_LEAD = "**Open:** "


def artifact_link(experiment: str, run_id: str, name: str) -> str:
    return f"experiments/{experiment}/runs/{run_id}/artifacts/{name}?{FOR_MODELS}"


def missing_links(experiment: str, run: Run, logged: LoggedRun, sweep: LoggedRun) -> str | None:
    """The description that a result should have, unless it has. What a user wrote there stays."""
    if run.tags["kind"] != "result":
        return None
    files = {"Translations": (logged, TRANSLATIONS)} if logged.has_translations else {}
    files |= {"Report": (sweep, PAGE), "All results": (sweep, TABLE)}
    line = _LEAD + " · ".join(
        f"[{label}](#/{artifact_link(experiment, owner.run_id, name)})"
        for label, (owner, name) in files.items()
    )
    described = logged.tags.get(DESCRIPTION, "")
    own = re.sub(rf"(?m)^{re.escape(_LEAD)}\[.*$", "", described).strip()
    return None if line in described else f"{line}\n\n{own}".strip()
