"""Call `from_pretrained` on a folder, quietly and safely, and explain its failures."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from safetensors import SafetensorError

from simtune.recipe import InputError


@contextlib.contextmanager
def loading(folder: Path) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # An adapter's folder names its base on the hub, and that name would be sent for conversion.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "true"
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"cannot load the model in {folder} ({cause}); give a whole one") from None


def load(kind: Any, folder: Path, **options: Any) -> Any:
    """No code that comes with a model is ever run, and the hub is never asked."""
    with loading(folder):
        return kind.from_pretrained(
            str(folder), trust_remote_code=False, local_files_only=True, **options
        )


def load_weights(kind: Any, folder: Path, **options: Any) -> Any:
    """transformers would fill in any weight that the files lack at random."""
    model, report = load(kind, folder, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder} lacks the weights {', '.join(missing[:3])}; give a whole model")
    return model
