"""The platform's import rules also hold for imports that only a type checker runs."""

import subprocess
import sys
from pathlib import Path

SETTING = "exclude_type_checking_imports = true"


def test_no_circle_or_upward_import_hides_behind_type_checking(tmp_path):
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    (tmp_path / "pyproject.toml").write_text(text.replace(SETTING, ""), "utf-8")
    contracts = ("platform-layers", "evidence", "execution", "no-circles")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    command += [f"--contract={name}" for name in contracts]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Contracts: 4 kept, 0 broken" in done.stdout, done.stdout + done.stderr
