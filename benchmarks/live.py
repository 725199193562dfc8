"""Push sentences word by word into one stream, with no sign of where they end but their full stops.

It compares the text with that of `translate`, and measures each word's time and the memory. By
default the model is the quick start's baseline, and the text is from its synthetic corpus.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from common import Builder, graph_of
from simtune_trainables.data.text import read_lines
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.text_stream import source_words
from simtune_trainables.streaming import StreamingTranslator

BASELINE = {
    "data": {"corpus": "toy", "source": "de", "target": "en"},
    "model": {"preset": "micro"},
    "policy": {"type": "multipath"},
    "kd.enabled": False,
}


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def measure(translator: StreamingTranslator, lines: list[str], latency: float) -> None:
    model, stream = translator.model, translator.stream()
    sources = [source_words(line, model.tokenizer) for line in lines]
    outputs, seconds, memory = [], [], []
    for words in sources:
        written = []
        for word in words:
            began = time.perf_counter(), time.process_time()
            written += stream.push(word)
            seconds.append((time.perf_counter() - began[0], time.process_time() - began[1]))
        outputs.append("".join(written))
        memory.append(resident_megabytes())
    expected = translate(model, lines, model.latency(latency))
    same = early = 0
    for words, output, batch in zip(sources, outputs, expected, strict=True):
        text = batch.text.replace(" ", "")
        same += output == text
        read = max(batch.delays or [0])
        early += output != text and output.startswith(text) and read < len(words)
    print(f"latency {latency:g}: {len(lines):,} sentences, {len(seconds):,} words")
    print(f"  the text of translate: {same}")
    print(f"  that text and more, since the model ended before the source did: {early}")
    print(f"  another text: {len(lines) - same - early}")
    for name, times in zip(("wall", "CPU"), 1000 * np.array(seconds).T, strict=True):
        median, slow = np.percentile(times, [50, 99])
        print(f"  {name} time a word: median {median:.1f} ms, 99th percentile {slow:.1f} ms")
    tenth = len(memory) // 10
    print(f"  memory: {memory[tenth]:.1f} MB after a tenth, {memory[-1]:.1f} MB in the end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--latency", type=float, nargs="+", default=[3, 1])
    parser.add_argument("--model", help="An id or an exported folder.")
    parser.add_argument("--source", type=Path, help="A file with a sentence on each line.")
    options = parser.parse_args()
    toy = (source for split in ("test", "valid", "train") for source, _ in toy_pairs(split))
    lines = list(filter(None, read_lines(options.source, "source") if options.source else toy))
    with tempfile.TemporaryDirectory() as scratch:
        model = options.model or Builder(Path(scratch)).build(graph_of(BASELINE).model)
        for latency in options.latency:
            measure(StreamingTranslator(model, latency), lines[: options.sentences], latency)


if __name__ == "__main__":
    main()
