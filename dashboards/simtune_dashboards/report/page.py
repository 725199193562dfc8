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
from simtune.comparing.curves import Curve
from simtune.stored import SweepRecord
from simtune_dashboards import verdicts
from simtune_dashboards.glossary import arrow, explained, heading
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.explorer import detector_examples, explorer_data
from simtune_dashboards.report.figures import Figure
from simtune_dashboards.report.findings import leading
from simtune_dashboards.report.map_plots import plot_map
from simtune_dashboards.report.maps import Map
from simtune_dashboards.report.plots import plot, study_plots, too_few_trials
from simtune_dashboards.studies import optuna_studies
from simtune_dashboards.tables import winners
from simtune_dashboards.wording import next_step, sentence


def is_report(records: Sequence[SweepRecord] | None) -> Callable[[Path], bool]:
    """Tells a report of these sweeps, or without them any report."""
    title = re.escape(escape(_title(records))) if records else ".*"
    return marked(rf"\A\s*<!doctype html>[\s\S]*\n<title>{title} · simtune</title>\n")


def _title(records: Sequence[SweepRecord]) -> str:
    return ", ".join(record.name for record in records)


def render_page(content: Content, with_text: bool = True) -> str:
    """Without `with_text`, it has no sentence of the user's data."""
    return _render(content, content.curves if with_text else [], None)


def render_public_page(content: Content) -> str:
    """It has no sentence of the user's data. Pictures save the megabytes of Plotly's script."""
    from simtune_dashboards.report.pictures import Pictures

    return _render(content, [], Pictures(content.all_figures()).address)


def _render(
    content: Content, quoted: Sequence[Curve], picture: Callable[[Figure | Map], str] | None
) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"plot": _plot, "plotly_json": to_json_plotly, "with_code": _with_code}
    environment.filters |= {"heading": heading, "arrow": arrow, "explained": explained}
    studies = {
        study.study_name: (
            list(study_plots(study, {n: record.metrics[n].label for n in record.objectives})),
            too_few_trials(study),
        )
        for record in ([] if picture else content.records)
        for study in optuna_studies(record).values()
    }
    return environment.from_string(str(_asset("page.html"))).render(
        title=_title(content.records),
        content=content,
        verdicts=[(sentence(each), next_step(each)) for each in leading(content.comparisons)],
        by_label={metric.label: metric for metric in content.terms.values()},
        winners=[line for record in content.records for line in winners(record)],
        leads=verdicts.leads(content.comparisons),
        studies=studies,
        detector=detector_examples(quoted, content.sentences),
        explorer=explorer_data(quoted, content.sentences),
        style=_asset("page.css"),
        picture=picture,
        scripts=(
            [_asset("page.js")]
            if picture
            else [Markup(get_plotlyjs()), _asset("page.js"), _asset("explorer.js")]
        ),
    )


def _plot(figure: Figure | Map) -> dict[str, Any]:
    return plot(figure) if isinstance(figure, Figure) else plot_map(figure)


def _with_code(text: str) -> Markup:
    """For our own advice, in which backticks hold what is to be typed."""
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(text))))


def _asset(name: str) -> Markup:
    return Markup(resources.files(__package__).joinpath(name).read_text("utf-8"))
