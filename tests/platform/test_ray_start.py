"""A start of Ray that fails is tried again, and leaves nothing."""

import subprocess
import sys

import psutil
import pytest
import ray

from lab import write_sweep
from simtune.engine import ray_node
from simtune.engine.local_ray import local_ray


def test_a_node_that_does_not_come_up_is_cleared_away_and_started_again(monkeypatch):
    start, first = ray_node.Node.start_ray_processes, []

    def lose_the_first_raylet(node):
        start(node)
        if not first:
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
            while len(raylet.children()) < 2:
                assert raylet.status() != psutil.STATUS_ZOMBIE
            first.extend([*psutil.Process().children(), *raylet.children()])
            raylet.kill()  # which makes orphans of its agents
            raise Exception("in any words")

    before = set(psutil.Process().children())
    monkeypatch.setattr(ray_node.Node, "start_ray_processes", lose_the_first_raylet)
    with local_ray({}):
        assert ray.get(ray.remote(lambda: 6 * 7).remote()) == 42
        second = psutil.Process().children(recursive=True)
    started = set(first + second) - before
    assert len(started) >= 8
    assert [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("error", "tries", "raised"),
    [
        (ConnectionError("refused"), 5, "did not start in 5 tries.*refused.*--no-ray"),
        (OSError("timed out is not what went wrong"), 1, "^timed out is not"),
    ],
)
def test_only_what_may_pass_is_tried_again(monkeypatch, error, tries, raised):
    calls = []

    def fail(node, *_, **__):
        calls.append(node)
        raise error

    monkeypatch.setattr(ray_node.Node, "__init__", fail)
    with pytest.raises(OSError, match=raised), local_ray({}):
        pass
    assert len(calls) == tries


def test_a_sweep_runs_where_there_is_no_sighup(tmp_path):
    script = (
        "import signal, sys; del signal.SIGHUP; import simtune\n"
        "print(list(simtune.run(sys.argv[1], home=sys.argv[2], ray=False)['quality']))"
    )
    sweep = write_sweep(tmp_path, tracking={"uri": "off:none"})
    done = subprocess.run([sys.executable, "-c", script, sweep, tmp_path], capture_output=True)
    assert done.stdout.endswith(b"\n[5.0, 105.0]\n"), done.stderr
