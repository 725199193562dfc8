"""Set a run of a bundle's sweep against what the bundle expects, and find why they differ."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from simtune.errors import InputError
from simtune.sharing.contents import SWEEP_FILE, Contents, ExpectedModel, environment_of
from simtune.store.code import key_of
from simtune.store.files import checksum
from simtune.store.provenance import code_version, environment
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Store
from simtune.stored.provenance import stage_records

_SAME_SCORE = 1e-9  # relative; sums in another order differ in their last digits
_FACTS = {
    "gpus": "the number of GPUs for a stage",
    "cpus": "the number of CPUs for a stage",
    "processor": "the processor",
    "platform": "the operating system",
}
"""Beside the libraries, and with the likeliest cause of other results first."""


@dataclass(frozen=True)
class Score:
    split: str
    latency: int | float | None
    metric: str
    expected: float
    found: float | None


@dataclass(frozen=True)
class ModelOutcome:
    cell: str
    seed: int
    expected: str
    found: str | None
    """The id, unless it has not finished."""
    same_files: bool
    scores: int
    differing: list[Score]
    reused: bool
    """Whether another sweep had trained it, so that this run shows nothing about that."""
    error: str | None

    @property
    def same(self) -> bool:
        return self.found == self.expected and self.same_files and not self.differing


@dataclass(frozen=True)
class Outcome:
    models: list[ModelOutcome]
    causes: list[str]
    """The likeliest first. Empty if all is the same."""

    @property
    def reproduced(self) -> bool:
        return all(model.same for model in self.models)


def check_ready(contents: Contents, folder: Path, store: Store) -> list[str]:
    """Refuse a bundle that cannot run yet. Returns what may already be seen to change results."""
    if missing := [
        place for place in (SWEEP_FILE, *contents.data) if not (folder / place).is_file()
    ]:
        raise InputError(
            "\n".join(
                f"{folder / place} is missing; get it from the bundle's author, and put or link "
                "it there"
                for place in missing
            )
        )
    if absent := [model for model in contents.stored_models if not store.find(model)]:
        raise InputError(
            f"the bundle's sweep starts from the model {absent[0]}, which {store.address} lacks; "
            "ask its author for a bundle of that model, and reproduce that first with this --home"
        )
    here = {name: [value] for name, value in environment().items() if name != "platform"}
    return [*_data(contents, folder), *_environment(contents, here | {"simtune": [code_version()]})]


def compare(contents: Contents, folder: Path, record: SweepRecord, store: Store) -> Outcome:
    finals = {(model.cell, model.seed): model for model in record.finals}
    pairs = [(expected, finals.get((expected.cell, expected.seed))) for expected in contents.models]
    models = [_outcome(expected, found, record, store) for expected, found in pairs]
    others = [found for (_, found), m in zip(pairs, models, strict=True) if found and not m.same]
    if all(model.same for model in models):
        return Outcome(models, [])
    causes = [f"a stage failed: {model.error}" for model in others if model.error]
    causes += [f"this run had --set {override}" for override in record.overrides]
    causes += list(_data(contents, folder)) or _other_inputs(contents, others)
    causes += [
        f"the code of {name} differs from the bundle's; it was edited, or an installed package "
        "has the name of one of its modules"
        for name, ref in (record.sources or {}).items()
        if contents.code.get(name, key_of(ref)) != key_of(ref)
    ]
    if checksum(folder / SWEEP_FILE) != contents.sweep_sha256:
        causes.append(f"{folder / SWEEP_FILE} was edited")
    stages = stage_records((ref for model in record.finals for ref in model.attempts), store)
    causes += _environment(contents, environment_of(stages))
    unexplained = (
        "nothing that simtune records differs. Code may draw random numbers without a seed, or "
        "read a file or an environment variable by itself. A GPU may also give other digits in "
        "each run"
    )
    return Outcome(models, list(dict.fromkeys(causes)) or [unexplained])


def _outcome(
    expected: ExpectedModel, model: ModelRecord | None, record: SweepRecord, store: Store
) -> ModelOutcome:
    attempt = store.attempt(model.attempt) if model and model.attempt else None
    rows = {(row.split, row.latency): row.metrics for row in (model.rows if model else ())}
    scores = [
        Score(row.split, row.latency, name, value, rows.get((row.split, row.latency), {}).get(name))
        for row in expected.rows
        for name, value in row.metrics.items()
    ]
    return ModelOutcome(
        cell=expected.cell,
        seed=expected.seed,
        expected=expected.id,
        found=attempt.id if attempt and attempt.manifest else None,
        same_files=attempt is not None and attempt.content == expected.content,
        scores=len(scores),
        differing=[
            score
            for score in scores
            if score.found is None
            or not math.isclose(score.found, score.expected, rel_tol=_SAME_SCORE)
        ],
        reused=bool(attempt and attempt.about and attempt.about.sweep != record.name),
        error=model.error if model else "the sweep does not have this model",
    )


def _data(contents: Contents, folder: Path) -> Iterator[str]:
    for place, sha256 in contents.data.items():
        if checksum(folder / place) != sha256:
            yield (
                f"{folder / place} does not have the checksum that the bundle gives; it is "
                "another file, or an editor or git has changed its line ends"
            )


def _other_inputs(contents: Contents, models: Sequence[ModelRecord]) -> list[str]:
    """Such as a named corpus that is gzipped on one machine and not on the other."""
    files = {sha256: name for model in models for sha256, name in model.files.items()}
    other = [name for sha256, name in files.items() if sha256 not in contents.inputs]
    return [f"this run read other files than the bundle's did: {', '.join(other)}"] * bool(other)


def _environment(contents: Contents, here: dict[str, list[str]]) -> Iterator[str]:
    order = ["simtune", "gpus", "torch", *sorted(here.keys() - _FACTS.keys()), *_FACTS]
    for name in dict.fromkeys(order):
        there = contents.environment.get(name)
        if there and name in here and here[name] != there:
            yield (
                f"{_FACTS.get(name, name)} is {' and '.join(here[name])} here, and was "
                f"{' and '.join(there)} for the bundle"
            )
