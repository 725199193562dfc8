"""Sequence-level distillation: which targets a student gets."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from simtune import InputError
from simtune._shared import load_object
from simtune.search.layout import Layout
from simtune.sweep.load import Sweep
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.text import translate
from simtune_trainables.kd_simt import sequence
from simtune_trainables.models.model import open_model
from simtune_trainables.rules.catalogue import read_rule
from translation.stages import SMALL, Builder, graph, small_corpus

PAIRS = [pair for pair in toy_pairs("valid") if len(pair[0]) < 40][:40]
TRAIN = {"updates": 60, "batch_tokens": 300, "validate_every": 60, "valid_sentences": 1, "lr": 0.02}
ONLY = {"hrd_weight": 0, "opd_weight": 0}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("sequence"))


@pytest.fixture(scope="module")
def config(builder):
    return SMALL | {"data": small_corpus(builder.root, PAIRS), "train": TRAIN}


def targets(builder, stage):
    tokenizer = Vocabularies.open(builder.build(stage.inputs["corpus"]))
    corpus = Corpus(builder.build(stage.inputs["pairs"]))
    rows = corpus.padded(np.arange(len(corpus.lengths)), 1).tolist()
    return [
        tokenizer.text(row[: n - 1], 1) for row, n in zip(rows, corpus.lengths[:, 1], strict=True)
    ]


def expected(builder, stage, latency=None, rule=None):
    inputs = stage.inputs["pairs"].inputs["translations"].inputs
    teacher = open_model(builder.build(inputs["model"]), torch.device("cpu"))
    lines = list(ParallelText.open(builder.build(inputs["text"])).lines(0))
    found = translate(teacher.driven_by(rule and read_rule(rule)), lines, latency)
    return [pair[1] if t.capped else t.text for t, pair in zip(found, PAIRS, strict=True)]


def test_a_share_of_the_targets_are_the_offline_models_translations(builder, config):
    stages = [graph(config | {"kd": ONLY | {"sequence": s}}).model.stage for s in (0.3, 0.6, 1)]
    offline = graph(config | {"policy": "offline", "kd.enabled": False}).model.stage
    [made] = {repr(stage.inputs["pairs"].inputs["translations"]) for stage in stages}
    assert repr(offline) in made and "kd" not in stages[0].settings
    taught, changed = expected(builder, stages[2]), []
    assert targets(builder, stages[2]) == taught
    for stage in stages:
        found = targets(builder, stage)
        assert all(t in (own, pair[1]) for t, own, pair in zip(found, taught, PAIRS, strict=True))
        changed.append({n for n, pair in enumerate(PAIRS) if found[n] != pair[1]})
    assert set() < changed[0] < changed[1] < changed[2]
    plain = graph(config | {"kd.enabled": False}).model.stage
    weights = [(builder.build(s) / "weights.safetensors").read_bytes() for s in (plain, stages[2])]
    assert weights[0] != weights[1]


def test_under_wait_k_an_offline_teacher_gets_the_rule_and_a_waiting_one_its_own_k(builder, config):
    kd = ONLY | {"sequence": 1, "sequence_wait": 1}
    stage = graph(config | {"kd": kd}).model.stage
    assert (
        targets(builder, stage) == expected(builder, stage, 1, "wait_k") != expected(builder, stage)
    )
    teacher = {"model": str(builder.build(graph(config | {"kd.enabled": False}).model.stage))}
    other = config | {"data.subwords.size": 60}
    stage = graph(other | {"kd": kd | {"teacher": teacher}}).model.stage
    assert targets(builder, stage) == expected(builder, stage, 1)
    stage = graph(other | {"kd": ONLY | {"sequence": 1, "teacher": teacher}}).model.stage
    assert targets(builder, stage) == expected(builder, stage, 1000) != expected(builder, stage, 1)


def test_text_in_the_users_own_pieces_stays_in_them(builder, config, tmp_path):
    split = [
        [" ".join(f"{w[:2]}@@ {w[2:]}" if len(w) > 4 else w for w in s.split()) for s in p]
        for p in PAIRS
    ]
    data = small_corpus(tmp_path, split) | {"subwords": "given"}
    stage = graph(config | {"data": data, "kd": ONLY | {"sequence": 1}}).model.stage
    found = targets(builder, stage)
    assert found == expected(builder, stage) and "⁇" not in "".join(found)


def test_the_translations_go_on_from_a_checkpoint(builder, config, tmp_path, monkeypatch):
    monkeypatch.setattr(sequence, "_BLOCK", 15)
    stage = graph(config | {"kd.sequence": 1}).model.stage.inputs["pairs"].inputs["translations"]
    build, whole = load_object(stage.build), builder.workspace(stage)
    for progress in build(stage.settings, whole):
        if progress.step == 15:
            progress.checkpoint(tmp_path)
    resumed = replace(builder.workspace(stage), resume=tmp_path)
    assert [progress.step for progress in build(stage.settings, resumed)] == [30, 40]
    assert len({(each.out / "targets.txt").read_text() for each in (whole, resumed)}) == 1


def test_without_a_share_the_wait_changes_nothing_and_a_useless_teacher_is_refused(builder, config):
    off = {"kd.sequence": 0, "kd.sequence_wait": 2}
    assert graph(config | off).model.key == graph(config).model.key
    with pytest.raises(InputError, match="set that too"):
        graph(config | {"kd.sequence_wait": 2})
    stage = graph(config | {"train": TRAIN | {"lr": 1e-9}, "kd.sequence": 1}).model.stage
    with pytest.raises(InputError, match="empty, endless or hold unknown pieces"):
        builder.build(stage.inputs["pairs"])


def test_a_search_may_give_the_share_that_the_wait_needs(config):
    search = {"sampler": "grid", "space": {"kd.sequence": {"values": [0, 1]}}}
    own = config | {"kd.sequence_wait": 2}
    sweep = Sweep({"trainable": "kd_simt", "config": own, "search": search})
    trial = Layout(sweep).studies[0].trial(sweep, {"kd.sequence": 1})
    assert trial.graph.model.stage.inputs["pairs"].inputs["translations"].settings["wait"] == 2
