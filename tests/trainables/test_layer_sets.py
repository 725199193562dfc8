"""An empty set of layers, and what a record says of the layers that HRD is on."""

import pytest

from simtune.search.layout import Layout
from simtune.search.points import grid_points
from simtune.sweep.load import Sweep
from simtune_trainables.kd_simt.distillation import each_layer
from translation.stages import TOY


def sweep(**sections):
    return Sweep({"trainable": "kd_simt", "config": {"data": TOY}} | sections)


def model(**kd):
    own = sweep(config={"data": TOY, "kd": kd})
    return own.model(own.cells[0].config)


@pytest.mark.parametrize(
    ("empty", "switched_off", "encoder", "decoder"),
    [
        ({"layers": []}, {"hrd_weight": 0}, [], []),
        ({"decoder_layers": []}, {"hrd_decoder": False}, ["1", "2", "3"], []),
        (
            {"layers": [], "decoder_layers": ["top", 1]},
            {"layers": [1, 3], "hrd_encoder": False},
            [],
            ["1", "3"],
        ),
    ],
)
def test_no_layers_is_the_training_without_that_term(empty, switched_off, encoder, decoder):
    ours, theirs = model(**empty), model(**switched_off)
    assert ours.graph.model.key == theirs.graph.model.key != model().graph.model.key
    chosen = {part: [name for name in own if own[name]] for part, own in ours.layers.items()}
    assert chosen == {"Encoder": encoder, "Decoder": decoder} and ours.layers == theirs.layers


def test_a_search_covers_each_side_alone_and_neither():
    both = {"subset": ["lower", "top"], "empty": True}
    space = {"kd.layers": both, "kd.decoder_layers": both}
    own = sweep(search={"sampler": "grid", "space": space})
    [study] = (layout := Layout(own)).studies
    keys = {study.trial(own, point).graph.model.key for point in grid_points(study.space, None)}
    assert (len(keys), layout.warnings) == (4 * 4, [])


def test_the_layers_of_a_base_keep_their_names():
    assert list(each_layer([7, "top"], None).items()) == [
        ("7", True),
        ("lower", False),
        ("middle", False),
        ("top", True),
    ]
