"""Write a bundle: a folder with all that it takes to build some stored models again."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from simtune.credentials import mask_code
from simtune.errors import InputError
from simtune.names import MOST_CHARACTERS, markdown_text
from simtune.sharing.contents import (
    CONTENTS_FILE,
    FORMAT,
    SWEEP_FILE,
    Contents,
    ExpectedModel,
    ExpectedRow,
    environment_of,
)
from simtune.sharing.data import BundledData
from simtune.sharing.standalone import Sections, Standalone, plug_ins
from simtune.sharing.written import as_yaml, texts
from simtune.store.attempts import STAGE_ID
from simtune.store.code import KeptModule, key_of
from simtune.store.files import checksum, digest
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Store
from simtune.sweep.tree import flatten
from simtune.writing import writing_folder

_NO_LIBRARIES = ("simtune", "platform", "processor", "python", "cpus", "gpus")
_HINT = "read it from an environment variable instead, run the sweep again, and then bundle it"


@dataclass(frozen=True)
class Bundle:
    contents: Contents
    modules: list[str]
    data_bytes: int
    """Of the data that was copied."""
    warnings: list[str]


def write_bundle(
    record: SweepRecord, models: Sequence[ModelRecord], store: Store, folder: Path, with_data: bool
) -> Bundle:
    """Into a new or empty folder. `models` have all finished."""
    data = BundledData(record, store)
    alone = Standalone(record, models, store, data.place)
    systems, cells = alone.as_cells()
    sections = alone.sections("", systems, compares=len(set(cells)) > 1)
    # Under its own name, it would take the place of the sweep that it was made from.
    ending = f"-bundle-{digest([model.id for model in models] + [sections])[:6]}"
    sections = {"name": record.name[: MOST_CHARACTERS - len(ending)] + ending} | sections
    _refuse_credentials(sections)
    code = _code(record, alone, sections)
    modules = _modules(record, code, store)
    inputs = {sha256: name for model in models for sha256, name in model.files.items()}
    with writing_folder(folder) as draft:
        (draft / SWEEP_FILE).write_text(as_yaml(sections), encoding="utf-8")
        for module in (module for module in modules if module.kept is not None):
            _write(draft / module.file, module.content)
        copied = data.files | data.corpora(models) if with_data else {}
        for place, file in copied.items():
            data.copy(file, draft / place)
        for place, path in data.beside.items() if with_data else ():
            _write(draft / place, _without_credentials(path))
        contents = Contents(
            format=FORMAT,
            sweep=record.name,
            sweep_sha256=checksum(draft / SWEEP_FILE),
            git=list(
                {str(g): g for s in alone.stages if (g := s.project and s.project.git)}.values()
            ),
            environment=environment_of(alone.stages),
            code={name: key_of(ref) for name, ref in code.items()},
            data={place: file.key for place, file in (data.files | copied).items()},
            inputs=inputs,
            stored_models=_stored_models(sections, store),
            models=[_expected(m, cell, store) for m, cell in zip(models, cells, strict=True)],
        )
        lacking = plug_ins(sections) - alone.used - code.keys()
        warnings = list(_warnings(contents, data, modules, lacking))
        _describe(draft, contents, modules, with_data, warnings)
        size = sum((draft / place).stat().st_size for place in copied)
    return Bundle(contents, [module.file for module in modules], size, warnings)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _refuse_credentials(sections: Sections) -> None:
    for key, value in flatten(sections).items():
        if mask_code(text := json.dumps({key: value}, ensure_ascii=False)) != text:
            raise InputError(
                f"the sweep's {key} looks like a credential, which a bundle must not hold; {_HINT}"
            )


def _without_credentials(path: Path) -> bytes:
    if mask_code(text := (content := path.read_bytes()).decode(errors="replace")) != text:
        raise InputError(f"{path} seems to hold a credential; move it out of that folder")
    return content


def _code(record: SweepRecord, alone: Standalone, sections: Sections) -> dict[str, str]:
    """With the comments of the sweep's latest run, in which all its modules fit each other."""
    if record.sources is None and (named := plug_ins(sections)):
        raise InputError(
            f"the store does not have the text of {min(named)}, since {record.name} last ran "
            "before simtune kept code; run that sweep again, which trains nothing that is "
            "finished, and then bundle it"
        )
    latest, named = record.sources or {}, plug_ins(sections)
    return alone.code | {n: ref for n, ref in latest.items() if n in alone.code or n in named}


def _modules(record: SweepRecord, code: Mapping[str, str], store: Store) -> list[KeptModule]:
    found: dict[str, KeptModule] = {}
    for name, ref in code.items():
        if (modules := store.code.modules(ref)) is None:
            raise InputError(
                f"{store.address} has lost the text of {name}; run {record.name} again, which "
                "writes it anew"
            )
        found |= {module.name: module for module in modules}
    for module in found.values():
        if module.name == "__main__":
            raise InputError(
                f"{record.name} uses code from the script {module.file}, which a sweep file cannot "
                "name; move that code into a module, and run the sweep again"
            )
        if module.kept is not None and not module.is_whole:
            lines = (n for n, line in enumerate(module.kept.split("\n"), 1) if _is_masked(line))
            raise InputError(
                f"{module.file}:{next(lines, 1)}: this looks like a credential, which a bundle "
                f"must not hold; {_HINT}"
            )
    return list(found.values())


def _is_masked(line: str) -> bool:
    return re.search(r"(?<!\*)\*\*\*(?!\*)", line) is not None


def _stored_models(sections: Sections, store: Store) -> list[str]:
    ids = filter(STAGE_ID.fullmatch, dict.fromkeys(texts(sections)))
    return [each for each in ids if store.find(each)]


def _expected(model: ModelRecord, cell: str, store: Store) -> ExpectedModel:
    if not (content := model.attempt and store.attempt(model.attempt).content):
        raise InputError(f"{store.address} no longer has {model.id}; run its sweep again")
    rows = [
        ExpectedRow(
            split=row.split,
            latency=row.latency,
            metrics={name: value for name, value in row.metrics.items() if value is not None},
        )
        for row in model.rows
    ]
    return ExpectedModel(cell=cell, seed=model.seed, id=model.id, content=content, rows=rows)


def _warnings(
    contents: Contents, data: BundledData, modules: list[KeptModule], lacking: set[str]
) -> Iterator[str]:
    """What the bundle's reader must see to."""
    for model in contents.stored_models:
        yield (
            f"The sweep starts from the stored model {model}, which is not in this bundle. First "
            "reproduce a bundle of that model, with the same --home."
        )
    for place in data.left_out.values():
        yield (
            f"The sweep names {place}, which is not in this bundle, since no stage has read it. "
            "Put it there, or give that setting another value with --set."
        )
    for name in sorted(lacking):
        yield (
            f"The sweep names {name}, which no stage has used. If that is a plug-in, take it out "
            f"of {SWEEP_FILE}, since its code is not in this bundle."
        )
    for module in (module for module in modules if module.kept is None):
        yield f"The module {module.name} is compiled, and not in this bundle. Install it."
    if len(contents.environment["simtune"]) > 1:
        yield "Several versions of simtune built these results, so no one version may repeat them."


def _describe(
    draft: Path, contents: Contents, modules: list[KeptModule], with_data: bool, notes: list[str]
) -> None:
    """The files that say what is in it."""
    (draft / CONTENTS_FILE).write_text(contents.model_dump_json(indent=2) + "\n", encoding="utf-8")
    # Git on Windows would change the ends of lines, and so the checksums.
    (draft / ".gitattributes").write_text("* -text\n", encoding="utf-8")
    libraries = {n: v for n, v in contents.environment.items() if n not in _NO_LIBRARIES}
    # What follows a `+` names a build, as for CPUs, that the usual index does not have.
    lines = (f"{name}=={v[-1].partition('+')[0]}\n" for name, v in sorted(libraries.items()))
    (draft / "requirements.txt").write_text("".join(lines), encoding="utf-8")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simtune", "sharing"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    rows = itertools.chain.from_iterable(model.rows for model in contents.models)
    readme = templates.get_template("readme.md.jinja").render(
        contents=contents,
        modules=modules,
        with_data=with_data,
        notes=notes,
        metrics=list(dict.fromkeys(name for row in rows for name in row.metrics)),
        text=markdown_text,
    )
    (draft / "README.md").write_text(readme, encoding="utf-8")
