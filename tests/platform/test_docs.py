"""The examples in the platform's pages run."""

import re
from pathlib import Path

from lab import cli, run_here

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_recipe_of_the_architecture_page_runs(tmp_path):
    (tmp_path / "halving.py").write_text(example("architecture.md", "python"))
    (tmp_path / "sweep.yaml").write_text(example("architecture.md", "yaml"))
    record = run_here(tmp_path / "sweep.yaml", tmp_path)
    assert [model.valid["error"] for model in record.finals] == [0.5, 0.125]


def test_the_sweep_of_the_sweep_file_page_is_valid(tmp_path):
    (tmp_path / "sweep.yaml").write_text(example("sweep-file.md", "yaml"))
    plan = cli("plan", tmp_path / "sweep.yaml", "--no-data", "--json").json()
    assert "kd/policy=wait_k,policy.k=3" in [cell["name"] for cell in plan["cells"]]
    # Two studies of 12 trials, and five cells with three seeds.
    assert (plan["trainings"], plan["warnings"]) == (2 * 12 + 5 * 3, [])
