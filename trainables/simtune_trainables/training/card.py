"""The model card of an export. It is for others to read, so only chosen fields go into it."""

import importlib.metadata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from simtune._shared import markdown_text
from simtune.stored import Home, ModelRecord, SweepRecord, stage_input
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.formats import ADAPTER_CONFIG
from simtune_trainables.models.folder import CARD_FILE, CARD_MARK, Description, languages_of
from simtune_trainables.models.usage import Usage
from simtune_trainables.rules.base import Rule
from simtune_trainables.rules.catalogue import read_rule

_NOTES = ("corpus", "noise", "overlap", "beam", "warning", "latency_unit", "aligner")
"""Beside these, the signatures. None of them quotes a sentence or a path."""
_MEANINGS = {
    "bleu": "overlap with the reference translation, in words",
    "chrf": "overlap with the reference translation, in characters",
    "al": "average lagging, or how many source words the output is behind",
    "hr": "hallucination rate, the percent of output words that align to no source word",
    "csd": "how unevenly the model attends to the source",
    "s_faith": "the mean log-probability of the reference",
    "length_ratio": "the output's length, divided by the reference's",
    "empty": "the percent of outputs without a word",
    "repetition": "the percent of outputs that repeat themselves",
}


def write_card(
    folder: Path,
    model: str,
    scored: tuple[SweepRecord, ModelRecord] | None,
    average: int,
    home: Home,
) -> None:
    """Into the `folder` that `model` has been exported to, whole or as an adapter."""
    described, rule = Description.of_named(model, home), Usage.open(folder).rule
    is_adapter, is_stored = (folder / ADAPTER_CONFIG).is_file(), not Path(model).is_dir()
    corpus = stage_input(model, "corpus", home) if is_stored else None
    facts = {
        "mark": CARD_MARK,
        "version": importlib.metadata.version("simtune"),
        "id": model if is_stored else None,
        "languages": languages_of(model, home),
        "policy": described.policy.type,
        "rule": rule and rule.type,
        "latency": (rule or described.policy).default_latency(),
        "marker": described.marker,
        "base": described.section.get("name"),
        "revision": described.section.get("revision"),
        "pairs": corpus and len(Corpus(corpus).lengths),
        "is_adapter": is_adapter,
        "average": average,
    }
    if scored:
        record, final = scored
        scored_rule = (given := final.settings.get("test_policy")) and read_rule(given)
        same_rule = is_adapter or _decisions(scored_rule) == _decisions(rule)
        latencies = [row.latency for row in final.rows]
        if same_rule and latencies and facts["latency"] not in latencies:
            facts["latency"] = latencies[0]
        facts |= {
            "sweep": record.name,
            "final": final,
            "scored_under": None if same_rule else _decisions(scored_rule) or "its own policy",
            "metrics": {n: m for n, m in record.metrics.items() if not (m.footnote or m.table)},
            "meanings": _MEANINGS,
            "splits": dict(_splits(final)),
            "notes": {t: n for t, n in final.notes.items() if t in _NOTES or "signature" in t},
        }
    loader = jinja2.PackageLoader("simtune_trainables", "training")
    templates = jinja2.Environment(
        loader=loader, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    templates.filters["text"] = markdown_text
    card = templates.get_template("card.md.jinja").render(facts)
    (folder / CARD_FILE).write_text(card, encoding="utf-8")


def _decisions(rule: Rule | None) -> str | None:
    """All that a rule's outputs depend on, at a given latency."""
    if rule is None:
        return None
    settings = rule.model_dump(exclude={"type", "latency"})
    return f"the rule {rule.type} ({', '.join(f'{k}: {v}' for k, v in settings.items())})"


def _splits(final: ModelRecord) -> Iterator[tuple[str, str]]:
    """What each was read from: a named corpus, or files without their folders."""
    data = final.settings["data"]
    named = {"train": data["train"], "valid": data["valid"]} | (data["test"] or {"test": None})
    for name, given in named.items():
        split: Mapping[str, Any] = given or {"corpus": data["corpus"]}
        files = filter(None, [split.get("file"), split.get("source"), *split.get("target", ())])
        if corpus := split.get("corpus"):
            part = split.get("split") or (name if name in ("train", "valid") else "test")
            yield name, f"the {part} part of the corpus {corpus}"
        elif names := [Path(file).name for file in files]:
            yield name, ", ".join(names)
