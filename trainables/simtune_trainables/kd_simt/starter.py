"""A first sweep, of a baseline against KD, whose size suits a machine and a corpus."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simtune_trainables.networks.settings import PRESETS

_SEEDS = {"min": 3, "max": 8}
_MOST_AT_ONCE = 4
"""Further cores would wait, since the three trainings with a teacher take the longest."""
_TRAINING_SHARE = 0.75
"""Of the time. The rest goes into starting, decoding and scoring."""
_PIECES_A_SENTENCE, _MOST_PASSES = 25, 40
_FEWEST_UPDATES, _MOST_UPDATES, _FEWEST_PAIRS = 10, 20_000, 10_000
_TELLING_UPDATES = 500


@dataclass(frozen=True)
class Size:
    model: Mapping[str, Any]
    cpu_seconds: float
    """Of one update of the baseline and one with KD, on one core."""
    worthwhile: int
    """With fewer updates, the next smaller size learns more in the same time."""

    @property
    def preset(self) -> Mapping[str, Any]:
        return PRESETS[self.model["preset"]]

    @property
    def pairs_an_update(self) -> int:
        return int(self.preset["train"]["batch_tokens"]) // _PIECES_A_SENTENCE


_SIZES = (
    Size({"preset": "tiny"}, 1.2, 1500),
    Size({"preset": "tiny", "width": 64, "ffn": 256, "heads": 2, "dropout": 0}, 0.4, 700),
    Size({"preset": "micro"}, 0.15, 0),
)
_GPU_SECONDS = 0.15
"""As `cpu_seconds`, for every size: at these, a card waits for Python. It is a guess."""

_TEXT = """\
# Does knowledge distillation (KD) make a simultaneous model hallucinate less?
# Sized for {sized_for}. docs/sweep-file.md explains every key.

trainable: kd_simt

config:                 # what all models share
  data:                 # paths are relative to this file
{data}
  model: {model}
  train: {train}    # more updates give better models
  policy: multipath     # one model that can wait for any number k of source pieces

variants:               # what is compared; the first is the baseline
  baseline: {{kd.enabled: false}}
  kd:                   # the settings that helped in docs/studies.md
    kd: {{teacher: frozen, hrd_weight: 0.54, opd_weight: 0.6}}

seeds: {seeds}    # train each 3 times, and more often if the verdict needs it
budget: {{hours: {hours:.3g}}}    # no seeds are added beyond this time

evaluate:
  latency: {{multipath: [1, 3, 5]}}    # the values of k at test time
  primary: hr                        # the verdict is about the hallucination rate
  margins: {{hr: 1, bleu: 1}}          # the smallest differences that matter to you
"""
_COMMENTS = {
    "overlap": "never train on a sentence that is validated or tested",
    "tokenized": "learn and score plain text; `keep` uses the tokens as they are",
    "limit": "a random subset; raise it when you raise the updates",
    "subwords": "with room for a large alphabet",
}


@dataclass(frozen=True)
class Starter:
    minutes: float
    cores: int
    gpu: bool
    pairs: int
    alphabet: int
    """How many different characters the training text has."""

    @property
    def sized_for(self) -> str:
        machine = "one GPU" if self.gpu else f"{self._at_once} core{'s' * (self._at_once > 1)}"
        return f"{self.minutes:g} minute{'s' * (self.minutes != 1)} on {machine}"

    @property
    def _at_once(self) -> int:
        return min(self.cores, _MOST_AT_ONCE)

    def _updates(self, size: Size) -> int:
        seconds = 60 * self.minutes * _TRAINING_SHARE * self._at_once / _SEEDS["max"]
        in_time = seconds / (_GPU_SECONDS if self.gpu else size.cpu_seconds)
        useful = _MOST_PASSES * self.pairs / size.pairs_an_update
        return max(_FEWEST_UPDATES, int(float(f"{min(in_time, useful, _MOST_UPDATES):.2g}")))

    @property
    def _size(self) -> Size:
        return next(size for size in _SIZES if self._updates(size) >= size.worthwhile)

    @property
    def notes(self) -> list[str]:
        if (updates := self._updates(self._size)) >= _TELLING_UPDATES:
            return []
        return [
            f"The models will learn little in {updates} updates. For a verdict that means "
            "something, give more --minutes or more pairs."
        ]

    def text(self, data: Mapping[str, Any]) -> str:
        """The sweep file, whose `data` section begins with these keys."""
        size, updates, data = self._size, self._updates(self._size), dict(data)
        if (seen := max(_FEWEST_PAIRS, updates * size.pairs_an_update)) < self.pairs / 2:
            data["limit"] = seen
        if self.alphabet > size.preset["pieces"] / 4:
            data["subwords"] = {"size": size.preset["pieces"] + self.alphabet}
        lines = (
            f"    {key}: {_yaml(value)}" + (f"    # {_COMMENTS[key]}" if key in _COMMENTS else "")
            for key, value in data.items()
        )
        text = _TEXT.format(
            sized_for=self.sized_for,
            data="\n".join(lines),
            model=_yaml(size.model),
            train=_yaml({"updates": updates, "valid_sentences": 100}),
            seeds=_yaml(_SEEDS),
            hours=self.minutes / 60,
        )
        shared = f"\nresources: {{gpu: {1 / _MOST_AT_ONCE}}}    # trainings share the card\n"
        return text + shared * self.gpu


def _yaml(value: Any) -> str:
    """On one line. Text is in quotes unless it is a word that YAML takes for text."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_yaml(item)}' for key, item in value.items())}}}"
    is_word = re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z][\w./-]*", str(value))
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)
