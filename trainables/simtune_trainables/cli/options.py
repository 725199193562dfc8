"""What several of these commands take."""

from typing import Annotated

import typer

from simtune_trainables.limits import MOST_BEAM

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's id, or an exported folder.")
]
LatencyOption = Annotated[
    float | None, typer.Option(help="The test-time setting, such as k. Default: the policy's.")
]
BeamOption = Annotated[
    int, typer.Option(min=1, max=MOST_BEAM, help="The beam's width, for an offline model.")
]
TestPolicyOption = Annotated[
    str | None,
    typer.Option(metavar="RULE", help="A test-time rule: alignatt, or '{type: hold, n: 3}'."),
]
