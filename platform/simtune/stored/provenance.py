"""How a result was made: its scoring stages, and the versions and costs of all that it rests on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from simtune.store.attempts import AttemptRecord
from simtune.store.records import RowRecord, SweepRecord
from simtune.store.store import Home, Store


@dataclass(frozen=True)
class Scoring:
    """A finished stage that scored a row."""

    ref: str
    out: Path
    stage: AttemptRecord
    metrics: Mapping[str, float]
    """Those that it found a value for."""
    code_keys: Mapping[str, str]
    """What the user's code counts as, for a stage from when it counted by its text."""

    def input_key(self, name: str) -> str | None:
        """The key of a stage or of a user's code, or the checksum of a file."""
        if ref := self.stage.input_stages.get(name):
            return ref.split("/")[1]
        key = self.stage.inputs.get(name)
        return key and self.code_keys.get(key, key)


def scorings(row: RowRecord, home: Home = None) -> list[Scoring]:
    store, found = Store(home), []
    for attempt in map(store.attempt, row.attempts):
        out, about = attempt.result(), attempt.about
        assert about and attempt.manifest
        by_text = about.project is None and about.inputs != about.input_stages
        keys = store.code.keys_of_texts() if by_text else {}
        found.append(Scoring(attempt.ref, out, about, attempt.manifest.metrics, keys))
    return found


def stage_records(refs: Iterable[str], store: Store) -> list[AttemptRecord]:
    """Of these attempts, and after them of all that they rest on."""
    pending, found = list(seen := dict.fromkeys(refs)), []
    for ref in pending:
        if about := store.attempt(ref).about:
            found.append(about)
            new = dict.fromkeys(r for r in about.input_stages.values() if r not in seen)
            pending.extend(new)
            seen |= new
    return found


def stage_versions(ref: str, home: Home = None) -> set[tuple[str, tuple[str, ...], int]]:
    """The kind, the names of the inputs and the version of a stage, and of all that it rests on."""
    return {(s.kind, tuple(sorted(s.inputs)), s.version) for s in stage_records([ref], Store(home))}


@dataclass(frozen=True)
class Cost:
    """One execution of a stage. One that was cut off counts up to its last report."""

    kind: str
    seconds: float
    cpus: float
    gpus: float
    failure: str | None
    cpu_seconds: float | None
    """Used, where `cpus` were only reserved. It is known once the stage has finished."""


def stage_costs(record: SweepRecord, home: Home = None) -> list[Cost]:
    """Every attempt at a stage that the sweep's models need, whichever sweep made it."""
    store, seen, costs = Store(home), set(), []
    pending = [ref for model in record.models for ref in model.attempts]
    while pending:
        kind, key, _ = pending.pop().split("/")
        for attempt in store.attempts(kind, key) if key not in seen else ():
            if about := attempt.about:
                pending += about.input_stages.values()
                cpus = float(about.environment["cpus"])
                message = attempt.failure.message if attempt.failure else None
                used = attempt.manifest.cpu_seconds if attempt.manifest else None
                costs.append(Cost(kind, attempt.seconds(), cpus, about.gpus, message, used))
        seen.add(key)
    return costs
