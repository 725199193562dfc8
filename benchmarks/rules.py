"""The test-time rules on an offline model, with and without an end mark on unfinished sources.

By default the model is the untouched T5-small, and the text is Multi30k's validation set.
"""

import argparse
import tempfile
import time
from pathlib import Path

from common import Builder, graph_of
from simtune._shared import corpus_scores
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.text import translate
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.sentences import output_statistics
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.models.model import open_named
from simtune_trainables.rules.catalogue import RULES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--model", help="An exported offline model, German to English.")
    options = parser.parse_args()
    source, target = ("de", "en") if options.model else ("en", "de")
    config = {
        "data": {"corpus": "multi30k", "source": source, "target": target},
        "base": {"model": options.model}
        if options.model
        else {"huggingface": "google-t5/t5-small"},
        "train.updates": 0,
    }
    graph = graph_of(config, trainable="attribution", variants={"base": {}})
    with tempfile.TemporaryDirectory() as scratch:
        builder = Builder(Path(scratch))
        model = open_named(builder.build(graph.model), None)
        text = ParallelText.open(builder.build(graph.rows[0].scores[0].inputs["text"]))
        lines, references = (spread(text.lines(n), text.length, options.sentences) for n in (0, 1))
    rules = [RULES[name](type=name, end_mark=mark) for name in RULES for mark in (True, False)]
    print("rule             end mark   BLEU     AL  CPU seconds a sentence")
    for rule in (None, *rules):
        driven, began = model.driven_by(rule), time.process_time()
        outputs = translate(driven, lines, driven.latency(None))
        seconds = (time.process_time() - began) / len(lines)
        statistics, _ = output_statistics(SystemOutput(lines, outputs, [references]), False, "13a")
        scores = corpus_scores(statistics, METRICS)
        name, mark = (rule.type, rule.end_mark) if rule else ("whole sentences", "")
        row = f"{name:16} {mark!s:8} {scores['bleu']:6.1f} {scores['al']:6.2f} {seconds:7.3f}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
