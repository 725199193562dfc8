"""A sweep that is packed on one machine and laid out on another. `tests/cluster` has real nodes."""

import runpy
import shutil
import stat

import pytest

from lab import FOLDER, cli, qualities, run_here, start, write_sweep
from simtune import InputError
from simtune.engine.execution import Execution
from simtune.engine.executor import InProcess
from simtune.runner.driver import Driver
from simtune.scheduling.scheduler import Scheduler
from simtune.search.layout import Layout
from simtune.store.store import Store
from simtune.sweep.packing import PackedSweep, unpack


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    """Names its data in every way that a sweep can, and has its recipe beside the sweep file."""
    folder = tmp_path / "laptop"
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("SIMTUNE_HOME")
    (folder / "sweeps").mkdir(parents=True)
    (folder / "disk").mkdir()
    (folder / "sweeps" / "linked").symlink_to(folder / "disk")
    names = ["near.txt", "../up.txt", "linked/far.txt", "~/mine.txt", f"{folder}/whole.txt"]
    for level, name in enumerate(names, 1):
        (folder / "sweeps" / name.replace("~", str(folder))).write_text(str(10 * level))
    (folder / "sweeps" / "unused.txt").write_text("0")
    (folder / "sweeps" / "key.json").write_text("private")
    module = "travels"
    shutil.copy(FOLDER / "recipe.py", folder / "sweeps" / f"{module}.py")
    own = {"trainable": f"{module}:Lab", "runtime_env": {"env_vars": {"KEY_FILE": "key.json"}}}
    return write_sweep(
        folder / "sweeps", config={"data": "unused.txt"}, grid={"data": names}, **own
    )


def packed(sweep, script, *options):
    assert cli("submit", sweep, "--script", script, "--json", *options).json()["name"] == "lab"
    return PackedSweep.model_validate(runpy.run_path(str(script))["SWEEP"])


def run_there(content, home, scratch):
    sweep = unpack(content, Store(home), scratch, ())
    driver = Driver(Scheduler(sweep, Layout(sweep), Store(home)))
    InProcess().run(driver)
    return driver.write_record(running=False)


@pytest.mark.parametrize("shared", [True, False])
def test_a_packed_sweep_gives_the_record_of_a_local_run(tmp_path, laptop, shared):
    local = run_here(laptop, tmp_path / "local", ["seeds=[2]"])
    home = ("--home", tmp_path / "home") if shared else ()
    content = packed(laptop, tmp_path / "job.py", "--set", "seeds=[2]", *home)
    assert len(list(tmp_path.glob("home/files/*/*"))) == (6 if shared else 0)
    assert stat.S_IMODE((tmp_path / "job.py").stat().st_mode) == 0o600
    shutil.rmtree(tmp_path / "laptop")
    there = run_there(content, tmp_path / "home", tmp_path / "scratch")
    assert list(qualities(there).values()) == [116, 126, 136, 146, 156]
    fields = {"cell", "id", "params", "settings", "files"}
    assert [m.model_dump(include=fields) for m in there.finals] == [
        m.model_dump(include=fields) for m in local.finals
    ]
    assert not [*tmp_path.glob("home/**/key.json"), *tmp_path.glob("home/**/*.py")]


def test_another_store_or_another_simtune_is_refused(tmp_path, laptop):
    content = packed(laptop, tmp_path / "job.py", "--home", tmp_path / "only-here")
    with pytest.raises(InputError, match="a --home that both that machine and the cluster reach"):
        run_there(content, tmp_path / "only-there", tmp_path / "one")
    with pytest.raises(InputError, match="install the same on both"):
        PackedSweep.model_validate({"code": "0.0"})


def test_a_script_replaces_only_a_script(tmp_path, laptop):
    for _ in range(2):
        packed(laptop, tmp_path / "job.py")
    before, outcome = laptop.read_text(), cli("submit", laptop, "--script", laptop)
    assert (outcome.status, laptop.read_text()) == (2, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit"], "give --address"),
        (["submit", "--address", "127.0.0.1:6379"], "the URL of Ray's dashboard"),
        (["run", "--address", "http://127.0.0.1:8265"], "use `simtune submit"),
        (["run", "--address", "head"], "give the HOST:PORT"),
        (["run", "--address", "auto", "--no-ray"], "leave out --address"),
    ],
)
def test_a_wrong_address_is_explained(tmp_path, arguments, message):
    outcome = cli(*arguments, write_sweep(tmp_path), "--home", tmp_path)
    assert outcome.status == 2 and message in outcome.err


def test_on_a_cluster_a_stage_reads_the_stores_copy_with_the_drivers_code(tmp_path):
    (tmp_path / "data.txt").write_text("10")
    driver = start(write_sweep(tmp_path, config={"data": "data.txt"}, seeds=[1, 2]), tmp_path)
    driver.use_cluster()
    (tmp_path / "data.txt").unlink()
    job = driver.next_job()
    driver.report(job.key, Execution(job.model_copy(update={"code": "0.0"}), True).step())
    InProcess().run(driver)
    record = driver.write_record(running=False)
    assert qualities(record) == {"default": 116}
    assert "install the same on every node" in record.cells[0].message


def test_a_script_is_private_whatever_it_replaces_and_holds_no_rerun(tmp_path, laptop):
    script = tmp_path / "job.py"
    script.touch(0o644)
    packed(laptop, script)
    assert stat.S_IMODE(script.stat().st_mode) == 0o600
    said = cli("submit", laptop, "--script", script, "--rerun", "training")
    assert said.status == 2 and "start afresh every time" in said.err


def test_without_data_the_driver_reads_it_at_the_same_paths(tmp_path, laptop):
    content = packed(laptop, tmp_path / "job.py", "--no-data")
    there = run_there(content, tmp_path / "home", tmp_path / "scratch")
    assert not content.files and qualities(there) == qualities(run_here(laptop, tmp_path / "local"))


def test_a_script_for_slurm_holds_the_sweep_and_any_text_in_it(tmp_path, laptop):
    laptop.write_text(f"{laptop.read_text()}\n#SBATCH --nodes=9\n# $(touch x) 'END'\n")
    options = ("--slurm", "--script", script := tmp_path / "job.sbatch", "-N2", "--time", "5")
    for _ in range(2):
        assert f"sbatch -N2 --time 5 {script}" in cli("submit", laptop, *options).out
    shell, python = script.read_text().removesuffix("\nEND\n").split(" <<'END'\n")
    assert "#SBATCH --requeue" in shell and "\nEND\n" not in python and "\n#" not in python
    exec(python, names := {"__name__": "not run"})
    assert [layer["content"] for layer in names["SWEEP"]["layers"]] == [laptop.read_text()]
    assert names["SWEEP"]["home"] == str(tmp_path / "laptop" / ".simtune")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--nodes=2"], "has no option --nodes=2"),
        (["--slurm", "--address", "http://127.0.0.1:8265"], "leave out --address"),
        (["--slurm", "other.yaml"], "one sweep at a time"),
        (["--slurm", "--set", "resources.gpu=1", "-p", "gpu"], "add --gpus-per-node"),
    ],
)
def test_a_wrong_job_for_slurm_is_refused_before_it_waits(tmp_path, options, message):
    outcome = cli("submit", write_sweep(tmp_path), "--home", tmp_path, *options)
    assert outcome.status == 2 and message in outcome.err
