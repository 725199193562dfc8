"""Why a stage has failed, in words that lead to the remedy."""

import traceback

from simtune.credentials import redact
from simtune.errors import Diverged, InputError, StoreError, is_disk_full
from simtune.store.attempts import Failure

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
_REMEDY = "lower its batch or model size, or run fewer stages at once with resources.parallel"


def explain_error(error: BaseException, home: str) -> Failure:
    cause, message = "crash", f"{type(error).__name__}: {error}"
    if is_disk_full(error):
        cause, message = "disk", StoreError.disk_full(home).args[0]
    elif isinstance(error, Diverged | InputError):
        cause, message = "diverged" if isinstance(error, Diverged) else "input", str(error)
    elif isinstance(error, MemoryError) or any(w in message.lower() for w in _OUT_OF_MEMORY):
        message = f"it ran out of memory ({message[:120].rstrip(': ')}); {_REMEDY}"
    return Failure(cause=cause, message=redact(message), traceback=redact(traceback.format_exc()))


def explain_loss(said: str) -> Failure:
    """Ray ends its account with the cause, and of a killed worker lists all that it might be."""
    if "OutOfMemoryError" in said or "running low on memory" in said:
        message = f"Ray killed it, as its node ran out of memory; {_REMEDY}"
        return Failure(cause="crash", message=message, traceback=said)
    if "node has died" in said or "node was terminated" in said or "ActorUnschedulable" in said:
        cause = "its node has died or left the cluster"
    elif "ActorUnavailable" in said or "is unavailable" in said:
        cause = "it stopped answering, as when it was killed or its node has died"
    elif "OOM killer" in said:
        cause = "it was killed or crashed, often for lack of memory"
    else:
        cause = said.strip().rpartition("\n")[2][:300]
    return Failure(cause="lost", message=f"its Ray worker was lost: {cause}", traceback=said)
