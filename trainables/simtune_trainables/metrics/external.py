"""Read another system's outputs, delays and alignments, for `simtune score`."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from simtune.recipe import InputError
from simtune_trainables.data.text import line_for_each, parallel_length, read_lines
from simtune_trainables.data.units import unit_of
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.hallucination import Links
from simtune_trainables.metrics.sentences import SystemOutput


def read_parallel(paths: Sequence[Path]) -> list[list[str]]:
    length = parallel_length(paths)
    return [list(itertools.islice(read_lines(path), length)) for path in paths]


def read_system(
    source: Path, hypothesis: Path, references: Sequence[Path], delays: Path | None
) -> SystemOutput:
    sources, outputs, *targets = read_parallel([source, hypothesis, *references])
    return system_of(sources, outputs, targets, delays)


def system_of(
    sources: list[str], outputs: list[str], targets: list[list[str]], delays: Path | None
) -> SystemOutput:
    units = unit_of(sources), unit_of(targets[0] if targets else outputs)
    system = SystemOutput(sources, [Translation(text) for text in outputs], targets, *units)
    if delays is None:
        return system
    translations = []
    for index, line in enumerate(line_for_each(delays, len(sources))):
        place = f"{delays}:{index + 1}"
        values = _parse_delays(line, place)
        check_delays(values, place, len(system.source_words[index]), len(system.words[index]))
        # When a word's last piece was written is not known, so its delay stands in for that.
        translations.append(Translation(outputs[index], delays=values, seen=values))
    return SystemOutput(sources, translations, targets, *units)


def _parse_delays(line: str, place: str) -> list[float]:
    try:
        return [float(field) for field in line.split()]
    except ValueError as error:
        raise InputError(f"{place}: {error}; write numbers, with spaces between them") from None


def check_delays(delays: Sequence[float], place: str, source_words: int, words: int) -> None:
    if len(delays) != words:
        raise InputError(
            f"{place}: {len(delays)} delays for {words} output words; give one a word, "
            "and none for the end of the sentence"
        )
    for before, delay in itertools.pairwise([0, *delays]):
        if not before <= delay <= source_words:
            raise InputError(
                f"{place}: a delay of {delay:g} after {before:g}; give the source words read so "
                f"far, which never fall and here are {source_words} at most"
            )


def read_links(path: Path, system: SystemOutput) -> list[Links]:
    """Pharaoh format: `source-output` pairs of word indices from 0. `2p3` and `2?3` count too."""
    alignments = []
    for index, line in enumerate(line_for_each(path, len(system.sources))):
        sizes = len(system.source_words[index]), len(system.words[index])
        links = set()
        for field in line.split():
            match = re.fullmatch(r"(\d+)[-p?](\d+)", field)
            if not match or int(match[1]) >= sizes[0] or int(match[2]) >= sizes[1]:
                raise InputError(
                    f"{path}:{index + 1}: {field} is not a link between {sizes[0]} source and "
                    f"{sizes[1]} output words; write SOURCE-OUTPUT, counting words from 0"
                )
            links.add((int(match[1]), int(match[2])))
        alignments.append(links)
    return alignments
