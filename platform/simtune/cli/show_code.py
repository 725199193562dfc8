"""What `simtune show` says of the code that built a model."""

import re
from collections.abc import Sequence
from typing import Any

from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.stored.code import Then, code_of, then_and_now
from simtune.stored.provenance import stage_records

_STATES = {
    "same": "{today} is the same today.",
    "reformatted": "{today} differs today only in its comments or its layout:",
    "changed": "{today} has changed since:",
    "missing": "This machine does not have the file where it was, or in this folder.",
}


def describe_code(
    refs: Sequence[str], record: SweepRecord | None, store: Store, with_text: bool
) -> dict[str, Any]:
    """Of these attempts and all that they rest on. The commit is that of the first."""
    stages = stage_records(refs, store)
    code, shown = code_of(stages, record, store), dict[str, Any]()
    if git := stages and stages[0].project and stages[0].project.git:
        shown["git"] = git.model_dump()
    modules = then_and_now(code, stages, record, store)
    if modules or with_text:
        shown["code"] = [_describe(module, with_text) for module in modules]
    if lost := [name for name in code if not any(name in module.names for module in modules)]:
        shown["code_note"] = f"The store has lost the text of {', '.join(lost)}."
    elif with_text and any(not s.project for s in stages) and not (record and record.sources):
        shown["code_note"] = (
            "This was built before simtune kept code. If it has code of yours, run its sweep "
            "again: that keeps the code, and trains nothing that is finished."
        )
    return shown


def _describe(module: Then, with_text: bool) -> dict[str, Any]:
    return {
        "file": module.kept.file,
        "part_of": module.names,
        "state": module.state,
        **({"today": str(module.today.path)} if module.today else {}),
        **({"diff": diff} if (diff := module.diff) else {}),
        **({"text": module.text} if with_text else {}),
    }


def print_code(shown: dict[str, Any]) -> None:
    parts = []
    if git := shown.get("git"):
        files = ", ".join(git["uncommitted"])
        parts.append(f"Git commit {git['commit']}" + f"\nNot committed then: {files}" * bool(files))
    for module in shown["code"]:
        text = module["text"]
        parts += [
            f"==> {module['file']}, part of {', '.join(module['part_of'])} <==",
            "It is compiled, so only its checksum was kept." if text is None else text.rstrip("\n"),
            f"==> {_STATES[module['state']].format(**module)}\n{module.get('diff', '')}".rstrip(),
        ]
    if note := shown.get("code_note") or (not shown["code"] and "No code of yours built this."):
        parts.append(note)
    # A store's text must not steer the terminal.
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
    print(re.sub(controls, lambda found: ascii(found[0])[1:-1], "\n\n".join(parts)))
