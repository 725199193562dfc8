"""The user's project as it was when a stage was built: its code, and its git commit."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from simtune.store.files import Record

# A repository's own settings can name a program for `git status` to run.
_GIT = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false")
_MOST_SECONDS = 10


class Commit(Record):
    commit: str
    uncommitted: list[str]
    """The sweep's files and modules that the commit has with other text, or not at all."""

    def __str__(self) -> str:
        files = ", ".join(self.uncommitted)
        return f"{self.commit}, with uncommitted changes to {files}" if files else self.commit


class Project(Record):
    code: dict[str, str]
    """For each `module:Class` in the stage's key, the `ref` under which the store has its text."""
    folders: list[str]
    """Where those modules were imported from."""
    libraries: dict[str, str]
    """The versions of those that they import, beyond the stage's `environment`."""
    git: Commit | None


def commit_of(folder: Path, files: Iterable[Path]) -> Commit | None:
    """None if the folder is in no repository with a commit, or if git is not installed."""
    try:
        top, commit = _git(folder, "rev-parse", "--show-toplevel", "HEAD").rsplit("\n", 2)[:2]
        inside = sorted({str(f) for f in map(Path.resolve, files) if f.is_relative_to(top)})
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored")
        status = _git(Path(top), "status", *options, "--", *inside) if inside else ""
    except (OSError, subprocess.SubprocessError):
        return None
    return Commit(commit=commit, uncommitted=sorted(e[3:] for e in status.split("\0") if e))


def _git(folder: Path, *words: str) -> str:
    # In a git hook, such variables point at the hook's repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(
        [*_GIT, *words], cwd=folder, env=env, capture_output=True, check=True, timeout=_MOST_SECONDS
    )
    return done.stdout.decode(errors="replace")
