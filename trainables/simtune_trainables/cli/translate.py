"""`simtune translate`"""

import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption
from simtune_trainables.cli.options import (
    BeamOption,
    LatencyOption,
    ModelArgument,
    TestPolicyOption,
)


def translate(
    model: ModelArgument,
    latency: LatencyOption = None,
    beam: BeamOption = 1,
    test_policy: TestPolicyOption = None,
    live: Annotated[
        bool, typer.Option("--live", help="Write each word as soon as the model has chosen it.")
    ] = False,
    home: HomeOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON object for each line, or each live word.")
    ] = False,
) -> None:
    """Translate standard input to standard output, a line for a line."""
    from simtune.recipe import InputError

    if live and beam > 1:
        raise InputError("--live cannot take a word back, as a beam does; leave --beam out")
    from simtune_trainables.cli.translating import by_lines, by_words
    from simtune_trainables.decoding.text_stream import TextStream
    from simtune_trainables.models.folder import languages_of
    from simtune_trainables.models.model import open_named

    trained = open_named(model, home, test_policy)
    setting = trained.latency(latency)
    if live:
        stream = TextStream(trained, setting, languages_of(model, home))
        problems = by_words(trained, stream, as_json)
    else:
        problems = by_lines(trained, setting, beam, as_json)
    status = 0
    for problem in problems:
        # At once, since a pipe may stay open for hours.
        print(f"error: {problem}", file=sys.stderr)
        status = 2
    raise typer.Exit(status)
