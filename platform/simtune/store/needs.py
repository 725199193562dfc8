"""Which attempts, input files and code a store's sweeps still need."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from simtune.errors import StoreError
from simtune.store.attempts import Attempt
from simtune.store.code import key_of
from simtune.store.files import checksum
from simtune.store.heartbeat import HEARTBEAT_FILE
from simtune.store.records import SweepRecord
from simtune.store.store import Store, SweepFolder


@dataclass
class Needs:
    used: set[str] = field(default_factory=set)
    """Attempts that results rest on, or that a sweep would go on from."""
    tried: set[str] = field(default_factory=set)
    """Attempts of trials that have lost. Their scores are needed, but not their models."""
    checksums: set[str] = field(default_factory=set)
    code: set[str] = field(default_factory=set)
    """The keys of the user's code. Each stands for all its texts, which differ only in comments."""
    pruned: set[str] = field(default_factory=set)
    """The keys of trainings that were stopped for good."""
    edited: list[str] = field(default_factory=list)
    """Sweeps that keep all that they have ever used, since what they now ask for is not known."""


def find_needs(store: Store, attempts: Mapping[str, Attempt]) -> Needs:
    needs, going_on = Needs(), set()
    for folder in store.sweep_folders():
        for record in (records := _records(folder)):
            models = record.models
            failed = [model.failed_attempt for model in models if model.failed_attempt]
            used = _with_inputs([*record.used, *failed], attempts, set())
            needs.used |= used
            needs.tried |= _with_inputs(record.tried, attempts, used) - used
            needs.checksums |= {sha256 for model in models for sha256 in model.files}
            needs.code.update(map(key_of, (record.sources or {}).values()))
            needs.pruned |= {model.key for model in models if model.state == "pruned"}
            going_on |= {model.key for model in models if model.state != "pruned"}
        if edited := bool(records) and _is_edited(records[-1]):
            needs.edited.append(records[-1].name)
        if edited or any(map(_is_unfinished, records)):
            # Its record may lag behind, and says nothing of stages on the way to a model.
            name = records[0].name
            own = [ref for ref, a in attempts.items() if a.about and a.about.sweep == name]
            needs.used |= _with_inputs([*folder.ledger().attempts.values(), *own], attempts, set())
    # A sweep that starts from a stored model knows it only by its files. Many share a vocabulary.
    bases = [
        ref
        for ref, attempt in attempts.items()
        if attempt.manifest and attempt.manifest.files
        if all(file.sha256 in needs.checksums for file in attempt.manifest.files.values())
    ]
    needs.used |= _with_inputs(bases, attempts, set())
    needs.tried -= needs.used
    needs.pruned -= going_on
    for ref in (needs.used | needs.tried) & attempts.keys():
        if about := attempts[ref].about:
            needs.checksums.update(about.inputs.values())
            needs.code.update(map(key_of, about.project.code.values() if about.project else ()))
    return needs


def _records(folder: SweepFolder) -> list[SweepRecord]:
    """None at all only if nothing has been run."""
    if folder.record() is None and folder.storage.sizes(folder.path).keys() - {HEARTBEAT_FILE}:
        raise StoreError(
            f"{folder.storage.locate(folder.path / 'sweep.json')} is missing, so what this sweep "
            "needs is not known and nothing was removed; run the sweep again, or delete its folder "
            "to give it up"
        )
    return folder.records()


def _is_unfinished(record: SweepRecord) -> bool:
    return record.state != "done" or any(trial.state == "failed" for trial in record.trials)


def _is_edited(record: SweepRecord) -> bool:
    """Whether its file, its data or its modules have changed since. They may be on no disk here."""
    for path, sha256 in record.origin.files.items() if record.origin else ():
        with contextlib.suppress(OSError):
            if Path(path).is_file() and checksum(Path(path)) != sha256:
                return True
    return False


def _with_inputs(refs: Iterable[str], attempts: Mapping[str, Attempt], known: set[str]) -> set[str]:
    """And all that they were built from, unless a twin of it is among them or `known`."""

    def result(ref: str) -> tuple[Path, str]:
        return attempts[ref].folder.parent, attempts[ref].content or ref

    found = {ref for ref in refs if ref in attempts}
    pending, results = sorted(found), set(map(result, found | known))
    while pending:
        about = attempts[pending.pop()].about
        for ref in about.inputs.values() if about else ():
            if ref in attempts and result(ref) not in results:
                results.add(result(ref))
                found.add(ref)
                pending.append(ref)
    return found
