"""Ray's own autoscaler, whose fake provider starts each node on the head's machine."""

import json

from rig import wait_until
from rig.machines import HEAD
from rig.project import write_project
from simtune.store.store import Store

HEAD_ID = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
CLUSTER = {
    "cluster_name": "rig",
    "provider": {
        "type": "fake_multinode",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
    },
    **{part: {} for part in ("auth", "file_mounts")},
    **{
        f"{when}_commands": [] for when in ("initialization", "setup", "head_setup", "worker_setup")
    },
    **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
    "cluster_synced_files": [],
    "upscaling_speed": 1,
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 1, "object_store_memory": 100_000_000},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    "max_workers": 2,
    "idle_timeout_minutes": 0.1,
}


def test_a_cluster_grows_from_no_workers_and_shrinks_again(machines):
    (config := machines.shared / "cluster.json").write_text(json.dumps(CLUSTER))
    machines.start_head(
        "--num-cpus=0",
        f"--autoscaling-config={config}",
        RAY_FAKE_CLUSTER="1",
        RAY_CLOUD_INSTANCE_ID=HEAD_ID,
        RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD_ID,
        AUTOSCALER_UPDATE_INTERVAL_S="1",
    )

    def workers():
        nodes = machines.ray_get("/api/v0/nodes")["data"]["result"]["result"]
        return [node["state"] for node in nodes if not node["is_head_node"]]

    assert workers() == []
    sections = "seeds: [1, 2]\nresources: {parallel: 2}\n"
    sweep = write_project(machines.shared / "project", "study", 20, sections)
    home = machines.shared / "store"
    # Not as a Ray job: fake nodes share one folder, and each would unpack the job's files anew.
    done = machines.simtune("run", sweep, "--address", f"{HEAD}:6379", "--home", home, on="head")
    assert "waits for a larger one to join" in done.stderr
    assert len(workers()) >= 2
    assert not [attempt.failure for attempt in Store(home).attempts("*", "*") if attempt.failure]
    local = machines.simtune("run", sweep, "--no-ray", "--set", "tracking.uri=off:none", "--json")
    rows = json.loads(machines.simtune("results", "study", "--home", home, "--json").stdout)
    assert len(rows) == 4 and rows == json.loads(local.stdout)
    wait_until(lambda: set(workers()) == {"DEAD"})
