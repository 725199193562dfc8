"""The page and the table of results that a sweep's run has in MLflow."""

from pathlib import Path

from simtune.stored import PAGE, TABLE, Home, SweepRecord
from simtune_dashboards.formats import table_to_csv
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.page import render_page


def write_attachments(record: SweepRecord, home: Home, folder: Path, with_text: bool) -> None:
    """What `run` attaches. Without `with_text`, the page holds no sentence of the user's data."""
    content = Content([record], None, None, home)
    write_page_and_table(content, render_page(content, with_text), folder)


def write_page_and_table(content: Content, page: str, folder: Path) -> None:
    (folder / PAGE).write_text(page, encoding="utf-8")
    for _, table in (content.sections["numbers"] or content.sections["trials"])[:1]:
        text = table_to_csv(table, "; ".join(content.overrides))
        (folder / TABLE).write_text(text, encoding="utf-8")
