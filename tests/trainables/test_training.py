import pytest
import torch
from pytest import approx
from safetensors.torch import load_file

from simtune.recipe import Diverged, InputError
from simtune_trainables.data.batches import Batch, BatchStream
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.kd_simt.training import KDTraining
from simtune_trainables.models.model import open_model
from simtune_trainables.networks.layers import Dropout
from simtune_trainables.policies.base import Lesson
from simtune_trainables.training.objective import MicroBatch
from simtune_trainables.training.optimiser import AdamW
from simtune_trainables.training.schedule import learning_rate
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import Trainer
from translation import models
from translation.stages import SMALL, Builder, graph, small_corpus

POLICIES = ["multipath", "mma", "itst", "hmt"]
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("stages"))


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    # So few pairs that six updates cross the end of an epoch.
    data = small_corpus(tmp_path_factory.mktemp("data"), toy_pairs("valid")[:30])

    def stage(seed=1, **changes):
        config = {"data": data, **SMALL, "model.dropout": 0.2}
        config |= {key.replace("__", "."): value for key, value in changes.items()}
        for key in [key for key in config if key.startswith("train.")]:
            config["train"] = config["train"] | {key.removeprefix("train."): config.pop(key)}
        return graph(config, seeds=[seed]).model.stage

    return stage


def trainer_of(builder, stage, **more):
    workspace = builder.workspace(stage, **more)
    return KDTraining(**stage.settings).trainer(workspace)


@pytest.mark.parametrize(
    "changes",
    [
        {"kd__enabled": False, "train__patience": 5},
        {"kd__teacher": "frozen", "kd__delay": 0.6},
        {"train__accumulate": 2, "train__precision": "bf16"},
        *({"policy": policy} for policy in POLICIES),
    ],
    ids=str,
)
def test_resumed_equals_uninterrupted_bit_for_bit(builder, training, tmp_path, changes):
    stage = training(**changes)
    whole = builder.build(stage)
    for progress in KDTraining.run(stage.settings, builder.workspace(stage)):
        if progress.checkpoint:
            progress.checkpoint(tmp_path)
            break
    torch.manual_seed(99)
    workspace = builder.workspace(stage, resume=tmp_path)
    rest = [(p.step, p.metrics) for p in KDTraining.run(stage.settings, workspace)]
    assert rest == [(p.step, p.metrics) for p in builder.progress[whole] if p.step > 3]
    assert [step for step, _ in rest] == [4, 5, 6]
    name = "weights.safetensors"
    assert (workspace.out / name).read_bytes() == (whole / name).read_bytes()


def test_variants_are_on_an_equal_footing(builder, training):
    def first_loss(**changes):
        return builder.progress[builder.build(training(**changes))][0].metrics["train/ce"]

    # Equal only if the weights, the batch, the k and the dropout all are.
    assert first_loss(kd__enabled=False) == first_loss() == first_loss(kd__teacher="frozen")
    assert first_loss(seed=2) != first_loss()
    networks = [trainer_of(builder, training(policy=p)).objective.student.network for p in POLICIES]
    assert len({sum(p.sum().item() for p in n.parameters()) for n in networks}) == 1


def test_curves_hold_every_term_and_the_model_holds_no_teacher(builder, training):
    out = builder.build(training(policy="itst"))
    last = builder.progress[out][-1].metrics
    terms = {"ce": 1, "latency": 10, "norm": 1, "teacher_ce": 1, "opd": 1}
    terms |= {"hrd_encoder": 0.1, "hrd_decoder": 0.1}
    assert last["train/loss"] == approx(sum(w * last[f"train/{n}"] for n, w in terms.items()))
    assert {"train/row_sum", "train/expected_lagging", "valid/bleu", "valid/hr"} <= last.keys()
    assert {name.split(".")[0] for name in load_file(out / "weights.safetensors")} == {
        "network",
        "policy",
    }


def plain_train(**changes):
    return Train(**{"updates": 1, "batch_tokens": 9, "lr": 0.1, "schedule": "linear"} | changes)


def test_accumulating_equals_one_large_batch():
    pairs = models.batch([2, 7, 4, 3], [6, 1, 3, 2])
    parts = [Batch(pairs.source[rows], pairs.target[rows]) for rows in (slice(1), slice(1, 4))]
    found = []
    for batches in ([pairs], parts):
        goal = models.objective(models.translator({"type": "itst"}), models.KD)
        Trainer(goal, iter(batches), dict, plain_train(accumulate=len(batches)), 1).update()
        found.append([p.grad for p in goal.optimised()])
    torch.testing.assert_close(*found)


def test_early_stopping_keeps_the_best_weights(builder, training):
    corpus = Corpus(folder := builder.workspace(training()).inputs["corpus"])
    student = models.translator({"type": "offline"}, tokenizer=Vocabularies.open(folder))
    scores, seen = iter([10, 30, 20, 30, 99]), []

    def validate():
        seen.append(student.network.embeddings.table("target").clone())
        return {"bleu": next(scores)}

    settings = plain_train(updates=50, validate_every=2, patience=2)
    trainer = Trainer(models.objective(student), BatchStream(corpus, 60, 1), validate, settings, 1)
    *_, last = trainer.run()
    assert (last.step, last.metrics["train/kept_update"]) == (8, 4)
    final = student.network.embeddings.table("target")
    assert [torch.equal(final, weights) for weights in seen] == [False, True, False, False]


def test_divergence_is_named(builder, training):
    with pytest.raises(Diverged, match=r"lower train\.lr"):
        builder.build(training(train__lr=1e30, train__clip=0))


def test_learning_rates_by_hand():
    linear = plain_train(updates=6, warmup=2, lr=1.0)
    assert [learning_rate(linear, u) for u in range(1, 7)] == approx([0.5, 1, 1, 0.75, 0.5, 0.25])
    paper = plain_train(updates=10**5, warmup=4000, lr=5e-4, schedule="inverse_sqrt")
    rates = [learning_rate(paper, u) for u in (0, 2000, 4000, 16_000)]
    assert rates == approx([1e-7, (1e-7 + 5e-4) / 2, 5e-4, 2.5e-4])


def test_dropout_drops_its_share_evenly_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(100_001, 4))
    assert (dropped == 0).double().mean(0).tolist() == approx([0.3] * 4, abs=0.005)
    assert float(dropped.mean()) == approx(1, abs=0.005)
    assert torch.equal(Dropout(0.3).eval()(dropped), dropped)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("more", [{}, {"attribution__weight": 0.3}], ids=["kd", "attribution"])
def test_an_update_never_asks_the_device_for_a_value(builder, training, policy, more):
    """Meta tensors hold no values, so whatever would make the host wait for a GPU raises."""
    trainer = trainer_of(builder, training(policy=policy, **more))
    objective, meta = trainer.objective.to("meta"), torch.device("meta")
    pairs = models.batch([3, 5], [4, 2]).to(meta)
    terms = objective(pairs, Lesson(5, 6, 1, 0.1), MicroBatch(1, 0, 10, 8, 2))
    sum(term.value for term in terms.values()).backward()
    assert objective.finish_gradients(1.0)["gradient_norm"].is_meta
    with pytest.raises((RuntimeError, NotImplementedError)):
        pairs.target[pairs.target_mask]


@cuda
@pytest.mark.parametrize("policy", POLICIES)
def test_a_cuda_update_never_waits(builder, training, policy):
    trainer = trainer_of(builder, training(policy=policy), gpus=1)
    trainer.update()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("gpus", [0, pytest.param(1, marks=cuda)], ids=["cpu", "cuda"])
def test_compiled_layers_give_the_plain_losses_and_names(builder, training, gpus):
    """On a CPU this traces forward and backward, but leaves out the slow C++ compiler."""
    graphs, found = [], []

    def backend(traced, inputs):
        graphs.append(traced)
        return torch._dynamo.lookup_backend("inductor" if gpus else "aot_eager")(traced, inputs)

    for compiled in (False, True):
        stage = training(model__dropout=0, train__compile=compiled, train__precision="float32")
        assert ("compile" in stage.settings["train"]) == compiled
        trainer = trainer_of(builder, stage, gpus=gpus)
        with torch.compiler.set_stance(force_backend=backend):
            losses = [point.metrics["train/loss"] for point in trainer.run()]
        found.append((losses, list(trainer.objective.state_dict())))
        assert bool(graphs) == compiled
    assert found[1] == (approx(found[0][0], rel=1e-4), found[0][1])


def test_compiling_is_refused_with_the_attribution_loss(training):
    with pytest.raises(InputError, match="no second derivative"):
        training(train__compile=True, attribution__weight=0.3)


@cuda
@pytest.mark.parametrize("policy", POLICIES)
def test_cuda_trains_resumes_and_decodes(builder, training, tmp_path, policy):
    stage = training(policy=policy)
    first = trainer_of(builder, stage, gpus=1)
    next(p for p in first.run() if p.checkpoint).checkpoint(tmp_path)
    workspace = builder.workspace(stage, resume=tmp_path, gpus=1)
    losses = [p.metrics["train/loss"] for p in KDTraining.run(stage.settings, workspace)]
    assert losses == approx([p.metrics["train/loss"] for p in first.run()], rel=0.02)
    lines, texts = [source for source, _ in toy_pairs("test")[:8]], []
    for device in ("cuda", "cpu"):
        model = open_model(workspace.out, torch.device(device))
        model.translator.double()
        texts.append([t.text for t in translate(model, lines, model.latency(None))])
    assert texts[0] == texts[1]


def scores_of(builder, data):
    config = {"data": data, **SMALL, "kd.enabled": False, "policy": {"type": "wait_k", "k": 2}}
    row = graph(config).rows[-1]
    decoding = builder.build(row.scores[0].stage.inputs["decoding"])
    return builder.metrics(row), read_translations(decoding)


def test_a_users_own_pieces_are_joined_for_scoring_and_blank_lines_stay(builder, tmp_path):
    pairs = [("ab@@ c de f@@ g@@ h", "x@@ y z"), ("", "lost"), ("de", "z z")]
    scores, outputs = scores_of(builder, small_corpus(tmp_path, pairs) | {"subwords": "given"})
    assert not any("@@" in output.text for output in outputs) and outputs[1].text == ""
    assert outputs[0].source_pieces == 7 and set(outputs[0].delays) <= {1, 2, 3}
    assert scores["length_ratio"] == sum(len(output.text.split()) for output in outputs) / 5
    assert scores["empty"] == approx(100 / 3) and "s_faith" in scores
    (plain := tmp_path / "plain").write_text("xy z\nlost\nz z\n")
    data = small_corpus(tmp_path, pairs) | {"subwords": "given"}
    data["test"] = data["test"] | {"target": str(plain)}
    assert scores_of(builder, data)[0] == {k: v for k, v in scores.items() if k != "s_faith"}


def test_chinese_counts_in_characters_unless_segmented_and_never_in_both(builder, tmp_path):
    def corpus(name, source):
        (tmp_path / name).mkdir()
        return small_corpus(tmp_path / name, [(source, "we love you all")])

    plain, segmented = corpus("a", "我们爱你们"), corpus("b", "我们 爱 你们")
    [output] = scores_of(builder, plain)[1]
    assert output.source_pieces == 7  # a word-start mark, five characters and EOS
    assert max(scores_of(builder, segmented)[1][0].delays) <= 3
    with pytest.raises(InputError, match="segment all splits alike"):
        scores_of(builder, segmented | {"test": plain["test"]})


def test_the_optimiser_steps_as_torchs_class_does_also_where_a_gradient_is_missing():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(5, 3)) for _ in range(3)]
    theirs = [torch.nn.Parameter(each.detach().clone()) for each in ours]
    own = AdamW(ours, plain_train(weight_decay=0.1))
    peer = torch.optim.AdamW(theirs, 0.01, (0.9, 0.98), weight_decay=0.1, fused=True)
    for step in range(4):
        for index in (0, 2):
            gradient = None if index == 2 and step % 2 == 0 else torch.randn(5, 3)
            ours[index].grad = theirs[index].grad = gradient
        own.step(0.01)
        peer.step()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    torch.testing.assert_close(own.moments, peer.state_dict()["state"], rtol=0, atol=0)
