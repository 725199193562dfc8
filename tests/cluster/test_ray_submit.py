"""`ray up` and `ray submit` with the example cluster file, through an ssh server on loopback."""

import getpass
import re
import shutil

from ruamel.yaml import YAML

from lab import FOLDER, write_sweep
from rig.project import EXAMPLES


def test_ray_submit_runs_a_sweep_file_and_then_the_edited_one(machines):
    key = machines.start_sshd("head")
    cluster = YAML(typ="safe").load(EXAMPLES / "cluster.yaml")
    cluster["provider"] |= {"head_ip": "127.0.0.1", "worker_ips": []}
    cluster["auth"] = {"ssh_user": getpass.getuser(), "ssh_private_key": str(key)}
    # simtune is installed already, and no Ray is running that would have to be stopped.
    cluster |= {"file_mounts": {}, "setup_commands": [], "worker_start_ray_commands": []}
    start = cluster["head_start_ray_commands"][-1]
    small = "--num-cpus=1 --object-store-memory=100000000"
    cluster["head_start_ray_commands"] = [f"{start} {small}"]
    YAML().dump(cluster, machines.own / "cluster.yaml")
    shutil.copy(FOLDER / "recipe.py", machines.own / "beside.py")

    def succeed(*command):
        done = machines.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def quality(level, rate):
        (machines.own / "level.txt").write_text(str(level))
        config = {"data": "level.txt", "train.rate": rate}
        write_sweep(machines.own, "mine", trainable="beside:Lab", config=config, runtime_env={})
        succeed("simtune", "submit", "mine.yaml", "--script", "job.py")
        said = succeed("ray", "submit", "cluster.yaml", "job.py")
        return float(re.search(r"default.*?(\d{3}\.00)", said)[1])

    succeed("ray", "up", "--yes", "--disable-usage-stats", "cluster.yaml")
    assert (machines.disk("head") / "home/.ray/auth_token").read_text().strip() == machines.token
    assert quality(level=10, rate=1) == 115
    assert quality(level=20, rate=2) == 129
    assert (machines.disk("head") / "home/.simtune/sweeps/mine/sweep.json").is_file()
    assert not (machines.own / "home/.simtune").exists()
