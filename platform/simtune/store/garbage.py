"""What a store can do without. Records, curves and logs of needed stages always stay."""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from simtune.store.attempts import Attempt, last_checkpoints
from simtune.store.heartbeat import wait_for_silence
from simtune.store.records import SweepRecord
from simtune.store.store import Store

REASONS = {
    "leftovers": "what was left by executions that were cut off and later completed",
    "checkpoints": "checkpoints of finished and pruned trainings, which `export --average` reads",
    "unused": "stages and input files that no sweep's latest run needs",
}
_HASH = re.compile("[0-9a-f]{32}|[0-9a-f]{64}")
"""A key or a checksum. A home may be a folder with files of its owner's too."""


@dataclass(frozen=True)
class Garbage:
    path: Path
    size: int
    reason: str


def find_garbage(store: Store) -> list[Garbage]:
    if not store.exists:
        return []
    # Attempts are listed first, so that one that starts meanwhile is not taken for unused.
    listed = store.attempts("*", "*")
    attempts = {a.ref: a for a in listed if _HASH.fullmatch(a.folder.parent.name)}
    files = [f for f in store.storage.children(store.home / "files") if _HASH.fullmatch(f.name)]
    records = list(map(store.read_sweep, store.sweep_names()))
    needed, checksums = _needed(store, attempts, records)
    siblings = collections.defaultdict(list)
    for attempt in attempts.values():
        siblings[attempt.folder.parent].append(attempt)
    models = [model for record in records for model in (*record.trials, *record.finals)]
    pruned = {m.key for m in models if m.state == "pruned"}
    pruned -= {m.key for m in models if m.state != "pruned"}

    found = [(path, "unused") for path in files if path.name not in checksums]
    for folder, group in siblings.items():
        if any(attempt.ref in needed for attempt in group):
            found += _within_needed_stage(group, needed, folder.name in pruned)
        else:
            found += [(attempt.folder, "unused") for attempt in group]
    sized = (Garbage(path, sum(store.storage.sizes(path).values()), why) for path, why in found)
    return [item for item in sized if item.size]


def remove_garbage(store: Store, garbage: Sequence[Garbage]) -> None:
    """Refuses while any sweep is running, since that may take up any stage at any time."""
    for folder in store.storage.children(store.home / "sweeps"):
        wait_for_silence(store.sweep(folder.name))
    # A person may have taken long to say yes.
    still = set(find_garbage(store))
    for item in garbage:
        if item in still:
            store.storage.remove(item.path)


def _needed(
    store: Store, attempts: Mapping[str, Attempt], records: Sequence[SweepRecord]
) -> tuple[set[str], set[str]]:
    """The attempts that results rest on or that a sweep would go on from, and their files."""
    pending: list[str] = []
    checksums: set[str] = set()
    for record in records:
        for model in (*record.trials, *record.finals):
            pending += model.refs
            checksums |= model.files.keys()
        if record.state != "done" or any(trial.state == "failed" for trial in record.trials):
            # Its record may lag behind, and says nothing of stages on the way to a model.
            pending += store.sweep(record.name).ledger().attempts.values()
            pending += [r for r, a in attempts.items() if a.about and a.about.sweep == record.name]
    # A sweep that starts from a stored model knows it only by its files.
    pending += [
        ref
        for ref, attempt in attempts.items()
        if attempt.manifest and any(f.sha256 in checksums for f in attempt.manifest.files.values())
    ]
    needed: set[str] = set()
    while pending:
        if (ref := pending.pop()) not in needed:
            needed.add(ref)
            about = attempts[ref].about if ref in attempts else None
            pending += about.inputs.values() if about else ()
    return needed, checksums | needed


def _within_needed_stage(
    group: list[Attempt], needed: set[str], pruned: bool
) -> Iterator[tuple[Path, str]]:
    """`group` is all attempts at one key, the newest first."""
    finished = [attempt for attempt in group if attempt.manifest]
    averaged = {s.folder for a in finished for s in last_checkpoints(a, group, read=False)}
    for attempt in group:
        saved = [checkpoint.folder for checkpoint in attempt.checkpoints()]
        if attempt.manifest and attempt.ref not in needed:
            yield from ((path, "unused") for path in (attempt.out, *saved))
        elif attempt.manifest or (pruned and not finished):
            yield from ((path, "checkpoints") for path in saved)
        elif any(_completes(other, attempt) for other in finished):
            yield attempt.out, "leftovers"
            yield from ((p, "checkpoints" if p in averaged else "leftovers") for p in saved)


def _completes(finished: Attempt, other: Attempt) -> bool:
    """One that is later than a finished attempt is a rerun, or has other inputs, and may go on."""
    alike = finished.about and other.about and finished.about.inputs == other.about.inputs
    return bool(alike) and finished.folder.name > other.folder.name
