"""What a stage that is built in this process owes to a debugger."""

import bdb
import traceback

_DEBUGGERS = ("bdb", "debugpy", "pydevd")
"""The modules that start a program for pdb and its kin, for VS Code and for PyCharm."""


def started_by_debugger() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.partition(".")[0] in _DEBUGGERS for module in modules)


def is_quit(error: BaseException) -> bool:
    """Whether the user has quit a `breakpoint()`. From Python 3.14, pdb calls `sys.exit`."""
    modules = (f.f_globals.get("__name__") for f, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, bdb.BdbQuit) or (isinstance(error, SystemExit) and "pdb" in modules)
