"""A head alone, whose store the laptop does not share."""

import json
import re
import shlex
import shutil

import pytest

from lab import FOLDER, write_sweep
from rig.machines import DASHBOARD, HEAD
from rig.project import write_project

FAULT = """

class AttentionMatch(AttentionMatch):
    def forward(self, student, teacher, batch):
        batch.source.topk(int(self.settings.power) ** 10)
        return super().forward(student, teacher, batch)
"""
SEARCH = """\
variants: {baseline: {kd.enabled: false}, kd: {}}
search: {sampler: grid, space: {kd.losses.match.power: {values: [1, 2]}}}
"""


@pytest.fixture(scope="module", autouse=True)
def _head(machines):
    machines.start_head()


def test_hidden_files_stay_behind(machines):
    project = machines.disk("head") / "project"
    (project / "mylab").mkdir(parents=True)
    shutil.copy(FOLDER / "recipe.py", project / "mylab" / "__init__.py")
    for name in (".env", "words.txt"):
        (project / "mylab" / name).write_text(name)
    write_sweep(project, trainable="mylab:Lab", runtime_env={"py_modules": ["mylab"]})
    command = ("simtune", "run", "project/lab.yaml", "--address", f"{HEAD}:6379")
    done = machines.run(*command, on="head")
    assert done.returncode == 0 and "105.00" in done.stdout, done.stdout + done.stderr
    copies = machines.disk("head").glob("ray/session_*/runtime_resources/**/mylab/*")
    assert {file.name for file in copies} - {"__pycache__"} == {"__init__.py", "words.txt"}


def test_a_failure_and_later_the_results_are_read_on_the_laptop(machines):
    def follow(text, command, *more):
        """Run a hint as it was printed."""
        hint = re.search(rf"simtune ({command} .*?)  #", text)[1]
        return machines.simtune(*shlex.split(hint), *more)

    sweep = write_project(machines.own / "project", "study", 10, SEARCH, code=FAULT)
    source = (machines.own / "project/mylab/losses.py").read_text().splitlines()
    [line] = [number for number, text in enumerate(source, 1) if "topk" in text]
    failed = machines.simtune("submit", sweep, "--address", DASHBOARD, status=1)
    assert re.search(
        r"kd trial 1 failed with kd.losses.match.power=2: RuntimeError: selected index k out of "
        rf"range \(mylab/losses.py, line {line}: batch.source.topk",
        failed.stderr,
    )
    assert "--address" in machines.simtune("results", "study", status=2).stderr
    status = follow(failed.stdout, "status").stdout
    assert "study: failed, 1 of 2 cells done; trials: 1 done, 1 failed" in status
    shown = follow(failed.stderr, "show", "--json").stdout
    assert f'losses.py", line {line}, in forward' in json.loads(shown)["stage"]["traceback"]
    missing = machines.simtune("results", "stduy", "--address", DASHBOARD, status=2)
    assert "did you mean study?" in missing.stderr

    sweep.write_text(sweep.read_text().replace("[1, 2]", "[1]"))
    done = machines.simtune("submit", sweep, "--address", DASHBOARD)
    there = machines.simtune("results", "study", "--json", on="head").stdout
    rows = json.loads(there)
    assert len(rows) == 4
    assert json.loads(follow(done.stderr, "results", "--json").stdout) == rows
    follow(done.stderr, "report")
    machines.simtune("report", "study", "--no-mlflow", on="head")
    pages = [(disk / "study.html").read_text() for disk in (machines.own, machines.disk("head"))]
    tables = [re.findall("<table.*?</table>", page, re.DOTALL) for page in pages]
    assert tables[0] and tables[0] == tables[1]
    assert not (machines.own / "home/.simtune").exists()
    assert not list(machines.own.glob("home/.cache/**/*.safetensors"))

    follow(done.stderr, "fetch")
    assert json.loads(machines.simtune("results", "study", "--json").stdout) == rows
    machines.simtune("export", rows[-1]["model"], "exported")
    assert json.loads(machines.simtune("plan", sweep, "--json").stdout)["stages"] == {}
    assert not list(machines.disk("head").glob("ray/session_*/logs/simtune-*"))
    assert {job["status"] for job in machines.ray_get("/api/jobs/")}.isdisjoint({"RUNNING"})
