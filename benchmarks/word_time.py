"""The CPU time of a live word, for each variant of a finished sweep at each of its latencies.

It uses the models of the first seed. They take turns on the same test sentences, one word at a
time and on one thread.
"""

import argparse
import time
from typing import Any

from common import tested_text
from simtune.stored import read_sweep
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.streaming import StreamingTranslator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", default="t5-simultaneous")
    parser.add_argument("--home")
    parser.add_argument("--sentences", type=int, default=20)
    options = parser.parse_args()
    home, finals = options.home, read_sweep(options.sweep, options.home).finals
    systems = {
        (model.cell, row.latency): StreamingTranslator(
            model.id, row.latency, home=home, test_policy=_rule(model.settings)
        )
        for model in finals
        for row in model.rows
        if model.seed == finals[0].seed and row.split == "valid"
    }
    text = ParallelText.open(tested_text(options.sweep, finals[0].id, home))
    seconds, written = dict.fromkeys(systems, 0.0), dict.fromkeys(systems, 0)
    for line in spread(text.sentences(0), text.length, options.sentences):
        for name, translator in systems.items():
            sentence, words, began = translator.start(), line.split(), time.process_time()
            for number, word in enumerate(words, 1):
                written[name] += len(sentence.push(word, last=number == len(words)))
            seconds[name] += time.process_time() - began
    costs = {name: 1000 * seconds[name] / written[name] for name in systems}
    print("variant          latency  ms an output word  times the least")
    for (cell, latency), cost in costs.items():
        print(f"{cell:16} {latency!s:>7} {cost:18.0f} {cost / min(costs.values()):16.2f}")


def _rule(settings: dict[str, Any]) -> dict[str, Any] | None:
    """Without its latency, which each row has for itself."""
    rule = settings.get("test_policy")
    return rule and {key: value for key, value in rule.items() if key != "latency"}


if __name__ == "__main__":
    main()
