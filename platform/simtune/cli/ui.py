"""`simtune ui`"""

from typing import Annotated

import typer

from simtune.cli.options import HomeOption


def ui(
    home: HomeOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="A port on 127.0.0.1.")] = 5000,
) -> None:
    """Serve the MLflow UI for the store, at an address with a token, until Ctrl-C."""
    from simtune.store.store import Store
    from simtune.tracking.server import serve

    serve(Store(home), port)
