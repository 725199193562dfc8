"""Two Ray nodes, an S3 server and an MLflow server, with no folder in common.

The tests share one cluster and run in order, since one of them kills its worker node.
"""

import hashlib
import json
import shutil
import urllib.request

import pyarrow.fs
import pytest
from mlflow import MlflowClient

from lab import FOLDER, write_sweep
from rig import wait_until
from rig.machines import DASHBOARD, HEAD, MLFLOW, answers
from rig.project import GATE, write_project
from simtune import stored
from simtune.store.store import Store

HOME, PASSWORD = "s3://study/store", "a-password-for-mlflow"
SECTIONS = f"""\
grid:
  kd.losses.match.power: [1, 2]
seeds: [1, 2]
tracking: {{uri: "{MLFLOW.replace("//", f"//me:{PASSWORD}@")}"}}
"""


@pytest.fixture(scope="module")
def bucket(machines):
    machines.start_head()
    machines.start_worker()
    machines.start_s3()
    machines.start_mlflow()
    machines.wait_for(
        "mlflow", lambda: answers(5000) and urllib.request.urlopen(f"{MLFLOW}/health")
    )
    with machines.as_laptop():
        yield machines.bucket("study")


@pytest.fixture
def simtune(machines, bucket):
    return machines.simtune


def objects(bucket, prefix):
    found = bucket.get_file_info(pyarrow.fs.FileSelector(f"study/{prefix}", True, True))
    return {entry.path: entry for entry in found if entry.is_file}


def lab_project(folder, name, **sections):
    """The trivial recipe beside its sweep file, under a name that no node has installed."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(FOLDER / "recipe.py", folder / "beside.py")
    (folder / "level.txt").write_text("10")
    own = {"trainable": "beside:Lab", "config": {"data": "level.txt"}, "runtime_env": {}}
    return write_sweep(folder, name, **own | sections)


def qualities(name):
    return [row["quality"] for row in stored.result_rows(stored.read_sweep(name, HOME))]


def test_a_client_without_the_token_is_told_so(machines, simtune):
    sweep = lab_project(machines.own / "lab", "refused")
    done = simtune("submit", sweep, "--address", DASHBOARD, status=2, RAY_AUTH_TOKEN="wrong")
    assert "wants its token" in done.stderr


def test_a_store_that_the_nodes_do_not_share_is_refused_before_training(machines, simtune):
    sweep = lab_project(machines.own / "lab", "unshared")
    done = simtune("submit", sweep, "--address", DASHBOARD, status=2)
    assert "node worker (127.0.0.2) does not share" in done.stderr
    assert not (machines.disk("head") / "home/.simtune/stages").exists()


def test_a_stage_must_fit_on_one_node(machines, simtune):
    lab_project(machines.disk("head") / "lab", "large", resources={"cpu": 2})
    arguments = ("run", "lab/large.yaml", "--address", f"{HEAD}:6379", "--home", HOME)
    done = simtune(*arguments, on="head", status=2)
    assert "resources.cpu = 2: Ray finds only nodes with 1 CPUs" in done.stderr


def test_plain_ray_job_submit(machines, bucket):
    folder = lab_project(machines.own / "plain", "plain", grid={"train.rate": [1, 2]}).parent
    job = ("ray", "job", "submit", "--address", DASHBOARD, "--working-dir", folder, "--")
    done = machines.run(*job, "simtune", "run", "plain.yaml", "--home", HOME)
    assert done.returncode == 0, done.stdout + done.stderr
    assert qualities("plain") == [15, 115, 19, 119]
    assert {a.about.environment["node"] for a in Store(HOME).attempts("*", "*")} <= {
        "head",
        "worker",
    }


@pytest.fixture(scope="module")
def study(machines, bucket):
    """Submitted from the laptop. The worker node dies in the middle of its second training."""
    sweep = write_project(machines.own / "project", "study", 30, SECTIONS, code=GATE)
    head, worker = (machines.disk(name) / "home" for name in ("head", "worker"))
    (head / "allowance").write_text("5")
    (worker / "allowance").write_text("45")
    arguments = ("submit", sweep, "--address", DASHBOARD, "--home", HOME, "--detach", "--json")
    done = machines.run("simtune", *arguments)
    assert done.returncode == 0, done.stderr
    job, store = json.loads(done.stdout)["job"], Store(HOME)

    def log():
        return machines.run("ray", "job", "logs", job, "--address", DASHBOARD).stdout

    def status():
        return machines.ray_get(f"/api/jobs/{job}")["status"]

    def under_way():
        assert status() in ("PENDING", "RUNNING"), log()
        return (worker / "waiting").exists() and stored.result_rows(store.read_sweep("study"))

    wait_until(under_way, log=log)
    trainings = [a for a in store.attempts("training", "*") if a.about and not a.manifest]
    [cut] = [attempt for attempt in trainings if attempt.about.environment["node"] == "worker"]
    machines.kill("worker")
    midway = machines.run("simtune", "results", "study", "--home", HOME, "--json")
    (head / "released").touch()
    wait_until(lambda: status() not in ("PENDING", "RUNNING"), pause=2, log=log)
    assert status() == "SUCCEEDED", log()
    return sweep, store.attempt(cut.ref), midway, log()


def test_a_sweep_outlives_its_worker_node_and_equals_a_local_run(machines, simtune, study):
    sweep, cut, _, log = study
    assert "its node has died" in log and cut.manifest is None
    resumed = Store(HOME).attempts(*cut.ref.split("/")[:2])[0]
    assert resumed.about.environment["node"] == "head" and resumed.manifest
    assert f"resuming from {HOME}/stages/{cut.ref}" in resumed.read_log()

    finals = stored.read_sweep("study", HOME).finals
    nodes = [Store(HOME).attempt(model.attempt).about.environment["node"] for model in finals]
    assert sorted(nodes) == ["head", "head", "head", "worker"]

    here = ("--home", machines.own / "local", "--set", "tracking={}", "--json")
    local = json.loads(simtune("run", sweep, *here).stdout)
    assert len(local) == 8 and len({row["model"][-4:] for row in local}) == 4
    assert json.loads(simtune("results", "study", "--home", HOME, "--json").stdout) == local
    settings = [stored.read_sweep("study", h).finals[0].settings for h in (HOME, here[1])]
    assert settings[0] == settings[1]


def test_the_laptop_reads_results_while_the_sweep_runs(study):
    midway = study[2]
    assert midway.returncode == 0 and 0 < len(json.loads(midway.stdout)) < 8
    assert "ncomplete" in midway.stderr


def test_the_corpus_is_sent_once_and_the_job_can_be_followed(machines, bucket, simtune, study):
    before = {path: entry.mtime for path, entry in objects(bucket, "store/files").items()}
    for file in (machines.own / "project" / "corpus").iterdir():
        sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
        assert f"study/store/files/{sha256}/{file.name}" in before
        assert list(machines.disk("head").glob(f"home/.cache/simtune/*/files/{sha256}/*"))
    done = simtune("submit", study[0], "--address", DASHBOARD, "--home", HOME)
    assert "This run trained and built nothing" in done.stderr
    assert {path: entry.mtime for path, entry in objects(bucket, "store/files").items()} == before


def test_mlflow_has_each_run_once_and_what_the_laptop_attaches(study, tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "curve.txt").write_text("rising")
    assert stored.attach([stored.read_sweep("study", HOME)], tmp_path, HOME) is None
    client = MlflowClient(MLFLOW)
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    by_kind = {
        kind: [r for r in runs if r.data.tags["kind"] == kind]
        for kind in ("sweep", "model", "result")
    }
    assert [len(found) for found in by_kind.values()] == [1, 4, 4]
    assert {run.info.status for run in runs} == {"FINISHED"}
    rows = stored.result_rows(stored.read_sweep("study", HOME))
    assert sorted(run.data.metrics["al"] for run in by_kind["result"]) == sorted(
        row["al"] for row in rows if row["split"] == "test"
    )
    [attached] = client.list_artifacts(by_kind["sweep"][0].info.run_id, "figures")
    assert attached.path == "figures/curve.txt"


def test_the_laptop_uses_a_model_of_the_bucket_before_and_after_gc(
    machines, bucket, simtune, study
):
    record = stored.read_sweep("study", HOME)
    model = record.finals[0]
    assert stored.stage_checkpoints(model.id, HOME)[0].joinpath("weights.safetensors").is_file()
    assert "its node has died" in str([cost.failure for cost in stored.stage_costs(record, HOME)])
    before = sum(entry.size for entry in objects(bucket, "store").values())
    freed = json.loads(
        simtune("gc", "--checkpoints", "--unused", "--yes", "--json", "--home", HOME).stdout
    )
    assert 0 < freed["bytes"] == before - sum(e.size for e in objects(bucket, "store").values())
    assert not [path for path in objects(bucket, "store") if "/checkpoints/" in path]

    shutil.rmtree(machines.own / "home" / ".cache")
    assert all(any(s.out.iterdir()) for s in stored.scorings(model.rows[0], HOME))
    simtune("export", model.id, machines.own / "exported", "--home", HOME)
    assert (machines.own / "exported" / "weights.safetensors").is_file()
    assert json.loads(simtune("plan", study[0], "--home", HOME, "--json").stdout)["stages"] == {}


def test_ray_job_stop_ends_a_run_cleanly_and_submitting_again_finishes_it(machines, simtune, study):
    config = {"fault": {"kind": "hang", "times": 1}}
    sweep = lab_project(machines.own / "lab", "stopped", config=config, tracking={"uri": MLFLOW})
    submit = ("submit", sweep, "--address", DASHBOARD, "--home", HOME)
    job = json.loads(simtune(*submit, "--detach", "--json").stdout)["job"]
    wait_until(lambda: list(machines.disk("head").glob("home/.cache/*/*/stages/*/*/*/hanging")))
    assert machines.run("ray", "job", "stop", job, "--address", DASHBOARD).returncode == 0
    assert stored.read_sweep("stopped", HOME).state == "interrupted"
    client = MlflowClient(MLFLOW)
    runs = client.search_runs([client.get_experiment_by_name("stopped").experiment_id])
    assert {run.info.status for run in runs} == {"KILLED"}
    assert "105.00" in simtune(*submit).stderr


def test_no_credential_is_in_the_store_the_log_or_mlflow(machines, bucket, study):
    contents = [bucket.open_input_stream(path, None).read() for path in objects(bucket, "store")]
    files = [p for p in machines.disk("mlflow").rglob("*") if p.is_file() and ".ray" not in p.parts]
    contents += [study[3].encode(), *(path.read_bytes() for path in files)]
    assert len(contents) > 100
    for secret in (PASSWORD, machines.secret, machines.token):
        assert not any(secret.encode() in content for content in contents)


def test_wrong_credentials_are_not_taken_for_an_empty_store(simtune):
    done = simtune("status", "--home", HOME, status=1, AWS_SECRET_ACCESS_KEY="not-the-right-one")
    assert "AWS credentials" in done.stderr and "not-the-right-one" not in done.stderr
