"""What each kind of stage holds, and how many run at once. `tests/cluster` has real nodes."""

import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import cli, start, write_sweep
from lab.cards import cards_sweep
from simtune import InputError
from simtune.engine import cluster
from simtune.engine.execution import Execution
from simtune.engine.pool import Pool
from simtune.engine.room import Room
from simtune.search.layout import Layout
from simtune.store.attempts import Failure
from simtune.sweep.load import Sweep
from simtune.sweep.resources import Need

CPU, CARD = Need(1), Need(1, 1)


def needs(resources, overrides=(), sweep=None):
    loaded = Sweep(sweep or cards_sweep({}, resources=resources), overrides)
    Layout(loaded)
    return {(stage.kind, *loaded.file.resources.of(stage)) for stage in loaded.stages}


@pytest.mark.parametrize(
    ("resources", "training", "decoding", "scoring"),
    [
        ({"cpu": 4}, (4, 0, 0), (4, 0, 0), (4, 0, 0)),
        ({"cpu": 4, "gpu": 0.5, "memory": 9}, (4, 0.5, 9), (4, 0.5, 9), (1, 0, 0)),
        ({"gpu": 1, "decoding": {"gpu": 0, "cpu": 2}}, (1, 1, 0), (2, 0, 0), (1, 0, 0)),
        ({"training": {"gpu": 1}, "scoring": {"gpu": 1, "memory": 3}}, CARD, CPU, (1, 0, 3)),
    ],
)
def test_each_kind_gets_its_own(resources, training, decoding, scoring):
    expected = {("training", *training), ("decoding", *decoding), ("scoring", *scoring)}
    assert expected <= needs(resources)


def test_only_stages_that_run_a_network_hold_a_gpu():
    found = needs(None, ["resources.gpu=1"], "quickstart")
    assert {kind for kind, _, gpu, _ in found if gpu} == {"training", "decoding"}
    assert {"text", "corpus", "aligner", "scoring"} <= {
        kind for kind, _, gpu, _ in found if not gpu
    }


def test_a_training_is_keyed_by_its_own_device():
    def precision(*overrides):
        sweep = Sweep("quickstart", overrides)
        return sweep.model(sweep.cells[0].config).graph.model.settings["train"]["precision"]

    assert precision("resources.training.gpu=1") == precision("resources.gpu=1") == "bf16"
    assert precision("resources.gpu=1", "resources.training.gpu=0") == precision() == "auto"
    assert Sweep("quickstart", ["resources.scoring.memory=2"]).overrides == []


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("{gpus: 1}", 2, "did you mean gpu?"),
        ("{training: {gpus: 1}}", 2, "resources.training.gpus = 1: unknown key; did you mean gpu?"),
        ("{training: {memory: 8GB}}", 2, "resources.training.memory"),
        ("{trainng: {gpu: 1}}", 0, "no such kind of stage; did you mean training?"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, status, said):
    sweep = write_sweep(tmp_path)
    sweep.write_text(f"{sweep.read_text()}resources: {text}\n")
    outcome = cli("plan", sweep, "--home", tmp_path)
    assert outcome.status == status and said in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("system", "resources", "said"),
    [
        ("darwin", {"gpu": 1}, "resources.gpu = 1: .* not the one in a Mac"),
        ("linux", {"scoring": {"memory": 9}}, "resources.scoring.memory = 9: .* 8.0 GiB"),
    ],
)
def test_what_fits_no_node_is_refused(monkeypatch, system, resources, said):
    sweep = Sweep(cards_sweep({}, resources=resources))
    Layout(sweep)
    monkeypatch.setattr(cluster, "live_nodes", lambda: {"only": Need(4, 1, 8)})
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(InputError, match=said):
        cluster.check_resources(sweep, may_grow=False)


def at_once(room, need, running=()):
    return next(n for n in itertools.count() if not room.fits(need, [*running, *[need] * n]))


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 4)), min_size=1, max_size=4),
    st.integers(1, 3),
)
def test_stages_beside_the_trainings_get_the_cpus_that_those_leave(shapes, cpus):
    training = Need(cpus, 1)
    room = Room({str(n): Need(*shape) for n, shape in enumerate(shapes)}, training, None)
    trainings = sum(min(has // cpus, gpus) for has, gpus in shapes)
    spare = sum(has for has, _ in shapes) - cpus * trainings
    assert at_once(room, training, [CPU] * spare) == room.slots == max(1, trainings)
    assert at_once(room, CPU, [training] * trainings) == (spare or trainings)
    assert room.request(CPU).cpu == (1 if spare else 0)


def test_memory_and_parallel_bound_what_runs_at_once():
    large, node = Need(1, 0, 6), {"only": Need(8, 0, 16)}
    assert at_once(Room(node, CPU, None), large) == 2
    assert at_once(Room(node, CPU, None), CPU, [large, large]) == 6
    assert at_once(Room(node, CPU, 3), CPU, [large]) == 2


def test_a_worker_without_a_gpu_gives_way_to_one_that_it_keeps_from_a_card(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.get_gpu_ids", list)
    room = Room({"gpu": Need(1, 1), "cpu": Need(1)}, CARD, None)
    pool = Pool(start(cards_sweep({}), tmp_path), lambda: room)

    def build(name):
        return Execution(pool.workers[name].job, capture=True).step()

    assert pool.new_worker("misplaced").holds == CPU and pool.new_worker("none") is None
    assert pool.hear("misplaced", "gpu", None) and pool.workers["misplaced"].job.kind == "text"
    assert not pool.hear("misplaced", "gpu", build("misplaced"))
    assert {pool.new_worker(name).holds for name in ("first", "second")} == {CARD, CPU}


def test_a_worker_that_cannot_start_uses_up_a_jobs_attempts(tmp_path):
    driver = start(cards_sweep({}), tmp_path)
    pool = Pool(driver, lambda: Room({"only": Need(2, 1)}, CARD, None))
    for _ in range(6):
        assert pool.new_worker("next")
        pool.lose("next", Failure(cause="lost", message="no such package"))
    assert pool.finished and "no such package" in driver.write_record(False).cells[0].message
