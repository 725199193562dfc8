import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def command():
    """Run a module's command line in a process of its own, and return its standard output."""

    def run(module, *arguments, text="", cwd=None):
        done = subprocess.run(
            [sys.executable, "-m", module, *map(str, arguments)],
            input=text,
            capture_output=True,
            encoding="utf-8",
            cwd=cwd,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def simuleval(monkeypatch, capsys):
    """Run SimulEval's command in this process, and return the figures that it prints."""
    from simuleval.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["simuleval", *map(str, arguments)])
        main()
        header, values = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
        return dict(zip(header[::-1], map(float, values[::-1]), strict=False))

    return run
