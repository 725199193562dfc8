"""`simtune submit --slurm`, on a real slurmctld and two slurmd."""

import json

import pytest

from lab import write_sweep
from lab.cards import built, cards_sweep
from rig import wait_until
from rig.project import GATE, write_project
from rig.slurm import job_field, start_slurm
from simtune.store.store import Store


@pytest.fixture(scope="module")
def submit(machines):
    start_slurm(machines)

    def run(sweep, *options, status=0):
        home = ("--home", machines.shared / sweep.stem)
        arguments = ("submit", sweep, "--slurm", *home, *options)
        return machines.simtune(*arguments, status=status, cwd=machines.shared)

    return run


def test_a_job_goes_on_after_its_time_limit_and_a_preemption(machines, submit):
    # The laptop's folder is not shared, so the sweep's data and code must travel with the job.
    sweep = write_project(machines.own / "project", "study", 40, "seeds: [1, 2]\n", code=GATE)
    homes = [machines.disk(node) / "home" for node in ("node1", "node2")]

    def allow(updates):
        for home in homes:
            (home / "waiting").unlink(missing_ok=True)
            (home / "allowance").write_text(str(updates))

    def reach(condition):
        def met():
            assert job_field(machines, job, "JobState") != "FAILED", log()
            return condition()

        wait_until(met, log=log)

    def log():
        return (machines.shared / f"slurm-{job}.out").read_text()

    def stand_still():
        return all((home / "waiting").exists() for home in homes)

    allow(12)
    job = json.loads(submit(sweep, "-N2", "--time", "60", "--detach", "--json").stdout)["job"]
    # A limit that was short from the start would end at another point on each machine. Slurm
    # warns two minutes before the first of these, and the second has passed without a warning.
    for restarts, minutes_left in (("1", 2), ("2", 0)):
        reach(stand_still)
        minutes = int(job_field(machines, job, "RunTime").split(":")[1])
        limit = max(1, minutes + minutes_left)
        machines.run("scontrol", "update", f"JobId={job}", f"TimeLimit={limit}")
        reach(lambda n=restarts: job_field(machines, job, "Restarts") == n)
        machines.run("scontrol", "update", f"JobId={job}", "TimeLimit=60")
        allow(12)
    reach(stand_still)
    for home in homes:
        (home / "allowance").unlink()
    urgent = machines.run(
        "sbatch", "-p", "urgent", "-N2", "--exclusive", "-o/dev/null", "--wrap=true"
    )
    assert urgent.returncode == 0, urgent.stderr
    reach(lambda: job_field(machines, job, "JobState") == "COMPLETED")
    assert job_field(machines, job, "Restarts") == "3"
    assert log().count("It is requeued") == 2 and log().count("JOB 1 ON node1 CANCELLED") == 3
    assert log().count("DUE TO JOB REQUEUE") >= 1 and "DUE TO PREEMPTION" in log()
    assert "Traceback" not in log(), log()

    home = machines.shared / "study"
    trainings = [a for a in Store(home).attempts("training", "*") if a.manifest]
    assert {attempt.about.environment["node"] for attempt in trainings} == {"node1", "node2"}
    assert all("/checkpoints/000000000030" in attempt.read_log() for attempt in trainings)
    local = machines.simtune("run", sweep, "--no-ray", "--set", "tracking.uri=off:none", "--json")
    rows = json.loads(machines.simtune("results", "study", "--home", home, "--json").stdout)
    assert len(rows) == 4 and rows == json.loads(local.stdout)


def test_ray_gets_all_of_the_jobs_cpus_and_gpus(machines, submit):
    (meeting := machines.shared / "meeting").mkdir()
    config = {"meeting": str(meeting), "together": 4}
    sweep = write_sweep(machines.own, **cards_sweep(config, seeds=[1, 2, 3, 4]))
    assert "add --gpus-per-node" in submit(sweep, "--nodes=2", status=2).stderr
    done = submit(sweep, "--nodes=2", "--ntasks-per-node=2", "--gpus-per-task=1")
    assert f"simtune results cards --seeds --home {machines.shared}/cards" in done.stderr
    trainings = [s for s in built(Store(machines.shared / "cards")) if s["kind"] == "training"]
    assert len({(stage["node"], *stage["cards"]) for stage in trainings}) == 4


def test_one_node_has_only_what_was_asked_for(machines, submit):
    sweep = write_sweep(machines.own, resources={"cpu": 2, "parallel": 1})
    assert "Ray finds only nodes with 1 CPUs" in submit(sweep, status=2).stderr
    assert "sbatch refused" in submit(sweep, "--no-such-option", status=2).stderr
