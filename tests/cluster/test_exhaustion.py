"""A real file system that fills up, and Ray's real guard on memory."""

import shutil
import subprocess

import pytest

from lab import FOLDER, cli, write_sweep
from simtune.store.store import Store

GREEDY = '''

def _write(folder, **state):
    """The checkpoint of step 3 is large."""
    (folder / "state.json").write_text(json.dumps(state) + " " * 2**21 * (state.get("step") == 3))
'''


@pytest.mark.parametrize("options", [(), ("--no-ray",)])
def test_a_full_disk_stops_the_sweep_and_costs_nothing_finished(machines, options):
    disk = machines.own / f"disk{len(options)}"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", disk], check=True)
    shutil.copy(FOLDER / "recipe.py", machines.own / "greedy.py")
    with (machines.own / "greedy.py").open("a") as file:
        file.write(GREEDY)
    tracking = {"uri": f"sqlite:///{machines.own}/mlflow.db"}
    path = write_sweep(machines.own, trainable="greedy:Lab", runtime_env={}, tracking=tracking)
    try:
        (disk / "filler").write_bytes(bytes(2**20))
        done = machines.run("simtune", "run", path, "--home", disk, *options)
        assert done.returncode == 1 and "error: a disk was full" in done.stderr, done.stderr
        (disk / "filler").unlink()

        done = machines.run("simtune", "run", path, "--home", disk, *options)
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
        assert "error: a disk was full" in done.stderr and "simtune gc" in done.stderr
        assert Store(disk).read_sweep("lab").state == "interrupted"
        assert shutil.disk_usage(disk).free > 2**19

        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        outcome = cli("run", path, "--home", disk, "--no-ray")
        assert outcome.status == 0 and "105.00" in outcome.out
        assert "pretraining" not in Store(disk).read_sweep("lab").built
        assert [f"working on step {n}" in outcome.err for n in (2, 3)] == [False, True]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_stage_that_ray_kills_for_memory_is_told_what_to_lower(machines):
    path = write_sweep(
        machines.own, "hungry", config={"fault": {"kind": "hang", "stage": "pretraining"}}
    )
    done = machines.run("simtune", "run", path, RAY_memory_usage_threshold="0.001")
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "a node ran out of memory; lower its batch" in done.stderr, done.stderr
