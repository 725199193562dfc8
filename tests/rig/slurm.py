"""A real Slurm: its controller beside the laptop, and two nodes with networks of their own."""

import re
import secrets

from rig import wait_until

LOGIN, NODES = "192.0.2.1", {"node1": "192.0.2.11", "node2": "192.0.2.12"}
# Short waits, so that a requeued job starts again within seconds. The GPUs are other devices.
_CONFIG = """\
ClusterName=rig
SlurmctldHost=control({login})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
ReturnToService=2
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
{nodes}
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def start_slurm(machines):
    (folder := machines.root / "slurm").mkdir()
    nodes = (
        f"NodeName={n} NodeAddr={ip} CPUs=2 RealMemory=4000 Gres=gpu:2" for n, ip in NODES.items()
    )
    config = _CONFIG.format(login=LOGIN, folder=folder, nodes="\n".join(nodes))
    (folder / "slurm.conf").write_text(config)
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # which stays unused
    (folder / "munge.key").write_bytes(secrets.token_bytes(64))
    machines.environment["SLURM_CONF"] = str(folder / "slurm.conf")
    machines.start_switch(LOGIN)
    files = (f"--{what}-file={folder}/munge.{what}" for what in ("key", "pid", "seed"))
    machines.start("munge", "munged", "-Ff", f"--socket={folder}/munge.socket", *files)
    machines.wait_for("munge", (folder / "munge.socket").exists)
    machines.start("control", "slurmctld", "-D")
    for node, address in NODES.items():
        machines.start(node, "slurmd", "-D", address=address)
    logs = lambda: "".join(path.read_text() for path in machines.root.glob("*.log"))  # noqa: E731
    wait_until(
        lambda: machines.run("sinfo", "-hp", "usual", "-o%D%t").stdout == "2idle\n", log=logs
    )


def job_field(machines, job, name):
    return re.search(rf"\b{name}=(\S+)", machines.run("scontrol", "show", "job", job).stdout)[1]
