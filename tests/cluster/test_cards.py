"""Two Ray nodes with two logical GPUs each. Only the second has a CPU to spare."""

import pytest

from rig import cards


@pytest.fixture(scope="module", autouse=True)
def _nodes(machines):
    cards.start_nodes(machines, cpus=(2, 3))


@pytest.mark.parametrize(
    ("resources", "together"),
    [({"gpu": 1}, 4), ({"training": {"gpu": 1, "cpu": 2}, "aligner": {"cpu": 2}}, 2)],
    ids=["a spare CPU", "no spare CPUs"],
)
def test_a_stage_without_a_gpu_runs_while_trainings_fill_the_nodes(machines, resources, together):
    """The sweep ends only if the aligner and that many trainings have run at the same moment."""
    (meeting := machines.shared / f"meeting{together}").mkdir()
    config = {"meeting": str(meeting), "together": together}
    stages = cards.submit(
        machines, str(together), config, seeds=list(range(8)), resources=resources
    )
    assert len(stages) == 2 + 3 * 8
    with_card = {"training", "decoding"} if "gpu" in resources else {"training"}
    for stage in stages:
        assert len(stage["cards"]) == stage["told"] == (stage["kind"] in with_card)
    trainers = {(s["node"], s["process"]) for s in stages if s["kind"] == "training"}
    assert {node for node, _ in trainers} == {"head", "worker"}
    if "gpu" in resources:
        assert len(trainers) == 4
