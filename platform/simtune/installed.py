"""The recipes, commands and views that installed packages have registered."""

import functools
import importlib.metadata


@functools.cache
def registered(group: str) -> importlib.metadata.EntryPoints:
    """Finding them reads a file of every installed package, so it is done once."""
    return importlib.metadata.entry_points(group=f"simtune.{group}")
