"""A made-up Chinese to English system, with all that a report can show of a real one.

Sentence n scores n + 2·gain + k in BLEU, and gain·seed / 10 more. Its robustness is 50 + n.
"""

import base64
import json
from dataclasses import replace

import numpy as np

from papers.recipe import keep
from simtune.recipe import (
    Diverged,
    Evaluate,
    Figure,
    Graph,
    Metric,
    Progress,
    Row,
    Settings,
    Stage,
    ratio,
    write_curves,
    write_details,
    write_scores,
)
from simtune_trainables.metrics.catalogue import METRICS as REAL

SENTENCES, WORDS = 12, ["the", "cat", "eats", "fish"]
_DRAWN = (Figure("shift", "Place", "Robustness"),)
METRICS = {name: replace(REAL[name], score=ratio, beside=()) for name in ("bleu", "al", "hr")}
METRICS["robustness"] = Metric("Robustness", "max", table="Insertions", figures=_DRAWN)


class Config(Settings):
    gain: float = 0
    offline: bool = False


class Asked(Evaluate):
    metrics: tuple[str, ...] = ("bleu", "al", "hr")

    def added_metrics(self):
        return {"robustness": METRICS["robustness"]}


class Subtitles:
    settings, evaluate, metrics, latency_keys = Config, Asked, METRICS, frozenset()

    def graph(self, settings, seed, evaluate, final):
        values = {"gain": settings.gain, "seed": seed}
        model = Stage("training", 1, f"{__name__}:train", values, training=True)

        def row(test, k):
            scores = Stage("scoring", 1, f"{__name__}:score", {"test": test, "k": k}, {"in": model})
            return Row(test, k, (scores,))

        tests, ks = ("valid", "新闻", "talks")[: 3 if final else 1], (1, 3)
        return Graph(
            model, tuple(row(t, k) for t in tests for k in ((None,) if settings.offline else ks))
        )


class WithLayers(Config):
    layers: tuple[str, ...] = ()


class Layered(Subtitles):
    """With layers to choose, and a metric that tables scale: CSD is 1/16."""

    settings, metrics = WithLayers, METRICS | {"csd": REAL["csd"]}

    def graph(self, settings, seed, evaluate, final):
        graph = super().graph(settings, seed, evaluate, final)
        csd = Stage("attention", 1, f"{__name__}:attend", {"layers": list(settings.layers)})
        rows = (Row(row.split, row.latency, (*row.scores, csd)) for row in graph.rows)
        return Graph(graph.model, tuple(rows))


def attend(settings, workspace):
    statistics = {"csd": np.tile([1 / 16, 1], (SENTENCES, 1))}
    yield Progress(metrics=write_scores(workspace.out, statistics, REAL))


def train(settings, workspace):
    if settings["gain"] > 5:
        raise Diverged("损失 is not finite")
    yield from keep(settings, workspace)


def score(settings, workspace):
    model = json.loads((workspace.inputs["in"] / "kept.json").read_text())
    gain, seed, k, n = (
        model["gain"],
        model["seed"] % 1000,
        settings["k"] or 40,
        np.arange(SENTENCES),
    )
    values = {
        "bleu": n + 2 * gain + min(k, 5) + gain * seed / 10,
        "al": np.full(SENTENCES, k),
        "hr": 25.0 * (n < seed),
        "robustness": 50 + n,
    }
    sources = [f"{settings['test']}猫吃鱼{each}" for each in n]
    details = {
        "source": sources,
        "source_words": list(map(list, sources)),
        "output": [" ".join(WORDS)] * SENTENCES,
        "words": [WORDS] * SENTENCES,
        "unaligned": [[3] * (each < seed) for each in n.tolist()],
        "delays": [[min(k + j, len(source)) for j in range(4)] for source in sources],
        "attention": [base64.b64encode(bytes([200] * 4 * len(s))).decode() for s in sources],
    }
    write_details(workspace.out, details)
    write_curves(workspace.out, {"shift": {"unknown": [[0, 50 + seed], [1, 60 + seed]]}})
    statistics = {name: np.column_stack([v, np.ones(SENTENCES)]) for name, v in values.items()}
    notes = {"bleu_signature": "nrefs:1|tok:13a", "corpus": "it is synthetic"}
    yield Progress(metrics=write_scores(workspace.out, statistics, METRICS), notes=notes)
