"""A blinded sample for people to judge, and the hallucination rate that their answers give.

An id holds the options of its sample and a hash of its text. So the file is its own key, and
names no system.
"""

import csv
import hashlib
import io
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.comparing.curves import curves_of, flag_of, latency_axis, splits_of, usual_latency
from simtune.comparing.sentences import Sentences
from simtune.evidence.inference import wilson
from simtune.recipe import InputError
from simtune.stored import RowRecord, SweepRecord
from simtune_dashboards.formats import as_text
from simtune_dashboards.tables import UNDEFINED, Table

_ID = re.compile(r"s(\d+)n(\d+)(?:t(\d+))?(?:l(-?[\d.]+))?x[0-9a-f]{10}")
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "1", "1.0", "1,0", "1.00", "1,00", "true"), True),
    **dict.fromkeys(("no", "n", "0", "0.0", "0,0", "0.00", "0,00", "false"), False),
}


@dataclass(frozen=True)
class Design:
    seed: int
    sentences: int
    split: int | None
    """Its place among the sweep's splits, or None for all test sets."""
    latency: float | None

    @property
    def prefix(self) -> str:
        split = "" if self.split is None else f"t{self.split}"
        latency = "" if self.latency is None else f"l{self.latency:.2f}"
        return f"s{self.seed}n{self.sentences}{split}{latency}x"

    @staticmethod
    def of(item_id: str) -> "Design":
        match = _ID.fullmatch(item_id)
        assert match
        seed, count, split, latency = match.groups()
        at = float(latency) if latency else None
        return Design(int(seed), int(count), int(split) if split else None, at)


@dataclass(frozen=True)
class Item:
    id: str
    source: str
    translation: str
    reference: str
    flagged: bool | None
    """By the aligner."""


def draw(record: SweepRecord, design: Design, sentences: Sentences) -> dict[str, list[Item]]:
    """The same sources for each system, at its point nearest the latency. Seeds take turns."""
    splits, flag, systems = splits_of(record), flag_of(record), {}
    split = None if design.split is None else splits[design.split % len(splits)]
    curves = curves_of([record], split)
    axis = latency_axis(curves)
    at = usual_latency(curves) if design.latency is None else round(design.latency, 2)
    for curve in curves:
        point = curve.nearest(axis, at)
        by_seed = [
            [item for row in point.rows[seed] for item in _items(row, flag, design, sentences)]
            for seed in curve.seeds
        ]
        rng = random.Random(design.seed)
        order = sorted(range(len(by_seed[0])), key=lambda _: rng.random())[: design.sentences]
        systems[curve.name_at(point)] = [by_seed[n % len(by_seed)][i] for n, i in enumerate(order)]
    if not any(systems.values()):
        raise InputError(f"{record.name} has no translations yet; run it to its end")
    return systems


def _items(row: RowRecord, flag: str, design: Design, sentences: Sentences) -> Iterator[Item]:
    details, flags = sentences.details(row), sentences.statistics(row).get(flag)
    pairs = zip(details.get("source", []), details.get("output", []), strict=True)
    for index, (source, output) in enumerate(pairs):
        digest = hashlib.sha256(f"{source}\n{output}".encode()).hexdigest()[:10]
        reference = details["reference"][index] if "reference" in details else ""
        flagged = None if flags is None or not flags[index, 1] else bool(flags[index, 0])
        yield Item(design.prefix + digest, source, output, reference, flagged)


def write_sample(path: Path, systems: Mapping[str, Sequence[Item]]) -> int:
    """An output that several systems share is there once. The hashes shuffle the rows."""
    items = sorted({item.id: item for own in systems.values() for item in own}.items())
    # The byte-order mark is what tells a spreadsheet that this is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "source", "reference", "translation", "hallucinated", "comment"])
        for _, item in items:
            writer.writerow(
                [item.id, *map(as_text, (item.source, item.reference, item.translation)), "", ""]
            )
    return len(items)


def read_answers(path: Path) -> dict[str, bool | None]:
    # Ids and answers are ASCII, so the encoding that a spreadsheet chose for the rest is no matter.
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    answers: dict[str, bool | None] = {}
    for line, item_id, written in _cells(text, path):
        place, answer = f"{path}:{line}", _ANSWERS.get(written.lower())
        if not _ID.fullmatch(item_id := item_id.lower()):
            raise InputError(
                f"{place}: {item_id[:40]!r} is not an id of a sample; restore or delete this row"
            )
        if written and answer is None:
            raise InputError(
                f"{place}: hallucinated is {written[:40]!r}; write yes or no, or nothing"
            )
        if answers.get(item_id) not in (None, answer) and answer is not None:
            raise InputError(f"{place}: {item_id} has two answers that differ; keep one")
        answers[item_id] = answers.get(item_id) if answer is None else answer
    if not any(answer is not None for answer in answers.values()):
        raise InputError(f"{path} has no answers; write yes or no in its hallucinated column")
    return answers


def _cells(text: str, path: Path) -> Iterator[tuple[int, str, str]]:
    """Each row's line, id and answer, below the header. That also shows the separator."""
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        for start, (_, row) in enumerate(rows):
            header = [cell.lower() for cell in row]
            if "id" in header and "hallucinated" in header:
                for line, cells in rows[start + 1 :]:
                    if any(cells[len(header) :]):
                        raise InputError(
                            f"{path}:{line}: more cells than the header has; save it as CSV again"
                        )
                    found = dict(zip(header, cells, strict=False))
                    item_id, answer = found.get("id", ""), found.get("hallucinated", "")
                    if (item_id or answer) and item_id.lower() != "id":
                        yield line, item_id, answer
                return
    raise InputError(
        f"{path} has no header with id and hallucinated; keep it, and save as CSV in UTF-8"
    )


def judged_rates(record: SweepRecord, path: Path, sentences: Sentences) -> list[dict[str, Any]]:
    answers = read_answers(path)
    systems = draw(record, Design.of(next(iter(answers))), sentences)
    if strangers := sorted(answers.keys() - {item.id for own in systems.values() for item in own}):
        raise InputError(
            f"{path}: {strangers[0]} is not in this sample of {record.name}; the file mixes "
            "samples, or is of another sweep or another run (see --latest), or the "
            "sweep's results have changed since"
        )
    rows = []
    for name, items in systems.items():
        judged = [item for item in items if answers.get(item.id) is not None]
        count, total = sum(bool(answers[item.id]) for item in judged), len(judged)
        low, high = (100 * end for end in wilson(count, total)) if total else (None, None)
        flags = [item.flagged for item in judged if item.flagged is not None]
        rows.append(
            {
                "system": name,
                "judged": total,
                "unjudged": len(items) - total,
                "hallucinated": count,
                "rate": 100 * count / total if total else None,
                "low": low,
                "high": high,
                "phs": 100 * sum(flags) / len(flags) if flags else None,
                "overrides": record.overrides,
            }
        )
    return rows


def rates_table(name: str, rows: Sequence[Mapping[str, Any]]) -> Table:
    def percent(value: float | None) -> str:
        return UNDEFINED if value is None else f"{value:.1f}"

    header = ["System", "Judged", "Hallucinated %", "95% interval", "PHS (automatic)"]
    lines = []
    for row in rows:
        rate, low, high, phs = (percent(row[name]) for name in ("rate", "low", "high", "phs"))
        lines.append([row["system"], str(row["judged"]), rate, f"{low} to {high}", phs])
    notes = ["Wilson intervals, over sentences. PHS is taken on the same sentences."]
    if unjudged := max(row["unjudged"] for row in rows):
        notes.append(f"Up to {unjudged} sentences a system have no answer, and are left out.")
    return Table(f"{name}: hallucination as people judged it", header, lines, 1, notes)
