"""Call `from_pretrained` quietly and safely, and explain its failures."""

from typing import Any

import transformers

from simtune.recipe import InputError


def load(kind: Any, origin: object, **options: Any) -> Any:
    """No code that comes with a model is ever run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(str(origin), trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"cannot load {origin} ({cause}); check the name and the network, or give a folder"
        ) from None


def load_weights(kind: Any, origin: object, **options: Any) -> Any:
    """transformers would fill in any weight that the files lack at random."""
    model, report = load(kind, origin, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{origin} lacks the weights {', '.join(missing[:3])}; give a whole model")
    return model
