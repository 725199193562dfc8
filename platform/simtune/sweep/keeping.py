"""Keep a sweep's code in the store, and say with each stage which code that was."""

import functools
from pathlib import Path

from simtune.own_code import libraries_of
from simtune.store.code import Source
from simtune.store.keys import Task
from simtune.store.project import Commit, Project, commit_of
from simtune.store.provenance import library_versions
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.reader import is_shipped


def git_commit(sweep: Sweep) -> Commit | None:
    """Of the repository that holds its file. `sweep` has been laid out, so it knows its code."""
    if sweep.unpacked:
        return sweep.unpacked.git
    if sweep.location and is_shipped(sweep.location):
        return None
    files = [layer.path for layer in sweep.layers] if sweep.location else []
    return commit_of(sweep.folder, [*files, *(m.path for s in sweep.sources for m in s.modules)])


class CodeKeeper:
    """Made as a run begins, since a later commit would not be that of the code that runs."""

    def __init__(self, sweep: Sweep, store: Store) -> None:
        self._sweep, self._store, self._git = sweep, store, git_commit(sweep)
        self._libraries = functools.cache(_libraries)

    def project(self, task: Task) -> Project:
        """For the record of a stage that is about to be built. The store then has its code."""
        sources = [source for source in task.sources if source.modules]
        self._store.code.keep(sources)
        tops = dict.fromkeys(str(module.top) for source in sources for module in source.modules)
        folders = (str(Path(top).parent) for top in self._sweep.as_at_origin(list(tops)))
        return Project(
            code={source.name: source.ref for source in sources},
            folders=list(dict.fromkeys(folders)),
            libraries={n: v for source in sources for n, v in self._libraries(source).items()},
            git=self._git,
        )


def _libraries(source: Source) -> dict[str, str]:
    return library_versions(libraries_of(source.modules))
