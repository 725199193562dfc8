"""A sweep of made-up outputs in Chinese and English, with awkward text in names and sentences."""

import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from lab import run_here
from papers.browsing import program

AWKWARD = "</script><b>x</b> =SUM(A1) 50% & a_b"
_ENTRIES = "猫cat 狗dog 鱼fish 鸟bird 马horse 牛cow 羊sheep 花flower 树tree 山hill 水water 火fire"
WORDS = {entry[0]: entry[1:] for entry in _ENTRIES.split()}
SENTENCES = 120


@dataclass
class Scored:
    home: Path
    folder: Path
    sweep: dict
    sources: list
    references: list
    outputs: dict
    """By system and k."""
    odd: str = AWKWARD


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "google-chrome"))


def _write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)


@pytest.fixture(scope="session")
def scored(tmp_path_factory):
    """`baseline` invents words at a rate that falls with k. `better` does so a third as often."""
    folder, rng = tmp_path_factory.mktemp("scored"), random.Random(0)
    sources = ["".join(rng.sample(list(WORDS), rng.randint(7, 11))) for _ in range(SENTENCES + 300)]
    references = [" ".join(map(WORDS.get, source)) for source in sources]
    sources[0], references[0] = f"=SUM(A1){sources[0]}", f"=SUM(A1) {references[0]} {AWKWARD}"
    data = {"source": "zh", "target": "en"}
    for split, part in (("test", slice(SENTENCES)), ("train", slice(SENTENCES, None))):
        data[split] = {
            side: _write(folder / f"{split}.{side}", lines[part])
            for side, lines in (("source", sources), ("target", references))
        }
    data["valid"], outputs, variants = data["train"], {}, {}
    for name, rate in (("baseline", 0.3), ("better", 0.1), (AWKWARD, 0.3)):
        for k in (1, 3):
            rng = random.Random(k)
            texts = outputs[name, k] = [
                " ".join(
                    "unicorn" if rng.random() < rate / k**0.5 and n else word
                    for n, word in enumerate(line.split())
                )
                for line in references[:SENTENCES]
            ]
            delays = [
                " ".join(
                    str(min(k + n, len(s.removeprefix("=SUM(A1)")))) for n in range(len(t.split()))
                )
                for s, t in zip(sources, texts, strict=False)
            ]
            stem = folder / f"{len(outputs)}"
            files = {
                "hypothesis": _write(stem, texts),
                "delays": _write(stem.with_suffix(".delays"), delays),
            }
            variants.setdefault(name, []).append(files | {"latency": k})
    sweep = {
        "name": "made-up",
        "trainable": "outputs",
        "config": {"data": data},
        "variants": {name: {"outputs": own} for name, own in variants.items()},
    }
    record = run_here(sweep, folder / "home")
    assert record.state == "done", record.cells
    return Scored(
        folder / "home", folder, sweep, sources[:SENTENCES], references[:SENTENCES], outputs
    )
