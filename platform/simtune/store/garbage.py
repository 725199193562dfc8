"""What a store can do without. Records, curves and logs of needed stages always stay."""

import collections
import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from simtune.store.attempts import Attempt, last_checkpoints
from simtune.store.code import key_of
from simtune.store.heartbeat import wait_for_silence
from simtune.store.needs import Needs, find_needs
from simtune.store.removal import Removal, announced
from simtune.store.store import Store

REASONS = {
    "leftovers": "what was left by executions that were cut off and later completed",
    "checkpoints": "checkpoints of finished and pruned trainings, which `export --average` reads",
    "losers": "the models of search trials that lost, whose scores stay",
    "unused": "stages, input files and code that no sweep needs",
}
_HASH = re.compile("[0-9a-f]{32}|[0-9a-f]{64}")
"""A key or a checksum. A home may be a folder with files of its owner's too."""


@dataclass(frozen=True)
class LostModel:
    id: str
    sweep: str | None
    """The one that it was trained for."""
    seconds: float
    gpus: float
    finished: bool

    def __str__(self) -> str:
        owner = f"sweep {self.sweep}" if self.sweep else "your own Tuner"
        time = datetime.timedelta(seconds=round(self.seconds))
        cost = f"trained for {time} on a {'GPU' if self.gpus else 'CPU'}"
        return f"{self.id}  of {owner}, {cost}{'' if self.finished else ', unfinished'}"


@dataclass(frozen=True)
class Garbage:
    path: Path
    size: int
    reason: str
    attempt: Attempt | None = field(default=None, compare=False)
    model: LostModel | None = field(default=None, compare=False)
    """The training that would be lost with it."""


def find_garbage(store: Store) -> tuple[list[Garbage], Needs]:
    if not store.exists:
        return [], Needs()
    # Attempts are listed first, so that one that starts meanwhile is not taken for unused.
    listed = store.attempts("*", "*")
    attempts = {a.ref: a for a in listed if _HASH.fullmatch(a.folder.parent.name)}
    files = [f for f in store.storage.children(store.home / "files") if _HASH.fullmatch(f.name)]
    code = store.code.files()
    needs = find_needs(store, attempts)
    siblings = collections.defaultdict(list)
    for attempt in attempts.values():
        siblings[attempt.folder.parent].append(attempt)

    def size(path: Path) -> int:
        return sum(store.storage.sizes(path).values())

    found = [Garbage(f, size(f), "unused") for f in files if f.name not in needs.checksums]
    unused = (file for file in code if key_of(file.name) not in needs.code)
    found += [Garbage(file, store.storage.size(file) or 0, "unused") for file in unused]
    # A run removes its cache as it ends, unless it is killed.
    found += [Garbage(f.cache, size(f.cache), "leftovers") for f in store.sweep_folders()]
    for group in siblings.values():
        for attempt, path, reason in _of_stage(group, needs):
            lost = path in (attempt.folder, attempt.out) and reason != "leftovers"
            model = _lost_model(attempt, group) if lost else None
            found.append(Garbage(path, size(path), reason, attempt, model))
    return [item for item in found if item.size], needs


def remove_garbage(store: Store, chosen: Sequence[Garbage]) -> list[Garbage]:
    """Refuses while any sweep is running. Returns what was removed."""

    def still_garbage(items: Sequence[Garbage]) -> list[Garbage]:
        wait_for_silence(*store.sweep_folders(), *(tuners := store.tuner_folders()))
        for tuner in tuners:
            store.storage.remove(tuner.path)
        found = set(find_garbage(store)[0])
        return [item for item in items if item in found]

    chosen = still_garbage(chosen)  # a person may have taken long to say yes
    owned = [(item.path, item.attempt) for item in chosen if item.attempt]
    removal = Removal(
        removed={attempt.ref for path, attempt in owned if path == attempt.folder},
        emptied={attempt.ref for path, attempt in owned if path == attempt.out},
    )
    with announced(store, removal):
        chosen = still_garbage(chosen)
        for item in chosen:
            store.storage.remove(item.path)
    return chosen


def _of_stage(group: list[Attempt], needs: Needs) -> Iterator[tuple[Attempt, Path, str]]:
    """`group` is all attempts at one key, the newest first."""
    if not any(a.ref in needs.used or a.ref in needs.tried for a in group):
        yield from ((attempt, attempt.folder, "unused") for attempt in group)
        return
    finished = [attempt for attempt in group if attempt.manifest]
    pruned = group[0].folder.parent.name in needs.pruned and not finished
    averaged = {s.folder for a in finished for s in last_checkpoints(a, group, read=False)}
    for attempt in group:
        saved = [checkpoint.folder for checkpoint in attempt.checkpoints()]
        paths: dict[Path, str] = {}
        if attempt.manifest and attempt.ref not in needs.used and attempt.ref not in needs.tried:
            paths = dict.fromkeys([attempt.out, *saved], "unused")
        elif attempt.manifest or pruned:
            paths = dict.fromkeys(saved, "checkpoints")
            if attempt.ref in needs.tried and attempt.about and attempt.about.training:
                paths[attempt.out] = "losers"
        elif any(_completes(other, attempt) for other in finished):
            paths = {p: "checkpoints" if p in averaged else "leftovers" for p in saved}
            paths[attempt.out] = "leftovers"
        yield from ((attempt, path, reason) for path, reason in paths.items())


def _completes(finished: Attempt, other: Attempt) -> bool:
    """One that is later than a finished attempt is a rerun, or has other inputs, and may go on."""
    alike = finished.about and other.about and finished.about.inputs == other.about.inputs
    return bool(alike) and finished.folder.name > other.folder.name


def _lost_model(attempt: Attempt, group: list[Attempt]) -> LostModel | None:
    """Its cost includes the executions that were cut off before it."""
    about, finished = attempt.about, attempt.manifest is not None
    if not (about and about.training):
        return None
    completed = any(other.manifest and _completes(other, attempt) for other in group)
    if not (attempt.whole if finished else attempt.checkpoints() and not completed):
        return None
    earlier = [a for a in group if finished and not a.manifest and _completes(attempt, a)]
    seconds = sum(each.seconds() for each in (attempt, *earlier))
    return LostModel(attempt.id, about.sweep, seconds, about.gpus, finished)
