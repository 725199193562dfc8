"""Another system's outputs, delays and alignments, for `simtune score` and the `outputs` recipe."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from simtune.recipe import InputError
from simtune_trainables.data.direction import check_output, check_sides
from simtune_trainables.data.moses import is_tokenized
from simtune_trainables.data.plain import Plain, alike, to_plain
from simtune_trainables.data.text import (
    Role,
    filled_first,
    line_for_each,
    read_lines,
    read_sides,
    spread,
)
from simtune_trainables.data.units import finest_unit, split_units, unit_of, unsegmented
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.alignment import ALIGNER_PAIRS
from simtune_trainables.metrics.counting import Text, Way, linked, timed
from simtune_trainables.metrics.hallucination import Links
from simtune_trainables.metrics.instances import Instance, is_log, parse_log
from simtune_trainables.metrics.system import SystemOutput


@dataclass(frozen=True)
class Reader:
    """What the user has said about the text."""

    source_language: str | None = None
    target_language: str | None = None
    marker: str | None = None
    keep_tokens: bool = False
    trust_sides: bool = False

    def plain(self, lines: Sequence[str], side: int, contexts: Sequence[str] = ()) -> list[Plain]:
        return to_plain(
            lines,
            language=self.target_language if side else self.source_language,
            marker=self.marker,
            keep_tokens=self.keep_tokens,
            keep_tags=False,
            contexts=contexts,
        )

    def for_aligner(self, lines: Sequence[str], side: int) -> list[str]:
        """The plain text of as many lines as an aligner learns from."""
        return [line.text for line in self.plain(spread(lines, len(lines), ALIGNER_PAIRS), side)]

    def from_files(
        self,
        source: Path,
        hypothesis: Path,
        references: Sequence[Path],
        delays: Path | None,
        links: Path | None,
    ) -> tuple[SystemOutput, list[Links] | None]:
        files: list[tuple[Path, Role]] = [(source, "source"), (hypothesis, "output")]
        sources, outputs, *targets = read_sides(files + [(p, "reference") for p in references])
        check_sides(sources, targets, [source, *references])
        plain = [self.plain(target, 1) for target in targets]
        found = self.system(self._source(sources), hypothesis, outputs, plain, delays, links)
        if not self.trust_sides:
            written = [translation.text for translation in found[0].translations]
            for path, target in zip(references, plain, strict=False):
                texts = found[0].sources, written, [line.text for line in target]
                check_output(*texts, (source, hypothesis, path))
        return found

    def from_log(self, path: Path, links: Path | None) -> tuple[SystemOutput, list[Links] | None]:
        lines = list(read_lines(path))
        log = parse_log(lines, path)
        source = self._source([instance.source for instance in log])
        references = [instance.reference for instance in log]
        plain = [self.plain(references, 1)] if any(references) else []
        return self.system(source, path, lines, plain, links=links)

    def _source(self, lines: Sequence[str]) -> Text:
        """Spaces between all the characters of a text do not make it one of words."""
        plain = self.plain(lines, 0)
        texts = [line.text for line in plain]
        unit = finest_unit(texts)
        if unit == "word" or any(text.split() != split_units(text, unit) for text in texts):
            return Text(plain, unit_of(texts))
        return Text([replace(line, text=unsegmented(line.text, unit)) for line in plain], unit)

    def system(
        self,
        source: Text,
        hypothesis: Path,
        lines: Sequence[str],
        references: Sequence[list[Plain]],
        delays: Path | None = None,
        links: Path | None = None,
    ) -> tuple[SystemOutput, list[Links] | None]:
        """`lines` are those of `hypothesis`: its sentences, or a SimulEval log."""
        log = parse_log(lines, hypothesis) if is_log(lines) else None
        if log and delays:
            raise InputError(f"{hypothesis} is a SimulEval log with delays; leave {delays} out")
        if log:
            source, lines = self._as_logged(source, log), [instance.output for instance in log]
        sides = zip(source.lines, *references, strict=True)
        contexts = [" ".join(line.text for line in row) for row in sides]
        unit, (outputs, *references) = alike([self.plain(lines, 1, contexts), *references])
        _check_joined(outputs, contexts, hypothesis)
        output, units = Text(outputs, unit), (source.unit, unit)
        texts = [[line.text for line in reference] for reference in references]
        _check_tokens([line.text for line in outputs], texts, hypothesis, self.keep_tokens)
        translations = [Translation(line.text) for line in outputs]
        if timings := _logged(log, source) if log else delays and _read_delays(delays, source):
            numbers, places, read = timings
            written = output.with_lengths(list(map(len, numbers)))
            rows = zip(numbers, read, written, places, strict=True)
            translations = [timed(d, s, t, units, place) for d, s, t, place in rows]
        ordered = list(zip(*map(filled_first, zip(*texts, strict=True)), strict=True))
        system = SystemOutput([line.text for line in source.lines], translations, ordered, *units)
        return system, _read_links(links, source, output) if links else None

    def _as_logged(self, source: Text, log: Sequence[Instance]) -> Text:
        """The same source, in the tokens that SimulEval sent to the system."""
        if len(log) != len(source.lines):
            raise InputError(
                f"{log[-1].place}: the log has {len(log)} sentences, and the source has "
                f"{len(source.lines)}; give the log of a run on all of it"
            )
        logged = self.plain([instance.source for instance in log], 0)
        for instance, theirs, ours in zip(log, logged, source.lines, strict=True):
            if theirs.text.replace(" ", "") != ours.text.replace(" ", ""):
                raise InputError(
                    f"{instance.place}: the log's source is {theirs.text[:40]!r}, and the test "
                    f"set's is {ours.text[:40]!r}; give the log of a run on this test set"
                )
        pairs = zip(source.lines, logged, strict=True)
        return Text([replace(theirs, text=ours.text) for ours, theirs in pairs], source.unit)


def _check_joined(outputs: Way, contexts: Sequence[str], path: Path) -> None:
    """In a file that is not in pieces throughout, a space may or may not part two words."""
    for number, (output, context) in enumerate(zip(outputs, contexts, strict=True), 1):
        if "▁" in output.text and "▁" not in context:
            raise InputError(
                f"{path}: sentence {number} has SentencePiece's mark ▁, but most have none; give "
                "all sentences in pieces, or all as plain text"
            )


def _check_tokens(
    outputs: Sequence[str], references: Sequence[Sequence[str]], path: Path, kept: bool
) -> None:
    if kept and {True, False} <= {is_tokenized(text) for text in (outputs, *references)}:
        raise InputError(
            f"of {path} and the references, one is tokenised and another is not; tokenise all "
            "alike, or leave out data.tokenized: keep or --keep-tokenized to have that undone"
        )


_Timings = tuple[list[list[float]], list[str], Way]
"""Each sentence's delays, its place, and its source in the pieces that they count."""


def _logged(log: Sequence[Instance], source: Text) -> _Timings:
    read = source.with_lengths([instance.source_length for instance in log])
    for instance, line in zip(log, read, strict=True):
        if len(line.pieces) != instance.source_length:
            raise InputError(
                f"{instance.place}: source_length is {instance.source_length}, but the source has "
                f"{len(line.pieces)} words; only text-to-text runs can be scored"
            )
    return [instance.delays for instance in log], [instance.place for instance in log], read


def _read_delays(path: Path, source: Text) -> _Timings:
    numbers, places = [], []
    for number, line in enumerate(line_for_each(path, len(source.lines)), 1):
        places.append(f"{path}:{number}")
        try:
            numbers.append([float(field) for field in line.split()])
        except ValueError as error:
            raise InputError(
                f"{places[-1]}: {error}; write numbers, with spaces between them"
            ) from None
    highest = [max(delays, default=0) for delays in numbers]
    return numbers, places, source.reaching(highest, f"{path}: the delays in the source")


def _read_links(path: Path, source: Text, output: Text) -> list[Links]:
    """Pharaoh format: `source-output` pairs of indices from 0. `2p3` and `2?3` count too."""
    lines = line_for_each(path, len(source.lines))
    places = [f"{path}:{number}" for number in range(1, len(lines) + 1)]
    pairs = list(map(_parse_links, lines, places))
    # Aligners often leave the final punctuation without a link.
    sources, outputs = (
        text.reaching(
            [max((pair[side] + 1 for pair in own), default=0) for own in pairs],
            f"{path}: the links to the {name}",
            slack=1,
        )
        for side, (name, text) in enumerate({"source": source, "output": output}.items())
    )
    rows = zip(pairs, sources, outputs, places, strict=True)
    return [linked(own, s, t, (source.unit, output.unit), place) for own, s, t, place in rows]


def _parse_links(line: str, place: str) -> list[tuple[int, int]]:
    pairs = []
    for field in line.split():
        if not (match := re.fullmatch(r"(\d{1,9})[-p?](\d{1,9})", field)):
            raise InputError(
                f"{place}: {field} is not a link; write SOURCE-OUTPUT, counting words from 0"
            )
        pairs.append((int(match[1]), int(match[2])))
    return pairs
