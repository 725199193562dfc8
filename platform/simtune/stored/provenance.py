"""How a result was made: its scoring stages, and the versions and costs of all that it rests on."""

from collections.abc import Mapping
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

    def input_key(self, name: str) -> str | None:
        """The key of a stage, or the checksum of a file."""
        ref = self.stage.input_stages.get(name)
        return ref.split("/")[1] if ref else self.stage.inputs.get(name)


def scorings(row: RowRecord, home: Home = None) -> list[Scoring]:
    found = []
    for attempt in map(Store(home).attempt, row.attempts):
        out = attempt.result()
        assert attempt.about and attempt.manifest
        found.append(Scoring(attempt.ref, out, attempt.about, attempt.manifest.metrics))
    return found


def stage_versions(ref: str, home: Home = None) -> set[tuple[str, tuple[str, ...], int]]:
    """The kind, the names of the inputs and the version of a stage, and of all that it rests on."""
    store, pending, seen, found = Store(home), [ref], {ref}, set()
    while pending:
        if about := store.attempt(pending.pop()).about:
            found.add((about.kind, tuple(sorted(about.inputs)), about.version))
            pending += (new := set(about.input_stages.values()) - seen)
            seen |= new
    return found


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
    models = record.models
    pending = [ref for m in models for ref in (m.attempt, m.failed_attempt, *m.scorings) if ref]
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
