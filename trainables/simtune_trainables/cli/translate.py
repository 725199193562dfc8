"""`simtune translate`"""

import itertools
import json
import sys
from collections.abc import Iterator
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
    home: HomeOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON Lines with `text`, `delays` and `capped`.")
    ] = False,
) -> None:
    """Translate standard input to standard output, a line for a line."""
    from simtune.recipe import InputError
    from simtune_trainables.data.text import decode_lines
    from simtune_trainables.decoding.fit import as_trained, length_problem
    from simtune_trainables.decoding.text import translate as translate_lines
    from simtune_trainables.models.model import open_named

    trained = open_named(model, home, test_policy)
    setting, faults = trained.latency(latency), []

    def lines() -> Iterator[str]:
        """A line that cannot be decoded ends the input, and those before it are translated."""
        try:
            yield from decode_lines(sys.stdin.buffer, "standard input")
        except InputError as error:
            faults.append(str(error))

    numbers = itertools.count(1)

    def readable(line: str) -> str:
        number, problem = next(numbers), length_problem(trained, line)
        if problem:
            faults.append(f"standard input:{number}: left untranslated: {problem}")
        return "" if problem else line

    typed = sys.stdin.isatty()
    for group in ([line] for line in lines()) if typed else [as_trained(trained, list(lines()))]:
        for translation in translate_lines(trained, list(map(readable, group)), setting, beam=beam):
            shown = {
                "text": translation.text,
                "delays": translation.delays,
                "capped": bool(translation.capped),
            }
            print(json.dumps(shown, ensure_ascii=False) if as_json else translation.text)
    if faults:
        raise InputError("\n".join(faults))
