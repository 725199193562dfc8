"""SimulEval's `instances.log`: one JSON object a sentence."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from simtune.recipe import InputError
from simtune_trainables.data.text import normalise, write_lines
from simtune_trainables.data.units import script_of
from simtune_trainables.metrics.system import SystemOutput

_END = "</s>"


class _Line(BaseModel):
    index: int
    prediction: str
    delays: list[float]
    reference: str | None = None
    source: str
    source_length: int
    prediction_spm: list[str] | None = None
    """Only with the latency unit `spm`."""
    reference_length: int | None = None
    """Only in SimulEval 1.0."""


@dataclass(frozen=True)
class Instance:
    """A sentence of any version's log, without end marks on either side."""

    place: str
    source: str
    source_length: int
    output: str
    delays: list[float]
    reference: str


def write_instances(folder: Path, system: SystemOutput) -> list[str]:
    """As SimulEval would log a run of our agent. Returns the options that it needs to score that.

    `config.yaml` is for `simuleval --score-only`. Only one reference fits.
    """
    folder.mkdir(parents=True)
    instances = (
        {
            "index": index,
            "prediction": system.translations[index].text,
            "delays": delays,
            "elapsed": [0] * len(delays),
            "prediction_length": len(delays),
            "reference": system.references[0][index] if system.references else None,
            "source": " ".join(system.source_words[index]),
            "source_length": source_length,
        }
        for index, (delays, source_length, _) in enumerate(system.timings())
    )
    write_lines(folder / "instances.log", map(json.dumps, instances))
    write_lines(folder / "config.yaml", ["source_type: text", "target_type: text"])
    return [] if system.target_unit == "word" else ["--eval-latency-unit", "char"]


def is_log(lines: Sequence[str]) -> bool:
    first = next(filter(None, lines), "")
    return first.startswith("{") and '"delays"' in first


def parse_log(lines: Sequence[str], path: Path) -> list[Instance]:
    found: dict[int, Instance] = {}
    for number, text in enumerate(lines, 1):
        if text:
            place = f"{path}:{number}"
            line = _parse(text, place)
            if line.index in found:
                raise InputError(f"{place}: index {line.index} is given twice; keep one")
            found[line.index] = _instance(line, place)
    if not found:
        raise InputError(f"{path} is empty; give the instances.log of a SimulEval run")
    log = [found[index] for index in sorted(found)]
    outputs = [instance.output for instance in log]
    spelt = all(len(instance.delays) == len(instance.output) for instance in log)
    if spelt and max(map(len, outputs)) > 1 and not script_of(outputs):
        raise InputError(
            f"{path} counts characters, so SimulEval has dropped the spaces between the output's "
            "words; run it with --eval-latency-unit word"
        )
    return log


def _parse(text: str, place: str) -> _Line:
    try:
        return _Line.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise InputError(
            f"{place}: {problem}; give the instances.log of a text-to-text SimulEval run"
        ) from None


def _instance(line: _Line, place: str) -> Instance:
    output, delays = normalise(" ".join(line.prediction_spm or [line.prediction])), line.delays
    if ended := output.endswith(_END):
        output = output.removesuffix(_END)
        # The latency unit `char` of SimulEval 1.1 joins the mark to the text, and spells it out.
        spelt = len(delays) == len(output) + len(_END) and " " not in output
        output, delays = output.rstrip(), delays[: -len(_END) if spelt else -1]
    if ended or line.reference_length is not None:
        # SimulEval 1.0 counts the end of the source as one more read.
        delays = [line.source_length if d == line.source_length + 1 else d for d in delays]
    source, reference = normalise(line.source), normalise(line.reference or "")
    return Instance(place, source, line.source_length, output, delays, reference)
