"""The page that says which of a paper's files to start with, and how its numbers were made."""

import textwrap
from collections.abc import Iterator, Sequence

from simtune._shared import markdown_text
from simtune.comparing.comparison import Comparison
from simtune.evidence.inference import RESAMPLES
from simtune.stored import SweepRecord
from simtune_dashboards import tables, verdicts, wording
from simtune_dashboards.formats import latex_text
from simtune_dashboards.glossary import capital, counted, heading, in_full, listed
from simtune_dashboards.published import UNTESTED, citations
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.figures import Figure
from simtune_dashboards.report.findings import leading
from simtune_dashboards.report.maps import Map
from simtune_dashboards.tables import Table

FILE, HEADING = "index.md", "# Figures and tables from simtune"
_FIRST_TABLES = {
    "ablation": "The table of results, with all systems side by side.",
    "verdicts": "Each difference, with its interval and its verdict.",
    "exploratory": "Differences with their intervals. None of them was tested.",
}


def index_page(content: Content, figures: dict[str, Figure | Map], grids: dict[str, Table]) -> str:
    """The figures and the tables are given by the stems of their files."""
    main = next((stem for stem, figure in figures.items() if figure is content.main_figure), None)
    start = {f"figures/{main}.pdf": "The main figure. Its caption is below."} if main else {}
    start |= {f"tables/{stem}.tex": why for stem, why in _FIRST_TABLES.items() if stem in grids}
    start |= {f"tables/{s}.tex": f"{t.title}." for s, t in grids.items() if s not in _FIRST_TABLES}
    found = map(wording.sentence, leading(content.comparisons))
    paragraph = " ".join(_methods(content))
    methods = textwrap.wrap(paragraph, 96, break_long_words=False, break_on_hyphens=False)
    sections = {
        HEADING: _paragraphs([content.summary.question, *content.alerts]),
        "## Start with these": _files(list(start.items())[:3]),
        "## What was found": _paragraphs(list(found) or [content.summary.remark]),
        "## The main figure in LaTeX": main and _float(main, figures[main]),
        "## Methods": _verbatim(methods),
        "## All figures": figures
        and "Each is there as PDF and SVG, with its numbers as CSV.\n\n"
        + _files([(f"figures/{s}.pdf", figure.caption) for s, figure in figures.items()]),
        "## All tables": "Each is there as LaTeX, Markdown and CSV. The LaTeX needs `booktabs`.\n\n"
        + _files([(f"tables/{stem}.tex", table.title) for stem, table in grids.items()]),
        "## The search": any(record.trials for record in content.records)
        and "`optuna-dashboard optuna.log` shows its trials.",
    }
    return "\n\n".join(f"{title}\n\n{text}" for title, text in sections.items() if text) + "\n"


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(map(markdown_text, texts))


def _files(files: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"- `{name}`: {markdown_text(about)}" for name, about in files)


def _float(stem: str, figure: Figure | Map) -> str:
    lines = [
        r"\begin{figure}",
        r"  \centering",
        rf"  \includegraphics[width=\columnwidth]{{figures/{stem}.pdf}}",
        rf"  \caption{{{latex_text(figure.caption)}}}",
        r"\end{figure}",
    ]
    return _verbatim(lines)


def _verbatim(lines: Sequence[str]) -> str:
    """To be copied, also from the file's raw text."""
    return "\n".join(f"    {line}" for line in lines)


def _methods(content: Content) -> Iterator[str]:
    yield f"Results were computed with simtune {content.versions}."
    for record in content.records:
        yield from _of_sweep(record, content)
    for metric in content.terms.values():
        if metric.meaning and (metric.spelt or metric in content.summary.metrics.values()):
            yield f"{heading(metric)} is {metric.meaning}."
    yield from _statistics([each for each in leading(content.comparisons) if each.estimate])
    if content.cited:
        yield f"Systems that are marked as cited have published numbers. {UNTESTED}"
        yield from citations(content.cited)


def _of_sweep(record: SweepRecord, content: Content) -> Iterator[str]:
    curves = [curve for curve in content.curves if curve.record is record]
    if not curves:
        return
    counts = sorted({1 if curve.fixed else len(curve.seeds) for curve in curves})
    seeds = f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "seed")
    yield f"In {record.name}, each system has {seeds} and is scored on {content.data(curves)}."
    if record.trials:
        goals = listed([in_full(record.metrics[name]) for name in record.objectives])
        yield f"Optuna ran {counted(len(record.trials), 'trial')} on validation data, for {goals}."
        yield from tables.winners(record)
    splits = {row.split for curve in curves for row in curve.points[0].rows[curve.seeds[0]]}
    rows = [(model, row) for model in record.finals for row in model.rows if row.split in splits]
    labels = {name: metric.label for name, metric in (record.unreported | record.metrics).items()}
    for topic, text in tables.facts(record, rows):
        if topic != "warning":
            subject = " ".join(labels.get(word) or word for word in topic.split("_"))
            yield f"{capital(tables.noted(subject, text)).removesuffix('.')}."


def _statistics(compared: Sequence[Comparison]) -> Iterator[str]:
    if axes := list(dict.fromkeys(each.axis for each in compared if each.latencies)):
        yield (
            f"Systems are compared at equal {listed(axes)}: both curves are interpolated linearly, "
            "and their difference is averaged over the range that both cover."
        )
    if any(each.sentences for each in compared):
        yield f"The systems share {RESAMPLES:,} bootstrap resamples of each test set."
    if any(each.seeds > 1 for each in compared):
        yield "They are paired by seed, and the noise of seeds enters through Student's t."
    if compared:
        yield verdicts.coverage(compared)
    tests = [each.decision for each in compared if each.decision and wording.has_amount(each)]
    if len(tests) > 1:
        yield "A sweep's tests share a level of 5% by Holm's method (Bretz et al. 2009)."
    if any(test.question.looks.count > 1 for test in tests):
        yield "Each test's level is lowered for repeated looks at the seeds, after Pocock (1977)."
