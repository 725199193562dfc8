"""`simtune translate`"""

import json
import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption


def translate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's id, or an exported folder.")
    ],
    latency: Annotated[
        float | None, typer.Option(help="The test-time setting, k or δ. Default: the policy's.")
    ] = None,
    beam: Annotated[int, typer.Option(min=1, help="The beam's width, for an offline model.")] = 1,
    home: HomeOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON Lines with `text` and word `delays`.")
    ] = False,
) -> None:
    """Translate standard input to standard output, a line for a line."""
    from simtune_trainables.data.text import decode_lines
    from simtune_trainables.decoding.text import translate as translate_lines
    from simtune_trainables.device import prepare_device
    from simtune_trainables.models.any import open_model
    from simtune_trainables.models.folder import locate_model

    trained = open_model(locate_model(model, home), prepare_device(cpus=1, gpus=0))
    setting = trained.latency(latency)
    lines = decode_lines(sys.stdin.buffer, "standard input")
    for group in ([line] for line in lines) if sys.stdin.isatty() else [list(lines)]:
        for translation in translate_lines(trained, group, setting, beam=beam):
            shown = {"text": translation.text, "delays": translation.delays}
            print(json.dumps(shown, ensure_ascii=False) if as_json else translation.text)
