"""KD-SiMT from a base: adapters, each kind of teacher, and what `plan` refuses."""

import functools
import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers as hf
from pytest import approx
from safetensors.torch import load_file

from simtune import InputError
from simtune._shared import load_object
from simtune_trainables import plugins
from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.decoding.greedy import forced, greedy
from simtune_trainables.huggingface import hub
from simtune_trainables.kd_simt.training import KDTraining
from simtune_trainables.models.folder import Description
from simtune_trainables.models.model import open_described, open_model
from simtune_trainables.networks import products
from simtune_trainables.policies.base import Lesson
from translation import models
from translation.pretrained import FAMILIES, write_model
from translation.stages import SMALL, Builder, graph, small_corpus

PAIRS = [pair for pair in toy_pairs("valid") if len(pair[0]) < 36][:12]
TRAIN = {"updates": 4, "batch_tokens": 200, "validate_every": 2, "valid_sentences": 1, "lr": 0.02}
LORA, CPU = {"type": "lora", "rank": 2}, torch.device("cpu")


class Lab:
    def __init__(self, root):
        self.root, self.builder, self.data = root, Builder(root), small_corpus(root, PAIRS)
        self.base = functools.cache(self._base)

    def _base(self, family, **changes):
        if family == "t5-small":
            if hub.peek("google-t5/t5-small", None) is None:
                pytest.skip("needs the model hub")
            return {"huggingface": "google-t5/t5-small", "prefix": "summarize: "}
        if family == "own":
            config = SMALL | {"data": self.data, "policy": "offline", "kd.enabled": False}
            return {"model": str(self.builder.build(graph(config | changes).model.stage))}
        (folder := self.root / f"{family}-{len(list(self.root.iterdir()))}").mkdir()
        return write_model(family, folder, **changes)

    def stage(self, family, **config):
        own = {"data": self.data, "base": self.base(family), "train": TRAIN}
        return graph(own | config).model.stage

    def objective(self, family, **config):
        stage = self.stage(family, **config)
        trainer = KDTraining.model_validate(stage.settings).trainer(self.builder.workspace(stage))
        return trainer.objective

    def open(self, stage):
        inputs = self.builder.workspace(stage).inputs
        return open_described(Description.open(self.builder.build(stage), inputs.get), CPU)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("warm"))


def batch_of(tokenizer, pairs=PAIRS[:3]):
    return Batch(*(pad([tokenizer.encode(p[side], side) for p in pairs]) for side in (0, 1)))


def log_probs(translator, batch, latency=None):
    with torch.no_grad():
        return translator.policy.whole_pass(translator.network, batch, latency, False).log_probs


def theirs(model, network, batch):
    """By transformers' own forward pass."""
    ids = network._own_ids(batch.source), batch.source_mask, network._own_ids(batch.previous)
    with torch.no_grad():
        return model.eval()(*ids, use_cache=False).logits[batch.target_mask].log_softmax(dim=-1)


@pytest.mark.parametrize("family", [*FAMILIES, "t5-small"])
def test_a_fresh_adapter_changes_nothing_and_a_trained_one_sees_no_unread_source(lab, family):
    student = lab.objective(family, adapter=LORA, policy="offline", kd={"enabled": False}).student
    network, batch = student.eval().network, batch_of(student.network.tokenizer)
    peer = hf.AutoModelForSeq2SeqLM.from_pretrained(lab.base(family)["huggingface"])
    assert log_probs(student, batch)[:, 4:] == approx(theirs(peer, network, batch), abs=2e-4)

    waiting = type(student)(network, models.read_policy({"type": "wait_k", "k": 2})).eval()
    before = log_probs(waiting, batch, 2)
    for weights in (each for each in network.parameters() if each.requires_grad):
        torch.nn.init.normal_(weights, std=0.05)
    one, head = batch_of(network.tokenizer, PAIRS[:1]), len(network.tokenizer.frame.source_head)
    whole = log_probs(waiting, one, 2)
    assert not torch.allclose(whole, before[: len(whole)], atol=1e-3)
    other = one.source.clone()
    other[0, head + 4] = other[0, head]
    changed, seen = log_probs(waiting, Batch(other, one.target), 2), 3 + network.forced_steps
    assert changed[:seen].equal(whole[:seen]) and not changed[seen].equal(whole[seen])
    stepped = greedy(waiting, batch.source, 2, given=batch.target)
    for hypothesis, row in zip(stepped, forced(waiting, batch, 2), strict=True):
        assert hypothesis.log_probs == approx(row[row != 0].tolist(), abs=2e-4)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        *((family, {"adapter": LORA}) for family in [*FAMILIES, "own"]),
        ("t5", {"kd.teacher": "base"}),
        ("marian", {"train.patience": 2}),
        ("t5", {"adapter": LORA, "kd.teacher": "frozen", "attribution.weight": 0.1}),
        ("own", {"policy": "hmt"}),
        ("own", {"policy": "mma", "adapter": LORA, "kd.teacher": "base"}),
        ("own", {"policy": "itst", "kd.enabled": False}),
    ],
)
def test_a_resumed_training_equals_an_unbroken_one(lab, tmp_path, family, config):
    stage = lab.stage(family, **config)
    build, whole = load_object(stage.build), lab.builder.workspace(stage)
    for progress in build(stage.settings, whole):
        if progress.checkpoint and progress.step == 2:
            progress.checkpoint(tmp_path)
    resumed = lab.builder.workspace(stage, resume=tmp_path)
    assert [p.step for p in build(stage.settings, resumed)] == [3, 4]
    files = [
        {f.name: f.read_bytes() for f in w.out.rglob("*") if f.is_file()} for w in (whole, resumed)
    ]
    assert files[0] == files[1]
    saved = load_file(tmp_path / "weights.safetensors")
    assert any(n.startswith("teacher.") for n in saved) == (
        stage.settings.get("kd", {}).get("teacher") == "joint"
    )
    if "adapter" in config:
        assert all("lora_" in name or ".policy." in name for name in saved)
        assert files[0].keys() <= {
            *("model.json", "adapter_config.json", "adapter_model.safetensors"),
            "weights.safetensors",
        }


@pytest.mark.parametrize("family", ["t5", "mbart", "own"])
def test_a_stored_adapter_opens_as_it_was_trained(lab, family):
    stage = lab.stage(family, adapter=LORA, kd={"enabled": False})
    trainer = KDTraining.model_validate(stage.settings).trainer(lab.builder.workspace(stage))
    student = trainer.objective.student.eval()
    batch = batch_of(student.network.tokenizer)
    fresh = log_probs(student, batch, 2)
    list(trainer.run())
    expected = log_probs(student.eval(), batch, 2)
    assert log_probs(lab.open(stage).translator, batch, 2) == approx(expected, abs=1e-4)
    assert (expected - fresh).abs().max() > 0.01


@pytest.mark.parametrize("adapter", [LORA, None])
@pytest.mark.parametrize("teacher", ["base", "joint"])
def test_a_teacher_begins_as_the_base_and_copies_it_only_if_it_must(lab, adapter, teacher):
    config = {"adapter": adapter, "kd.teacher": teacher, "model.dropout": 0}
    goal = lab.objective("t5", policy="offline", **config).train()
    terms = models.terms(goal, batch_of(goal.student.network.tokenizer))
    assert [terms[n].value.item() for n in ("hrd_encoder", "hrd_decoder", "opd")] == approx(
        [0, 0, 0], abs=1e-5
    )
    ours = {weights.data_ptr() for weights in goal.student.parameters()}
    own = [n for n, weights in goal.teacher.named_parameters() if weights.data_ptr() not in ours]
    assert all("lora_" in name for name in own) == bool(adapter)
    assert bool(own) == (teacher == "joint" or not adapter)


def test_no_layer_is_dropped_from_under_hrd(lab):
    base = lab.base("m2m100", encoder_layerdrop=0.9, decoder_layerdrop=0.9)
    goal = lab.objective("m2m100", base=base).train()
    [found] = goal.student.train_pass(batch_of(goal.student.network.tokenizer), Lesson()).passes
    assert len(found.encoder_layers) == len(found.decoder_layers) == 2


def test_another_teacher_reads_its_own_prefix_and_may_be_wider_and_deeper(lab):
    large = lab.base("t5", d_model=24, num_layers=4, num_decoder_layers=4) | {
        "prefix": "hund: das kind malt "
    }
    kd = {"teacher": large, "layers": [1]}
    goal = lab.objective("t5", adapter=LORA, kd=kd, model={"dropout": 0}, policy="wait_k").train()
    student, teacher = goal.student, goal.teacher
    ours, own = batch_of(student.network.tokenizer), batch_of(teacher.network.tokenizer)
    heads = [len(model.network.tokenizer.frame.source_head) for model in (student, teacher)]
    assert heads[0] != heads[1]
    terms = models.terms(goal, ours)
    peer = hf.AutoModelForSeq2SeqLM.from_pretrained(large["huggingface"])
    q, p = log_probs(student, ours, 3)[:, 4:], theirs(peer, teacher.network, own)
    assert terms["opd"].value.item() == approx((p.exp() * (p - q)).sum().item() / len(p), rel=1e-4)
    # The student's first layer of two is at the depth of the teacher's second of four.
    taught = peer.encoder(
        teacher.network._own_ids(own.source), own.source_mask, output_hidden_states=True
    )
    learnt = goal.projections["encoder_1"](student.network.encode(ours.source).layers[0])
    cosines = torch.cosine_similarity(
        learnt[:, heads[0] :], taught.hidden_states[2][:, heads[1] :], dim=-1
    )
    expected = (1 - cosines)[ours.source_mask[:, heads[0] :]].sum() / ours.source_mask.sum()
    assert terms["hrd_encoder"].value.item() == approx(expected.item(), rel=1e-4)
    assert {id(w) for w in goal.projections.parameters()} <= set(map(id, goal.optimised()))


def test_a_teacher_that_was_trained_to_wait_keeps_its_causal_encoder(lab):
    base = lab.base("own", policy="multipath")
    goal = lab.objective("own", base=base, kd={"teacher": "base"})
    model = open_model(Path(base["model"]), CPU)
    batch = batch_of(model.tokenizer)
    assert log_probs(goal.teacher.eval(), batch).equal(log_probs(model.translator, batch, 1000))


def test_a_base_of_the_same_policy_keeps_that_policys_weights(lab):
    base = lab.base("own", policy="itst")
    student = lab.objective("own", base=base, policy="itst", kd={"enabled": False}).student
    stored = open_model(Path(base["model"]), CPU).translator.state_dict()
    assert any(name.startswith("policy.") for name in stored)
    assert all(weights.equal(stored[name]) for name, weights in student.state_dict().items())


def test_no_updates_is_the_untouched_base_under_the_sweeps_policy(lab):
    untouched = {"train": {"updates": 0}, "adapter": LORA}
    assert lab.stage("t5", policy="offline", **untouched).kind == "import"
    stage = lab.stage("t5", **untouched)
    model, base = lab.open(stage), open_model(lab.builder.build(stage.inputs["base"]), CPU)
    assert not stage.training and [f.name for f in lab.builder.build(stage).iterdir()] == [
        "model.json"
    ]
    assert (model.translator.policy.settings.type, model.translator.network.causal_encoder) == (
        "multipath",
        True,
    )
    stored = base.translator.state_dict()
    assert all(w.equal(stored[name]) for name, w in model.translator.state_dict().items())


@pytest.mark.parametrize("family", ["t5", "marian"])
@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float16, torch.float32])
def test_a_base_is_stored_in_its_own_precision_and_runs_in_float32(lab, tmp_path, family, kind):
    # Like T5's, these weights would fit half precision even where their files have the full one.
    base, half = lab.base(family), torch.float16 if kind == torch.float16 else torch.bfloat16
    shutil.copytree(base["huggingface"], folder := tmp_path / "base")
    hf.AutoModelForSeq2SeqLM.from_pretrained(folder).to(half).to(kind).save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "float16"}))
    stage = lab.stage(family, base=base | {"huggingface": str(folder)}).inputs["base"]
    given, kept = (load_file(f / "model.safetensors") for f in (folder, lab.builder.build(stage)))
    assert all(kept[name].dtype == kind and kept[name].equal(given[name]) for name in given)
    network = open_model(lab.builder.build(stage), CPU).translator.network
    peer = hf.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).state_dict()
    assert all(w.equal(peer[name]) for name, w in network.core.state_dict().items())


@pytest.mark.parametrize(
    ("family", "config", "problem"),
    [
        ("t5", {"model.preset": "tiny"}, "model.preset.*brings its own shape"),
        ("t5", {"model.width": 8}, "model.width.*brings its own shape"),
        ("t5", {"data.subwords.size": 100}, "data.subwords.*brings its own vocabulary"),
        ("t5", {"data.subwords": "given"}, "the base reads plain text"),
        ("t5", {"policy": "mma"}, "policy.*use wait_k or multipath"),
        ("t5", {"kd.layers": [3]}, "kd.layers.*has no layer 3"),
        ("t5", {"kd.teacher": "frozn"}, "kd.teacher.*did you mean frozen"),
        ("t5", {"kd.teacher": {"hugginface": "x"}}, "kd.teacher.*did you mean huggingface"),
        ("t5", {"adapter.rank": 0}, "adapter.rank"),
        ("t5", {"test_policy": {"type": "alignatt", "layer": 3}}, "test_policy"),
        ("t5", {"base": "google-t5/t5-small"}, r"write it as \{huggingface: NAME\}"),
        ("own", {"policy": "hmt", "train": {"updates": 0}}, "has weights to learn"),
        ("own", {"base": None, "adapter": "lora"}, "adapter.*add `base`"),
        ("own", {"base": None, "train": {"updates": 0}}, "train.updates.*add `base`"),
        ("own", {"base": None, "kd.teacher": "base"}, "there is no base"),
    ],
)
def test_settings_that_do_not_suit_a_base_are_refused_in_the_plan(lab, family, config, problem):
    with pytest.raises(InputError, match=problem):
        lab.stage(family, **config)


@pytest.mark.parametrize(
    ("student", "teacher", "more"),
    [
        ("t5", "marian", {}),
        ("t5", "own", {}),
        ("own", "t5", {"base": None}),
        ("own", "own", {"base": None, "data.subwords.size": 40}),
    ],
)
def test_a_teacher_with_other_pieces_is_refused_unless_it_only_translates(
    lab, student, teacher, more
):
    kd = {"teacher": lab.base(teacher), "sequence": 1}
    with pytest.raises(InputError, match=r"kd.teacher.*other pieces.*use kd.sequence"):
        lab.stage(student, kd=kd, **more)
    stage = lab.stage(student, kd=kd | {"hrd_weight": 0, "opd_weight": 0}, **more)
    assert "pairs" in stage.inputs and "teacher" not in stage.inputs


def test_other_pieces_that_a_plan_cannot_see_stop_the_training(lab):
    stage = lab.stage(
        "own", base=None, kd={"teacher": lab.base("own", **{"data.subwords.size": 40})}
    )
    with pytest.raises(InputError, match="other pieces"):
        lab.builder.build(stage)


def test_a_model_with_code_of_its_own_and_a_missing_extra_are_refused(lab, tmp_path, monkeypatch):
    shutil.copytree(lab.base("t5")["huggingface"], folder := tmp_path / "base")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"auto_map": {"AutoModelForSeq2SeqLM": "m.M"}})
    )
    monkeypatch.setattr(hub, "peek", lambda name, revision: folder)
    for name in (str(folder), "lab/model"):
        with pytest.raises(InputError, match=r"base.*needs code of its own"):
            lab.stage("t5", base={"huggingface": name})
    found = plugins.importlib.util.find_spec
    monkeypatch.setattr("importlib.util.find_spec", lambda n: None if n == "peft" else found(n))
    with pytest.raises(InputError, match=r"adapter.*needs peft.*\[huggingface\]"):
        lab.stage("t5", adapter="lora")


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("adapter", [None, LORA])
@pytest.mark.parametrize("family", ["t5", "marian", "mbart"])
def test_onednn_gives_a_base_the_plain_terms_and_gradients(lab, monkeypatch, family, adapter):
    monkeypatch.setattr(products, "_FEWEST_MULTIPLICATIONS", 1)
    config = {"adapter": adapter, "kd.teacher": "base", "attribution.weight": 1}
    goal, found, kernels = lab.objective(family, **config).eval(), [], []
    for onednn in (True, False):
        monkeypatch.setattr(products, "ONEDNN", onednn)
        with torch.profiler.profile() as profile:
            batch = batch_of(goal.student.network.tokenizer)
            found.append(models.values_and_gradients(goal, batch))
        kernels.append({event.name for event in profile.events()})
    assert "mkldnn::_linear_pointwise" in kernels[0] - kernels[1]
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)
