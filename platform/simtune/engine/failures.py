"""Why a stage has failed, in words that lead to the remedy."""

import linecache
import traceback
from collections.abc import Collection
from pathlib import PurePath

from simtune.credentials import redact
from simtune.engine.job import Job
from simtune.errors import Diverged, InputError, StoreError, is_disk_full
from simtune.store.attempts import Failure

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
_REMEDY = "lower its batch or model size, or run fewer stages at once with resources.parallel"


def not_shared(home: str) -> str:
    return f"does not share {home}; give --home a folder that all nodes mount, or s3://..."


def explain_error(error: BaseException, job: Job) -> Failure:
    cause, message = "crash", f"{type(error).__name__}: {error}"
    if is_disk_full(error):
        cause, message = "disk", StoreError.disk_full(job.home).args[0]
    elif isinstance(error, Diverged | InputError):
        cause, message = "diverged" if isinstance(error, Diverged) else "input", str(error)
    elif isinstance(error, MemoryError) or any(w in message.lower() for w in _OUT_OF_MEMORY):
        message = f"it ran out of memory ({message[:120].rstrip(': ')}); {_REMEDY}"
    elif place := _place_in(job.modules, error):
        first, *more = message.split("\n")
        message = "\n".join([f"{first} ({place})", *more])
    return Failure(cause=cause, message=redact(message), traceback=redact(traceback.format_exc()))


def _place_in(modules: Collection[str], error: BaseException) -> str | None:
    """The last line of these modules that was run. A worker has its copy of them in any folder."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if (module := frame.f_globals.get("__name__", "")) in modules:
            file = PurePath(frame.f_code.co_filename)
            depth = module.count(".") + 1 + (file.stem == "__init__")
            text = linecache.getline(str(file), line).strip()
            return f"{'/'.join(file.parts[-depth:])}, line {line}: {text}"
    return None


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
