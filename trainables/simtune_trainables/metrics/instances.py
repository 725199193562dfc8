"""SimulEval's `instances.log`: one JSON object a sentence."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from simtune.recipe import InputError
from simtune_trainables.data.text import normalise, read_lines, write_lines
from simtune_trainables.data.units import Unit, split_units
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.external import check_delays
from simtune_trainables.metrics.sentences import SystemOutput


class _Instance(BaseModel):
    index: int
    prediction: str
    delays: list[float]
    reference: str | None = None
    source: str
    source_length: int


def write_instances(folder: Path, system: SystemOutput) -> None:
    """With the `config.yaml` that `simuleval --score-only` wants. Only one reference fits."""
    folder.mkdir(parents=True)
    instances = (
        {
            "index": index,
            "prediction": translation.text,
            "delays": translation.delays,
            "elapsed": [0] * len(system.words[index]),
            "prediction_length": len(system.words[index]),
            "reference": system.references[0][index] if system.references else "",
            "source": system.sources[index],
            "source_length": len(system.source_words[index]),
        }
        for index, translation in enumerate(system.translations)
    )
    write_lines(folder / "instances.log", map(json.dumps, instances))
    write_lines(folder / "config.yaml", ["source_type: text", "target_type: text"])


def read_instances(path: Path) -> SystemOutput:
    found: dict[int, tuple[str, _Instance]] = {}
    for number, line in enumerate(read_lines(path), 1):
        if line:
            place = f"{path}:{number}"
            instance = _parse(line, place)
            if instance.index in found:
                raise InputError(f"{place}: index {instance.index} is given twice; keep one")
            found[instance.index] = place, instance
    if not found:
        raise InputError(f"{path} is empty; give the instances.log of a SimulEval run")
    places, instances = zip(*(found[index] for index in sorted(found)), strict=True)
    sources, outputs, references = (
        [normalise(getattr(instance, field) or "") for instance in instances]
        for field in ("source", "prediction", "reference")
    )
    source_unit = _counted_in(sources, [instance.source_length for instance in instances])
    target_unit = _counted_in(outputs, [len(instance.delays) for instance in instances])
    translations = []
    for place, instance, source, output in zip(places, instances, sources, outputs, strict=True):
        words = len(split_units(source, source_unit))
        if words != instance.source_length:
            raise InputError(
                f"{place}: source_length is {instance.source_length}, but the source has {words} "
                "words; only text-to-text runs can be scored"
            )
        check_delays(instance.delays, place, words, len(split_units(output, target_unit)))
        translations.append(Translation(output, delays=instance.delays, seen=instance.delays))
    targets = [references] if any(references) else []
    return SystemOutput(sources, translations, targets, source_unit, target_unit)


def _parse(line: str, place: str) -> _Instance:
    try:
        return _Instance.model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise InputError(
            f"{place}: {problem}; give the instances.log of a text-to-text SimulEval run"
        ) from None


def _counted_in(sentences: list[str], counts: list[int]) -> Unit:
    """The log's own counts say which unit it uses."""
    words, characters = (
        sum(len(split_units(s, unit)) == n for s, n in zip(sentences, counts, strict=True))
        for unit in ("word", "character")
    )
    return "character" if characters > words else "word"
