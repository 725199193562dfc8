"""`simtune attribute`"""

import contextlib
import enum
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, print_json
from simtune_trainables.cli.options import BeamOption, LatencyOption, ModelArgument
from simtune_trainables.limits import MOST_STEPS


class Baseline(enum.StrEnum):
    auto = "auto"
    padding = "padding"
    zero = "zero"


def attribute(
    model: ModelArgument,
    sentences: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SENTENCE]...", help="Default: the lines of standard input."),
    ] = None,
    hypothesis: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="Explain these translations, not the model's own."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(help="The HTML page; its JSON goes beside it. Default: attribution.html."),
    ] = None,
    latency: LatencyOption = None,
    beam: BeamOption = 1,
    steps: Annotated[
        int, typer.Option(min=1, max=MOST_STEPS, help="Points on the path, to start with.")
    ] = 64,
    baseline: Annotated[Baseline, typer.Option(help="Where the path starts.")] = Baseline.auto,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show which source pieces each output piece rests on, by Integrated Gradients."""
    from simtune.recipe import InputError
    from simtune_trainables.analysis.heat_map import describe, without_map, writing_page
    from simtune_trainables.data.text import decode_lines, line_for_each, normalise
    from simtune_trainables.decoding.fit import as_trained
    from simtune_trainables.models.model import open_named

    page = output or (None if as_json else Path("attribution.html"))
    if page and page.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(
            f"--output {page}: a heat map is a web page, so end its name in .html; for a PDF, "
            "print that page from a browser"
        )
    if page and (page.is_dir() or not page.parent.is_dir()):
        raise InputError(f"--output {page}: name an .html file in a folder that exists")
    trained = open_named(model, home)
    # Attributions are those of the pass that it was trained with.
    rule, trained = trained.usage.rule, replace(trained, usage=replace(trained.usage, rule=None))
    setting = trained.latency(latency)
    lines = list(map(normalise, sentences or decode_lines(sys.stdin.buffer, "standard input")))
    while lines and not lines[-1]:
        lines.pop()
    if not lines:
        raise InputError("no sentences; give them as arguments, or on standard input")
    lines = as_trained(trained, lines)
    given = (
        as_trained(trained, line_for_each(hypothesis, len(lines)))
        if hypothesis
        else [None] * len(lines)
    )
    faults, place = [], "sentence " if sentences else "standard input:"
    policy = trained.translator.policy.settings.type
    about = {"model": model, "steps": steps, "policy": policy, "latency": setting}
    about |= {"rule": rule and rule.type, "is_given": hypothesis is not None}
    with contextlib.ExitStack() as stack:
        maps = stack.enter_context(writing_page(page, about)) if page else []
        for number, (line, translation) in enumerate(zip(lines, given, strict=True), 1):
            try:
                maps.append(
                    describe(trained, line, translation, setting, beam, baseline.value, steps)
                    if line
                    else without_map(line)
                )
            except InputError as error:
                maps.append(without_map(line, str(error)))
                faults.append(f"{place}{number}: not explained: {error}")
        if not any(each["output_pieces"] for each in maps):
            raise InputError("\n".join(faults) or "no sentences; every line is blank")
    if page:
        print(f"Wrote {page} and {page.with_suffix('.json')}", file=sys.stderr if as_json else None)
    if as_json:
        print_json(maps)
    if faults:
        raise InputError("\n".join(faults))
