"""`simtune show`"""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simtune.cli.options import (
    AddressOption,
    HomeOption,
    JsonOption,
    command_line,
    print_json,
    reach,
)
from simtune.errors import InputError

if TYPE_CHECKING:
    from simtune.store.attempts import Attempt
    from simtune.store.records import ModelRecord, SweepRecord
    from simtune.store.store import Store

_LOG_LINES = 15


def show(
    stage_id: Annotated[str, typer.Argument(metavar="ID", help="A trial, model or failed stage.")],
    home: HomeOption = None,
    address: AddressOption = None,
    as_sweep: Annotated[
        bool, typer.Option("--sweep", help="Print a sweep file that runs just this model.")
    ] = False,
    as_code: Annotated[
        bool, typer.Option("--code", help="Print the code of yours that built it, as it was then.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show one trial or model: its settings, node, code, log and any traceback."""
    from simtune.cli.show_code import describe_code, print_code
    from simtune.store.store import ELSEWHERE, Store

    if as_sweep and as_code:
        raise InputError("--sweep and --code print different things; give one of them")
    store = Store(home := reach(address, home, "progress", stage=stage_id))
    found, attempt = store.find_model(stage_id), store.find(stage_id)
    if not found and (as_sweep or not attempt):
        listing = command_line("results", "NAME", "--seeds", home=home)
        raise InputError(
            f"no sweep in {store.address} has a model {stage_id}; `{listing}` lists the ids, and "
            "with `--trials` those of a search" + ("" if address else f"\n{ELSEWHERE}")
        )
    shown: dict[str, Any] = {}
    record, refs = None, [attempt.ref] if attempt else []
    if found:
        record, model = found
        others = [each for each in record.uses_of(model.id) if each.settings != model.settings]
        if as_sweep:
            _print_sweep(record, [model, *others], store, as_json)
            return
        fields = {"id", "cell", "seed", "state", "error", "params", "valid", "settings", "notes"}
        shown = {"sweep": record.name} | model.model_dump(include=fields, exclude_none=True)
        if others:
            shown["also"] = {m.label: m.model_dump(include={"params", "valid"}) for m in others}
        if ref := model.failed_attempt or model.attempt:
            attempt = store.attempt(ref)
        refs = [ref for each in (model, *others) for ref in each.attempts]
    if attempt:
        shown["stage"] = _describe(attempt, with_settings=not found)
    code = describe_code(refs, record, store, with_text=as_code)
    if as_code:
        print_json(code) if as_json else print_code(code)
        return
    _print(shown | code, as_json)
    if code.get("code") and not as_json:
        print(f"# The whole text: {command_line('show', stage_id, '--code', home=home)}")


def _print_sweep(
    record: "SweepRecord", models: "list[ModelRecord]", store: "Store", as_json: bool
) -> None:
    from simtune.sharing.one_model import sweep_of_model
    from simtune.sharing.written import as_yaml

    sections = sweep_of_model(record, models, store)
    if as_json:
        print_json(sections)
    else:
        print(as_yaml(sections), end="")


def _describe(attempt: "Attempt", with_settings: bool) -> dict[str, Any]:
    stage: dict[str, Any] = {"folder": attempt.storage.locate(attempt.folder)}
    if about := attempt.about:
        stage |= {"kind": about.kind, **about.environment}
        stage |= {"settings": about.settings} if with_settings else {}
        if attempt.manifest:
            stage["seconds"] = round(attempt.manifest.finished - about.started, 1)
    if log := attempt.read_log():
        stage["log"] = "".join(log.splitlines(True)[-_LOG_LINES:])
    if attempt.failure:
        stage |= {"error": attempt.failure.message, "traceback": attempt.failure.traceback}
    return stage


def _print(value: dict[str, Any], as_json: bool) -> None:
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import walk_tree

    if as_json:
        print_json(value)
        return
    walk_tree(value)  # text of several lines becomes a block
    yaml = YAML()
    yaml.width = 1000
    yaml.dump(value, sys.stdout)
