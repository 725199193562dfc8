"""A sweep file that `extends` another. The scores are worked out as `lab.recipe` explains."""

import runpy
import shutil

import pytest

from lab import FOLDER, cli, qualities, run_here
from simtune import InputError
from simtune.engine.executor import InProcess
from simtune.runner.driver import Driver
from simtune.scheduling.scheduler import Scheduler
from simtune.search.layout import Layout
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.packing import PackedSweep, unpack

FILES = {
    "lab/base.yaml": "name: lab\ntrainable: inherited:Lab\nconfig:\n  data: level.txt\n"
    "  train: {rate: 2}\n",
    "lab/level.txt": "10",
    "lab/group/middle.yaml": "extends: ../base.yaml\nvariants:\n  shared: {}\n"
    "  near: {data: near.txt}\n",
    "lab/group/near.txt": "20",
    "mine/own.yaml": "extends: ../lab/group/middle.yaml\nconfig: {train.rate: 3}\n",
    "mine/level.txt": "70",
    "mine/near.txt": "80",
}
# The seed, the file's number, four steps of 3, and the test split's 100.
SCORES = {"shared": 1 + 10 + 12 + 100, "near": 1 + 20 + 12 + 100}


@pytest.fixture
def own(tmp_path):
    """Files of the same names lie beside it, and its recipe lies beside the first of the chain."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copy(FOLDER / "recipe.py", tmp_path / "lab" / "inherited.py")
    return tmp_path / "mine" / "own.yaml"


def test_each_path_starts_at_its_own_file_and_the_name_is_not_inherited(tmp_path, own):
    record = run_here(own, tmp_path / "home")
    assert (record.name, qualities(record)) == ("own", SCORES)
    changed = run_here(own, tmp_path / "home", ["config.data=level.txt", "config.train.rate=1"])
    assert qualities(changed) == {"shared": 1 + 70 + 4 + 100, "near": 1 + 20 + 4 + 100}


def test_searched_paths_start_at_the_file_that_lists_them(tmp_path, own):
    with (tmp_path / "lab" / "base.yaml").open("a") as file:
        file.write("search: {sampler: grid, space: {data: {values: [group/near.txt]}}}\n")
    own.write_text("extends: ../lab/base.yaml\nsearch: {trials: 1}\n")
    assert qualities(run_here(own, tmp_path / "home")) == {"default": 1 + 20 + 8 + 100}
    listed = run_here(own, tmp_path / "home", ["search.space.data.values=[near.txt]"])
    assert qualities(listed) == {"default": 1 + 80 + 8 + 100}


def test_what_is_compared_is_replaced_whole_and_null_drops_it(own):
    own.write_text(
        "extends: quickstart\nconfig: {policy: offline, model.heads: 4}\nvariants: {kd: {}}\n"
        "search: null\nevaluate: {metrics: [chrf]}\nseeds: {min: 2, max: 3}\n"
    )
    assert Sweep(own, read_files=False).written == {
        "name": "own",
        "extends": "quickstart",
        "trainable": "kd_simt",
        "config": {
            "data": {"corpus": "toy", "source": "de", "target": "en"},
            "model": {"preset": "micro", "heads": 4},
            "policy": "offline",
        },
        "variants": {"kd": {}},
        "search": None,
        "seeds": {"min": 2, "max": 3},
        "evaluate": {"latency": {"multipath": [1, 3, 5]}, "metrics": ["chrf"]},
    }


def test_one_text_that_means_two_files_is_refused(tmp_path, own):
    (tmp_path / "lab" / "base.yaml").write_text(
        "trainable: kd_simt\nconfig:\n  data: {corpus: toy, source: de, target: en}\n"
        "  data.valid: {file: level.txt}\n"
    )
    own.write_text("extends: ../lab/base.yaml\nconfig: {data.test: {file: ./level.txt}}\n")
    with pytest.raises(InputError, match=r"both \S+lab/level.txt and \S+mine/level.txt"):
        Layout(Sweep(own))


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("lab/base.yaml", "rate: 2", "rat: 2", "lab/base.yaml:5: config.train.rat = 2: unknown"),
        ("lab/base.yaml", "level", "lost", "lab/base.yaml:4: config.data"),
        ("lab/base.yaml", "{rate: 2}", "rate: 2", "lab/base.yaml:5: not valid YAML"),
        ("mine/own.yaml", "3", "fast", 'own.yaml:2: config.train.rate = "fast": not a number'),
        ("lab/group/middle.yaml", "../base", "base", 'middle.yaml:1: extends = "base.yaml": there'),
        ("lab/group/middle.yaml", "../base.yaml", "[a, b]", "expected one file"),
        (
            "lab/base.yaml",
            "name: lab",
            "extends: ../mine/own.yaml",
            "loop (own.yaml extends middle.yaml extends base.yaml extends own.yaml)",
        ),
    ],
)
def test_a_fault_is_shown_where_it_was_written(tmp_path, own, file, old, new, expected):
    (tmp_path / file).write_text(FILES[file].replace(old, new))
    outcome = cli("plan", own)
    assert outcome.status == 2 and expected in outcome.err


def test_the_command_line_cannot_change_what_is_extended(own):
    assert "write it in the file" in cli("plan", own, "--set", "extends=quickstart").err


def test_one_model_is_shown_as_a_sweep_that_stands_alone(tmp_path, own):
    with (tmp_path / "lab" / "base.yaml").open("a") as file:
        file.write("runtime_env: {py_modules: [inherited.py]}\n")
    model = run_here(own, tmp_path / "home").finals[1]
    shown = cli("show", model.id, "--sweep", "--home", tmp_path / "home").out
    (tmp_path / "alone.yaml").write_text(shown)
    again = run_here(tmp_path / "alone.yaml", tmp_path / "home")
    assert (again.built, qualities(again)) == ({}, {"default": SCORES["near"]})


def test_an_edit_to_an_extended_file_is_an_edit_to_the_sweep(tmp_path, own):
    run_here(own, tmp_path / "home")
    collect = "gc", "--unused", "--home", tmp_path / "home"
    assert "edited" not in cli(*collect).out
    (tmp_path / "lab" / "base.yaml").write_text(FILES["lab/base.yaml"] + "seeds: [2]\n")
    assert "own was edited" in cli(*collect).out


def test_a_twin_that_extends_another_file_cannot_take_the_name(tmp_path, own):
    run_here(own, tmp_path / "home")
    for folder in ("lab", "mine"):
        shutil.copytree(tmp_path / folder, tmp_path / "clone" / folder)
    (tmp_path / "clone/lab/base.yaml").write_text(FILES["lab/base.yaml"] + "seeds: [2]\n")
    with pytest.raises(InputError, match="that file differs"):
        run_here(tmp_path / "clone/mine/own.yaml", tmp_path / "home")


def test_a_packed_sweep_takes_the_whole_chain_along(tmp_path, own, monkeypatch):
    monkeypatch.delenv("SIMTUNE_HOME")
    assert cli("submit", own, "--script", tmp_path / "job.py").status == 0
    packed = PackedSweep.model_validate(runpy.run_path(str(tmp_path / "job.py"))["SWEEP"])
    for folder in ("lab", "mine"):
        shutil.rmtree(tmp_path / folder)
    store = Store(tmp_path / "home")
    sweep = unpack(packed, store, tmp_path / "scratch", ())
    InProcess().run(driver := Driver(Scheduler(sweep, Layout(sweep), store)))
    record = driver.write_record(running=False)
    assert qualities(record) == SCORES
    assert record.finals[0].settings["data"] == str(tmp_path / "lab" / "level.txt")


def test_a_model_s_folder_starts_at_its_own_file_too(tmp_path, own):
    (tmp_path / "lab" / "encoder").mkdir()
    (tmp_path / "lab" / "base.yaml").write_text(
        "extends: quickstart\nevaluate:\n  similarity: {model: encoder}\n"
        "  comet: {model: own.ckpt}\n"
    )
    own.write_text("extends: ../lab/base.yaml\n")
    evaluate = Sweep(own, read_files=False).evaluate
    assert evaluate.similarity.model == str(tmp_path / "lab" / "encoder")
    assert evaluate.comet.model == str(tmp_path / "lab" / "own.ckpt")
