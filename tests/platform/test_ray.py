"""Sweeps on a real local Ray, each in a process of its own as a user would start it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lab import qualities, run_here, write_sweep
from simtune.engine.process import signals_held
from simtune.store.store import Store
from simtune.stored import result_rows

PATIENCE = 300
MARK = "SIMTUNE_TEST_MARK"
SETTINGS = {
    "RAY_OVERRIDE_RESOURCES": '{"CPU": 2}',
    "SPT_NOENV": "1",  # or a worker's title overwrites its environment
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


def launch(folder, *arguments):
    """Every process that it starts inherits a mark, by which one that is left can be found."""
    environment = os.environ | {MARK: str(folder), "SIMTUNE_HOME": str(folder / "home")}
    # In a session of its own, so that it can be sent Ctrl-C as a terminal sends it: to the group.
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=environment | SETTINGS,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def marked(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{MARK}={folder}".encode() in (process / "environ").read_bytes().split(b"\0"):
                found.append(int(process.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def finish(process, folder):
    """Fails if a process is left behind."""
    out, err = process.communicate(timeout=PATIENCE)
    wait_until(lambda: not marked(folder))
    return process.returncode, out, err


def logs(folder):
    return [a.log.read_text() for a in Store(folder / "home").attempts("training", "*")]


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for pid in marked(tmp_path):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """One `simtune run --json` in which a trial is pruned and a worker is killed."""
    folder = tmp_path_factory.mktemp("searched")
    space = {"boost.weight": {"values": [2, 3, 4, 0.5, 5]}}
    killed = {"boost.enabled": False, "fault": {"kind": "kill", "times": 1}}
    path = write_sweep(
        folder,
        variants={"killed": killed, "tuned": {}},
        search={"sampler": "grid", "parallel": 1, "pruner": "median", "space": space},
        seeds=[1, 2],
    )
    status, out, err = finish(launch(folder, "-m", "simtune", "run", path, "--json"), folder)
    assert status == 0, err
    return path, Store(folder / "home").read_sweep("lab"), out, err


def test_the_results_are_those_of_a_run_without_ray(searched, tmp_path):
    path, record, out, _ = searched
    plain = run_here(path, tmp_path, ["variants.killed.fault.kind=crash"])

    def numbers(rows):
        others = ("model", "params", "overrides")
        return [{k: v for k, v in row.items() if k not in others} for row in rows]

    assert numbers(json.loads(out)) == numbers(result_rows(plain))
    assert [(t.id, t.state) for t in record.trials] == [(t.id, t.state) for t in plain.trials]


def test_a_worker_whose_stage_crashed_builds_no_other(folder):
    variants = {"bad": {"fault": {"kind": "poison"}}, "good": {}}
    path = write_sweep(
        folder, variants=variants, resources={"cpu": 2}, tracking={"uri": "off:none"}
    )
    status, _, err = finish(launch(folder, "-m", "simtune", "run", path), folder)
    assert status == 1 and "Traceback" not in err, err
    store = Store(folder / "home")
    assert qualities(store.read_sweep("lab")) == {"good": 105}
    assert sum(attempt.failure is not None for attempt in store.attempts("*", "*")) == 2


def test_pruning_stops_a_running_trial(searched):
    path, record, *_ = searched
    attempt = Store(path.parent / "home").attempt(record.trials[3].attempt)
    assert record.trials[3].state == "pruned"
    assert re.findall(r"working on step (\d)", attempt.log.read_text()) == ["1"]


def test_a_killed_worker_is_replaced_and_its_training_resumes(searched):
    path, record, _, err = searched
    attempt = Store(path.parent / "home").attempt(record.finals[0].attempt)
    assert qualities(record, by=("cell", "seed"))["killed", 1] == 105
    assert re.findall(r"working on step (\d)", attempt.log.read_text()) == ["3", "4"]
    assert re.search("killed seed 1 failed, and is tried again: .* lost: .*it was killed", err)


def test_actors_are_reused(searched):
    workers = re.findall(r"process (\d+)", "".join(logs(searched[0].parent)))
    assert len(workers) == 11 and len(set(workers)) <= 5


def test_workers_run_the_shipped_py_modules_with_the_users_home(searched):
    seen = re.findall(r"runs (\S+) with HOME=(.*)", "".join(logs(searched[0].parent)))
    assert {home for _, home in seen} == {str(Path.home())}
    assert all("py_modules_files" in file for file, _ in seen)


def test_the_terminal_gets_progress_and_none_of_rays_logs(searched):
    ours = r"\[\d:\d\d:\d\d\] trainings |trained |pruned |killed seed|This run|  simtune |$"
    others = [line for line in searched[3].splitlines() if not re.match(ours, line)]
    assert others == []
    assert "A worker died" in (searched[0].parent / "home/sweeps/lab/ray.log").read_text()


def hanging(folder):
    return len(list(folder.glob("home/stages/training/*/*/hanging")))


def test_ctrl_c_sigterm_and_sighup_give_130_and_the_same_command_finishes(folder):
    path = write_sweep(folder, config={"fault": {"kind": "hang", "times": 3}})
    command = ("-m", "simtune", "run", path)
    stops = [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGHUP)]
    for hung, (send, number) in enumerate(stops):
        process = launch(folder, *command)
        wait_until(lambda p=process, n=hung: p.poll() is not None or hanging(folder) > n)
        assert len(marked(folder)) > 3
        send(process.pid, number)
        status, _, err = finish(process, folder)
        assert status == 130 and "resumes the sweep" in err and "Traceback" not in err, err
        assert Store(folder / "home").read_sweep("lab").state == "interrupted"
    status, out, err = finish(launch(folder, *command), folder)
    assert status == 0 and "105.00" in out, err
    assert sorted(re.findall(r"working on step (\d)", "".join(logs(folder)))) == list("1234")


def test_a_first_ctrl_c_waits_until_ray_has_started():
    started = False
    with pytest.raises(KeyboardInterrupt), signals_held():
        signal.raise_signal(signal.SIGINT)
        started = True
    assert started


SCRIPT = """
import os, sys, simtune
before = dict(os.environ)
try:
    simtune.run("lab.yaml", overrides=["resources.cpu=9999"])
except simtune.InputError as error:
    print(error)
print(list(simtune.run("lab.yaml")["quality"]))
import ray
print(ray.is_initialized(), "torch" in sys.modules, os.environ["HOME"] == before["HOME"])
print("RAY_AUTH_TOKEN" in os.environ)
"""


def test_python_can_start_ray_twice_and_leaves_it_stopped(folder):
    write_sweep(folder)
    status, out, err = finish(launch(folder, "-c", SCRIPT), folder)
    assert status == 0, err
    refusal, *rest = out.splitlines()
    assert refusal.startswith("--set: resources.cpu = 9999: Ray finds only")
    assert rest == ["[5.0, 105.0]", "False False True", "False"]
