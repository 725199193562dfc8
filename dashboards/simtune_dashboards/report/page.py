"""The report as one HTML file that needs no network."""

import re
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from simtune._shared import marked
from simtune.stored import SweepRecord
from simtune_dashboards import verdicts
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.explorer import detector_examples, explorer_data
from simtune_dashboards.report.plots import plot, study_plots
from simtune_dashboards.studies import optuna_studies


def is_report(records: Sequence[SweepRecord] | None) -> Callable[[Path], bool]:
    """Tells a report of these sweeps, or without them any report."""
    title = re.escape(escape(_title(records))) if records else ".*"
    return marked(rf"\A\s*<!doctype html>[\s\S]*\n<title>{title} · simtune</title>\n")


def _title(records: Sequence[SweepRecord]) -> str:
    return ", ".join(record.name for record in records)


def render_page(content: Content) -> str:
    files = resources.files(__package__)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"plot": plot, "plotly_json": _json}
    studies = {
        study.study_name: list(
            study_plots(study, {n: record.metrics[n].label for n in record.objectives})
        )
        for record in content.records
        for study in optuna_studies(record).values()
    }
    return environment.from_string(files.joinpath("page.html").read_text("utf-8")).render(
        title=_title(content.records),
        content=content,
        verdicts=verdicts.in_words(content.comparisons),
        studies=studies,
        detector=detector_examples(content.curves, content.sentences),
        explorer=explorer_data(content.curves, content.sentences),
        style=Markup(files.joinpath("page.css").read_text("utf-8")),
        scripts=[
            Markup(get_plotlyjs()),
            *(
                Markup(files.joinpath(name).read_text("utf-8"))
                for name in ("page.js", "explorer.js")
            ),
        ],
    )


def _json(figure: dict[str, Any]) -> str:
    """For an attribute, where the template escapes it like any other text."""
    return str(to_json_plotly(figure))
