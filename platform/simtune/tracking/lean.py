"""Import MLflow for a process that only logs, in about a third of the usual CPU time."""

import gc
import importlib
import sys

_OPTIONAL = ("numpy", "pandas", "pyarrow", "scipy", "sklearn")


def import_mlflow(with_database: bool) -> None:
    """As in MLflow's own `mlflow-skinny`, which lacks the libraries for models and data sets.

    They are hidden only meanwhile. What is imported lives as long as the process, so the garbage
    collector is spared going through it again and again.
    """
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        importlib.import_module(
            "mlflow.store.tracking.sqlalchemy_store" if with_database else "mlflow"
        )
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
