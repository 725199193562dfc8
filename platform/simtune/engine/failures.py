"""Why a stage has failed, in words that lead to the remedy."""

import bdb
import traceback
from collections.abc import Collection

from simtune.credentials import redact
from simtune.errors import Diverged, InputError, StoreError, is_disk_full, place_in
from simtune.store.attempts import Failure

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
_REMEDY = "lower its batch or model size, or run fewer stages at once with resources.parallel"


def not_shared(home: str) -> str:
    return f"does not share {home}; give --home a folder that all nodes mount, or s3://..."


def is_out_of_memory(error: BaseException) -> bool:
    said = f"{type(error).__name__}: {error}".lower()
    return isinstance(error, MemoryError) or any(words in said for words in _OUT_OF_MEMORY)


def explain_error(error: BaseException, modules: Collection[str], home: str) -> Failure:
    """`modules` are the user's own."""
    cause, message = "crash", f"{type(error).__name__}: {error}"
    if is_disk_full(error):
        cause, message = "disk", StoreError.disk_full(home).args[0]
    elif isinstance(error, Diverged | InputError):
        cause, message = "diverged" if isinstance(error, Diverged) else "input", str(error)
    elif isinstance(error, bdb.BdbQuit):
        cause, message = "input", "a Ray worker has no terminal for a debugger; run with --no-ray"
    elif is_out_of_memory(error):
        message = f"it ran out of memory ({message[:120].rstrip(': ')}); {_REMEDY}"
    elif place := place_in(modules, error):
        first, *more = message.split("\n")
        message = "\n".join([f"{first} ({place})", *more])
    lines = traceback.format_exception(error)
    return Failure(cause=cause, message=redact(message), traceback=redact("".join(lines)))


def explain_loss(error: BaseException | None, node_alive: bool) -> Failure:
    """Why Ray has lost a worker."""
    from ray import exceptions

    said = redact(str(error))
    if isinstance(error, exceptions.OutOfMemoryError):
        cause = f"a node ran out of memory; {_REMEDY} or resources.memory"
    elif not node_alive or isinstance(error, exceptions.ActorUnschedulableError):
        cause = "its node has died or left the cluster"
    elif isinstance(error, exceptions.ActorUnavailableError):
        cause = "it stopped answering, as when it was killed or its node has died"
    elif isinstance(error, exceptions.RayActorError) and not error.actor_init_failed:
        cause = "it was killed or crashed, often for lack of memory"
    else:
        cause = said.strip().rpartition("\n")[2][:300]
    return Failure(cause="lost", message=f"its Ray worker was lost: {cause}", traceback=said)
