"""The recipe's settings, and which stages a change of them builds anew."""

import subprocess
import sys
from pathlib import Path

import pytest

from simtune import InputError
from simtune._shared import load_object
from simtune.search.layout import Layout
from simtune.sweep.load import Sweep
from simtune.sweep.reader import shipped_sweeps
from simtune_trainables.policies.settings import PolicySettings, checked_latency
from translation.stages import SMALL, TOY, Builder, graph, small_corpus


def key(**config):
    return graph({"data": TOY} | {k.replace("__", "."): v for k, v in config.items()}).model.key


def stages(**sections):
    found = graph({"data": TOY | sections.pop("data", {})}, **sections)
    return {(t.stage.kind, t.key) for task in found.tasks for t in task.walk()}


def test_golden_keys():
    """If one of these changes, users retrain everything that they have stored."""
    policies = ("multipath", "wait_k", "offline", "mma", "itst", "hmt")
    keys = [key(policy=name)[:8] for name in policies]
    keys += [key(kd__enabled=False)[:8], key(kd__teacher="frozen")[:8]]
    keys += [task.key[:8] for task in graph({"data": TOY}).rows[-1].scores]
    assert keys == [
        "a3b8e8f2",
        "0a5d5f87",
        "02b84206",
        "b9aecce1",
        "5047dd84",
        "08be6b98",
        "a1a6b016",
        "14aa3551",
        "caf39d86",
        "0c757aa1",
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"kd__layers": [3, 1, 2], "kd__hrd_weight": 0.1, "kd__opd_weight": 1}),
        ({}, {"train__keep_last": 5, "train__warmup": 300}),
        ({"model__preset": "paper"}, {"model__preset": "paper", "kd__layers": [2, 4, 6]}),
        ({"kd__layers": "top"}, {"kd__layers": [3], "kd__decoder_layers": ["top", 3]}),
        (
            {"kd__hrd_weight": 0},
            {"kd__hrd_encoder": False, "kd__hrd_decoder": False, "kd__layers": [1]},
        ),
        ({"kd__opd_weight": 0}, {"kd__opd": False, "kd__temperature": 3}),
        ({"kd__hrd_decoder": False}, {"kd__hrd_decoder": False, "kd__decoder_layers": [1]}),
        ({"kd__enabled": False}, {"kd__enabled": False, "kd__delay": 0.5, "kd__teacher": "frozen"}),
        ({"kd__enabled": False}, {"kd__teacher": "frozen", "kd__hrd_weight": 0, "kd__opd": False}),
    ],
)
def test_settings_without_effect_share_a_training(first, second):
    assert key(**first) == key(**second)


def test_every_setting_with_an_effect_has_its_own_training():
    changes = [
        {},
        *({f"kd__{name}": False} for name in ("enabled", "hrd_encoder", "hrd_decoder", "opd")),
        *({f"kd__{n}": 0.5} for n in ("hrd_weight", "opd_weight", "temperature", "delay", "ramp")),
        {"kd__hrd_weight": 0, "kd__opd_weight": 0},  # the control for shared embeddings
        {"kd__layers": [1]},
        {"kd__decoder_layers": [1]},
        {"kd__teacher": "frozen"},
        {"kd__teacher_gradient": True},
        {"model__dropout": 0.3},
        {"train__lr": 1e-3},
        {"train__patience": 2},
        {"data__max_length": 9},
        {"data__subwords__size": 500},
        {"policy__max_k": 4},
    ]
    assert len({key(**change) for change in changes}) == len(changes)


def test_the_frozen_teacher_is_the_offline_model_whatever_the_student():
    for student in ({"kd.opd_weight": 2}, {"policy": "hmt"}):
        model = graph({"data": TOY, "kd.teacher": "frozen", **student}).model
        assert model.inputs["teacher"].key == key(policy="offline", kd__enabled=False)


def test_train_once_decode_once_score_many_times(tmp_path):
    def new_kinds(before=None, **sections):
        return {kind for kind, _ in stages(**sections) - (before or stages())}

    files = small_corpus(tmp_path, [("a", "b")])["test"]
    assert new_kinds(evaluate={"latency": {"multipath": [3, 7]}}) == {"decoding", "scoring"}
    assert new_kinds(data={"test": files}) == {"text", "decoding", "scoring", "overlap"}
    assert new_kinds(evaluate={"bleu": {"lowercase": True}}) == {"scoring"}
    assert new_kinds(evaluate={"aligner": {"train": files}}) == {"text", "aligner", "scoring"}
    assert new_kinds(evaluate={"metrics": ["chrf", "s_faith", "dal", "phs"]}) == set()
    assert new_kinds(stages(evaluate={"metrics": ["bleu"]})) == {"aligner", "scoring"}


def test_the_paper_preset_is_table_4():
    settings = graph({"data": TOY, "model.preset": "paper"}).model.settings
    shape = {"encoder_layers": 6, "decoder_layers": 6, "width": 512, "ffn": 1024, "heads": 8}
    assert (shape | {"dropout": 0.1}).items() <= settings["model"].items()
    train = {
        "betas": [0.9, 0.98],
        "lr": 5e-4,
        "schedule": "inverse_sqrt",
        "warmup": 4000,
        "clip": 0,
    }
    train |= {"weight_decay": 1e-4, "label_smoothing": 0.1, "batch_tokens": 4096, "accumulate": 1}
    assert train.items() <= settings["train"].items()
    assert settings["kd"]["hrd"] == {"weight": 0.1, "encoder": [2, 4, 6], "decoder": [2, 4, 6]}


@pytest.mark.parametrize(("updates", "warmup"), [(100, 10), (3999, 399), (4000, 4000)])
def test_a_presets_warm_up_gives_way_to_a_shorter_training(updates, warmup):
    config = {"data": TOY, "model.preset": "paper", "train.updates": updates}
    assert graph(config).model.settings["train"]["warmup"] == warmup


def test_a_check_of_latency_that_returns_nothing_accepts_the_value():
    class Silent(PolicySettings):
        @classmethod
        def check_latency(cls, value):
            pass

    found = [checked_latency(Silent, value) for value in (0.0, 0.5, 3.0)]
    assert list(map(repr, found)) == ["0", "0.5", "3"]


DATA = "  data: {corpus: toy, source: de, target: en}\n"
FILES = "  data: {source: de, target: no, valid: &f {source: two, target: two}, test: *f,\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "  kd: {layer: [1]}", r":4: config\.kd\.layer = \[1\]: unknown key.*layers\?"),
        (
            DATA + "  kd.layers: [2, 4]",
            r":4: config\.kd\.layers = \[2, 4\]: .*no layer 4; use 1 to 3",
        ),
        (DATA + "  kd.layers: [0]", r":4: config\.kd\.layers = \[0\]: .*count from 1"),
        (DATA + "  policy: waitk", r":4: config\.policy = \"waitk\": .*wait_k\?"),
        (DATA + "  policy: {type: mma, k: 3}", r":4: config\.policy\.k = 3: unknown key"),
        (DATA + "  policy: {type: wait_k, k: true}", r":4: config\.policy\.k = true"),
        (DATA + "  policy: nowhere:Thing", r":4: .*cannot import nowhere"),
        (DATA + "  kd.losses.x: {type: 'json:JSONDecoder'}", r":4: .*is not a Loss"),
        (DATA + "  model.preset: tini", r":4: .*tiny\?"),
        (DATA + "  model: {heads: 5}", r":4: config\.model\.heads = 5: .*do not divide"),
        (DATA + "  model.width: 1000000", r":4: config\.model\.width = 1000000: .* 16384"),
        (DATA + "  model.decoder_layers: 9999", r":4: .*decoder_layers = 9999: .* 256"),
        (DATA + "  model: {width: 16384, encoder_layers: 20}", r":4: .*may have 10,000,000,000"),
        (DATA + "  train.accumulate: 1000000", r":4: .* 10000;"),
        (DATA + "  policy: {type: hmt, states: 1000}", r":4: .* 64;"),
        (DATA + "evaluate: {latency: {multipath: [1e30]}}", r":4: .*1,000,000 at most"),
        (
            DATA + "  train: {updates: 99, warmup: 100}",
            r":4: .*warmup = 100: .*inside this warm-up",
        ),
        (
            DATA + "  train.warmup: 500\nsearch: {trials: 1, at: {train.updates: 100}}",
            r":4: .*100 updates would end inside this warm-up",
        ),
        (DATA + "  policy: {type: itst, unmasked_updates: 3000}", r":4: .*never see a prefix"),
        (DATA + "  train: {lr: -1}", r":4: config\.train\.lr = -1: .*greater than 0"),
        (DATA.replace("toy", "multi30"), r":3: config\.data\.corpus = \"multi30\": .*multi30k\?"),
        (DATA.replace("en}", "fr}"), r":3: config\.data\.target = \"fr\": toy has de and en"),
        (
            FILES + "    train: {source: two, target: gone}}",
            r":4: .*target = \"gone\": there is no file",
        ),
        (
            FILES + "    train: {source: two, target: one}}",
            r":4: .*unequal length.* has 2 lines .* has 1",
        ),
        (FILES + "    train: {source: two, target: [two, two]}}", r":4: .*one target file"),
        (FILES + "    }", r":3: config\.data\.train: missing"),
        (
            DATA + "evaluate: {latency: {multipath: [0]}}",
            r":4: evaluate\.latency\.multipath = \[0\]",
        ),
        (DATA + "evaluate: {latency: {multpath: [1]}}", r":4: .*multipath\?"),
        (DATA + "evaluate: {latency: {mma: [1]}}", r":4: .*no test-time setting"),
        (DATA + "evaluate: {metrics: [blue]}", r":4: .*bleu\?"),
        (
            DATA + "search: {trials: 2, space: {kd.layers: {subset: [1, 5]}}}",
            r":4: search\.space\.kd\.layers.*no layer 5",
        ),
    ],
)
def test_bad_settings_are_refused_with_place_and_remedy(tmp_path, text, message):
    (tmp_path / "one").write_text("a\n")
    (tmp_path / "two").write_text("a\nb\n")
    (tmp_path / "bad.yaml").write_text(f"trainable: kd_simt\nconfig:\n{text}\n")
    with pytest.raises(InputError, match=rf"bad\.yaml{message}"):
        Layout(Sweep(tmp_path / "bad.yaml"))


def test_searching_an_adaptive_policy_for_bleu_alone_is_refused():
    def warnings(policy, **search):
        search |= {"trials": 2, "space": {"kd.opd_weight": {"low": 0.1, "high": 1}}}
        config = {"data": TOY, "policy": policy}
        return Layout(Sweep({"trainable": "kd_simt", "config": config, "search": search})).warnings

    with pytest.raises(InputError, match="can win by waiting"):
        warnings("mma")
    assert not warnings("multipath") and not warnings("mma", constraints={"al": {"max": 5}})


@pytest.mark.parametrize("name", shipped_sweeps())
def test_a_shipped_sweep_is_valid_and_named_as_its_file(name):
    sweep = Sweep(name, read_files=False)
    assert sweep.root.value["name"].value == name
    assert f"\nname: {name}\n" in sweep.path.read_text("utf-8")
    assert not Layout(sweep).warnings


@pytest.mark.parametrize("trainable", ["kd_simt", "attribution"])
@pytest.mark.parametrize("split", ["valid", "test"])
def test_a_sentence_too_long_for_a_model_is_refused_when_planning(tmp_path, trainable, split):
    data = small_corpus(tmp_path, [("der hund", "the dog")] * 2)
    (tmp_path / "long").write_text("der hund\n" + "der hund " * 600)
    config = {"data": data | {split: data[split] | {"source": str(tmp_path / "long")}}}
    config |= {"base": {"huggingface": "lab/t5"}} if trainable == "attribution" else {}
    with pytest.raises(
        InputError, match=rf"data\.{split} .*line 2 of the source: .* 5,399 .* 5,000"
    ):
        graph(config, trainable=trainable)


def test_a_loss_that_its_own_variant_switches_off_is_refused_and_a_baseline_is_not():
    loss = {"kd.losses.match": {"type": "attention_match:AttentionMatch"}}
    modules = {"py_modules": [str(Path(__file__).parents[2] / "examples" / "attention_match.py")]}

    def cells(config, **variants):
        sweep = {"trainable": "kd_simt", "config": {"data": TOY} | config, "variants": variants}
        return Layout(Sweep(sweep | {"runtime_env": modules})).cells

    off = {"kd.enabled": False}
    assert len(cells(loss, baseline=off, kd={})) == len(cells({}, baseline=off, kd=loss)) == 2
    for config, variant in (({}, off | loss), (off, loss)):
        with pytest.raises(InputError, match=r"losses\.match.*kd\.enabled"):
            cells(config, plain={}, mine=variant)


def test_planning_any_stage_imports_no_torch(tmp_path):
    analyses = "components, features, detector, unknown, perturbation, subsets, entropy"
    options = [f"--set=evaluate.analyses=[{analyses}]", "--set=variants.ruled.test_policy=alignatt"]
    options += ["--set=search.constraints={al: {max: 5}}", "--no-timing"]
    for name in ("quickstart", "attribution-quickstart"):
        command = [sys.executable, "-X", "importtime", "-m", "simtune", "plan", name, *options]
        done = subprocess.run([*command, "--home", tmp_path], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-500:]
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "simtune_trainables.kd_simt.settings" in imported
        assert not imported & {"torch", "transformers", "sklearn", "xgboost"}


def test_the_detector_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(InputError, match=r"pip install '\.\[xgboost\]'"):
        graph({"data": TOY}, evaluate={"analyses": ["detector"]})


def test_a_pruner_gets_a_curve_at_the_scored_latency_and_the_weights_stay(tmp_path):
    found = graph(
        SMALL | {"data": TOY, "kd.enabled": False}, evaluate={"latency": {"multipath": [1, 3]}}
    )
    assert [row.curve for row in found.rows[:2]] == ["valid/at_1", "valid"]
    builder, stage = Builder(tmp_path), found.model.stage
    followed = builder.workspace(stage, curves={"valid/at_1": 1})
    last = list(load_object(stage.build)(stage.settings, followed))[-1].metrics
    plain = builder.build(stage)
    assert builder.progress[plain][-1].metrics.items() < last.items()
    assert last["valid/at_1/al_pieces"] < last["valid/al_pieces"]
    assert len({(out / "weights.safetensors").read_bytes() for out in (plain, followed.out)}) == 1
