"""The attribution recipe from a sweep file to its tables, its analyses and its commands."""

import csv
import json

import numpy as np
import pytest
import sacrebleu
import torch
from pytest import approx
from safetensors.torch import load_file

from lab import cli, run_here
from simtune import InputError
from simtune.search.layout import Layout
from simtune.stored import result_rows, stage_output
from simtune.sweep.load import Sweep
from simtune_trainables.attribution import training
from simtune_trainables.data.tokenizer import UNK
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.decoding.text import output_pieces, translate
from simtune_trainables.device import seed_torch
from simtune_trainables.models.model import open_model
from simtune_trainables.policies.base import Lesson
from simtune_trainables.training.schedule import learning_rate
from translation.stages import SMALL, TOY, Builder, graph, small_corpus

SHAPE = {"preset": "micro", "encoder_layers": 1, "decoder_layers": 1, "dropout": 0.1}
BASE = {
    "model": SHAPE,
    "policy": "offline",
    "kd.enabled": False,
    "train": {"updates": 120, "valid_sentences": 4},
}
TRAIN = {"updates": 4, "batch_tokens": 200, "validate_every": 2, "valid_sentences": 4}
PAIRS = [(f"ß {s}" if n % 4 == 0 else s, t) for n, (s, t) in enumerate(toy_pairs("test")[:24])]
LABELS = [[True, False, None][n % 3] for n in range(24)]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = tmp_path_factory.mktemp("attribution")
    torch.set_num_threads(1)
    files = small_corpus(home, PAIRS)["test"]
    (home / "labels").write_text("".join(f"{'' if f is None else int(f)}\n" for f in LABELS))
    data = TOY | {
        "overlap": "keep",
        "valid": files,
        "test": files | {"labels": str(home / "labels"), "translation": files["target"]},
    }
    reverse = {
        "data": TOY | {"source": "en", "target": "de"},
        **BASE,
        "train.updates": 120,
        "train": {"valid_sentences": 4},
    }
    back = (
        run_here(
            {
                "name": "back",
                "trainable": "kd_simt",
                "config": reverse,
                "evaluate": {"metrics": ["bleu"]},
            },
            home,
        )
        .finals[0]
        .id
    )
    budget = {"preset": "micro", "updates": 3}
    sweep = {
        "name": "tuned",
        "trainable": "attribution",
        "config": {"data": data, "base": {"kd_simt": BASE}, "train": TRAIN},
        "evaluate": {
            "beam": 2,
            "analyses": [
                "features",
                "detector",
                "unknown",
                "perturbation",
                "subsets",
                "components",
            ],
            "features": {"steps": 2},
            "perturbation": {"sentences": 3},
            "round_trip": {"model": back},
            "probe": budget,
            "language_model": budget,
        },
    }
    record = run_here(sweep, home)
    assert record.state == "done", record.cells
    rows = {row["variant"]: row for row in result_rows(record) if row["split"] == "test"}
    return {"home": home, "sweep": sweep, "record": record, "rows": rows, "back": back}


def model_of(world, variant):
    return open_model(stage_output(world["rows"][variant]["model"], world["home"]), CPU)


def bleu(outputs, references, chosen=range(24)):
    return sacrebleu.corpus_bleu(
        [outputs[i] for i in chosen], [[references[i] for i in chosen]]
    ).score


def test_tables_show_the_base_the_control_and_the_method_from_one_training(world):
    assert [(row["variant"], row["against"]) for row in world["rows"].values()] == [
        ("base", None),
        ("control", "base"),
        ("attribution", "control"),
    ]
    assert (world["record"].built["training"], world["record"].built["finetuning"]) == (1, 2)
    assert len({row["model"] for row in world["rows"].values()}) == 3
    assert (
        world["rows"]["attribution"]["attribution_entropy"]
        < world["rows"]["control"]["attribution_entropy"]
    )
    assert len({row["detector_auroc"] for row in world["rows"].values()} - {None}) == 1
    text = cli("results", "tuned", "--home", world["home"]).out
    assert (
        "Hallucinated and clean sources" in text and "8 hallucinated and 8 clean sentences" in text
    )


def test_bleu_on_subsets_and_by_round_trip_equals_sacrebleus(world):
    row, (sources, references) = world["rows"]["attribution"], zip(*PAIRS, strict=True)
    outputs = [t.text for t in translate(model_of(world, "attribution"), sources, None, beam=2)]
    reverse = open_model(stage_output(world["back"], world["home"]), CPU)
    back = [t.text for t in translate(reverse, outputs, None)]
    expected = {
        "bleu": bleu(outputs, references),
        "bleu_hallucinated": bleu(outputs, references, range(0, 24, 3)),
        "bleu_clean": bleu(outputs, references, range(1, 24, 3)),
        "bleu_unknown": bleu(outputs, references, range(0, 24, 4)),
        "bleu_known": bleu(outputs, references, [n for n in range(24) if n % 4]),
        "bleu_round_trip": bleu(back, sources),
        "bleu_round_trip_clean": bleu(back, sources, range(1, 24, 3)),
        "unknown_sources": 6,
        "clean_sources": 8,
    }
    assert {name: row[name] for name in expected} == approx(expected) and row["bleu"] > 1


def test_robustness_is_bleu_against_the_unperturbed_output_at_every_word(world):
    model, outputs, references = model_of(world, "base"), [], []
    tokenizer, clean = model.tokenizer, [n for n in range(24) if LABELS[n] is False and n % 4]
    for words in (PAIRS[n][0].split() for n in clean[::2]):
        parts = [(" ".join(words[:n]), " ".join(words[n:])) for n in range(len(words) + 1)]
        sources = [[*tokenizer.body(a, 0), UNK, *tokenizer.body(b, 0)] for a, b in parts]
        *found, plain = output_pieces(
            model, [*sources, tokenizer.body(" ".join(words), 0)], None, 2
        )
        outputs += [tokenizer.text(pieces, 1) for pieces in found]
        references += [tokenizer.text(plain, 1)] * len(found)
    assert world["rows"]["base"]["robustness"] == approx(
        sacrebleu.corpus_bleu(outputs, [references]).score
    )


def test_attribute_explains_given_translations_as_the_features_do(world, tmp_path):
    sources, references = zip(*PAIRS[1::3], strict=True)
    (tmp_path / "out").write_text("\n".join(references))
    options = ["--steps", 2, "--home", world["home"], "--output", tmp_path / "map.html"]
    model = world["rows"]["control"]["model"]
    maps = cli(
        "attribute", model, *sources, "--hypothesis", tmp_path / "out", "--json", *options
    ).json()
    assert maps == json.loads((tmp_path / "map.json").read_text("utf-8"))
    assert [m["output"] for m in maps] == list(references)
    assert np.shape(maps[0]["source_attributions"]) == (
        len(maps[0]["output_pieces"]),
        len(maps[0]["source_pieces"]),
    )
    for feature in ("source_entropy", "prefix_variation"):
        values = [value for each in maps for value in each[feature][:-1]]
        found = [world["rows"]["control"][f"{feature}_clean{end}"] for end in ("", "_sd")]
        assert found == approx([np.mean(values), np.std(values)], abs=1e-5)
    assert cli("attribute", model, "der <b>hund</b>", *options).status == 0
    assert "der &lt;b&gt;hund&lt;/b&gt;" in (tmp_path / "map.html").read_text("utf-8")


def test_the_component_table_splits_every_system_as_the_baseline_is(world, tmp_path):
    files = ["--output", tmp_path / "report.html", "--paper", tmp_path, "--no-mlflow"]
    assert cli("report", "tuned", "--home", world["home"], *files).status == 0
    sources, references = zip(*PAIRS, strict=True)
    for name, lines in (
        ("base", [t.text for t in translate(model_of(world, "base"), sources, None, beam=2)]),
        *zip(("de", "en"), zip(*toy_pairs("train"), strict=True), strict=True),
    ):
        (tmp_path / name).write_text("\n".join(lines))
    options = ["--source", world["home"] / "source", "--hypothesis", tmp_path / "base", "--json"]
    scored = cli("score", *options, "--align-on", tmp_path / "de", tmp_path / "en").json()
    worse = [n for n, sentence in enumerate(scored["sentences"]) if sentence["hr"] > 20]
    found = translate(model_of(world, "attribution"), sources, None, references)
    with (tmp_path / "tables" / "components.csv").open() as file:
        table = {(row["System"], row["Sentences"]): row for row in csv.DictReader(file)}
    expected = np.mean([found[n].reference_log_prob for n in worse])
    assert (
        0 < len(worse) < 24 and {"BLEU_AE", "S_fluency", "CSD×1000"} < table["base", "all"].keys()
    )
    assert float(table["attribution", "hallucinated"]["S_faith"]) == approx(expected, abs=0.006)
    assert (tmp_path / "figures" / "perturbation.pdf").is_file()


def test_a_stored_or_exported_base_fine_tunes_to_the_same_bits_as_an_inline_one(world, tmp_path):
    home, base = world["home"], world["rows"]["base"]["model"]
    assert cli("export", base, tmp_path / "exported", "--home", home).status == 0
    expected = stage_output(world["rows"]["attribution"]["model"], home) / "weights.safetensors"
    for origin in (base, str(tmp_path / "exported")):
        config = world["sweep"]["config"] | {"base": {"model": origin}}
        sweep = {
            "trainable": "attribution",
            "config": config,
            "variants": {"only": {}},
            "evaluate": {"metrics": ["bleu"]},
        }
        [final] = run_here(sweep, home).finals
        assert (stage_output(final.id, home) / expected.name).read_bytes() == expected.read_bytes()
    pinned = cli("show", final.id, "--sweep", "--json", "--home", home).json()
    assert [model.id for model in run_here(pinned, home).finals] == [final.id]


def test_a_model_of_the_wrong_direction_is_refused_by_id_and_once_exported(world, tmp_path):
    home, sweep = world["home"], world["sweep"]
    assert cli("export", world["back"], tmp_path, "--home", home).status == 0
    for model in (world["back"], str(tmp_path)):
        with pytest.raises(InputError, match="translates en to de, and here"):
            run_here(sweep | {"config": sweep["config"] | {"base": {"model": model}}}, home)
    with pytest.raises(InputError, match="translates de to en, and here"):
        run_here(
            sweep | {"evaluate": {"round_trip": {"model": world["rows"]["base"]["model"]}}}, home
        )


def test_lambda_zero_is_plain_fine_tuning_and_measuring_changes_nothing(world, tmp_path):
    """The stage measures attributions at each validation, and this loop never does."""
    builder, config = (
        Builder(tmp_path),
        world["sweep"]["config"]
        | {"base": {"model": str(stage_output(world["rows"]["base"]["model"], world["home"]))}},
    )
    stage = graph(
        config | {"attribution.weight": 0}, trainable="attribution", variants={"a": {}}
    ).model.stage
    workspace = builder.workspace(stage)
    network = (model := model_of(world, "base")).translator.train()
    trainer = training.FineTuningStage(**stage.settings).trainer(workspace, model)
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=1e-4, fused=True
    )
    for update in range(1, 5):
        batch = next(trainer._batches)
        seed_torch(1, "student", update, 0)
        optimiser.zero_grad()
        (
            network.train_pass(batch, Lesson(label_smoothing=0.1)).losses["ce"].value
            / int(batch.target_mask.sum())
        ).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = learning_rate(trainer.settings, update)
        optimiser.step()
    control = load_file(
        stage_output(world["rows"]["control"]["model"], world["home"]) / "weights.safetensors"
    )
    assert all(
        torch.equal(control[name], weights) for name, weights in network.state_dict().items()
    )


@pytest.mark.parametrize("policy", ["wait_k", "multipath", "mma", "itst", "hmt"])
def test_the_term_joins_distillation_at_its_delay(policy, tmp_path):
    builder, config = (
        Builder(tmp_path),
        SMALL | {"data": small_corpus(tmp_path, PAIRS), "policy": policy},
    )
    curves = []
    for more in ({}, {"attribution": {"weight": 0.5, "delay": 0.5}}):
        curves.append(
            [p.metrics for p in builder.progress[builder.build(graph(config | more).model.stage)]]
        )
    assert ["train/attribution" in point for point in curves[1]] == [False] * 3 + [True] * 3
    same = [a["train/ce"] == b["train/ce"] for a, b in zip(*curves, strict=True)]
    assert same[:3] == [True] * 3 and not same[-1] and "train/opd" in curves[1][-1]


def test_one_study_searches_both_methods_and_trials_share_their_base(tmp_path):
    config = {"data": small_corpus(tmp_path, PAIRS), "base": {"kd_simt": SMALL}, "train": TRAIN}
    space = {
        "base.kd_simt.kd.opd_weight": {"values": [0.5, 1]},
        "attribution.weight": {"values": [0.1, 1]},
    }
    search = {"sampler": "grid", "space": space, "objectives": {"attribution_entropy": "min"}}
    sweep = {
        "trainable": "attribution",
        "config": config,
        "variants": {"both": {}},
        "search": search,
    }
    with pytest.raises(InputError, match=r"Attr. entropy needs a bound on it"):
        Layout(Sweep(sweep))
    record = run_here(sweep, tmp_path, ["search.constraints={bleu: {min: 0}}"])
    built = record.built["training"], record.built["finetuning"]
    assert (record.state, built, record.warnings) == ("done", (2 + 1, 4 + 1), [])


def test_epochs_end_a_fine_tuning(tmp_path):
    train = {"updates": 1000, "epochs": 3, "batch_tokens": 10_000, "valid_sentences": 2}
    config = {"data": small_corpus(tmp_path, PAIRS), "base": {"kd_simt": SMALL}, "train": train}
    builder = Builder(tmp_path)
    built = builder.build(graph(config, trainable="attribution", variants={"a": {}}).model.stage)
    assert [(point.step, point.total) for point in builder.progress[built]] == [
        (1, 3),
        (2, 3),
        (3, 3),
    ]
    config["train"] = train | {"warmup": 4}
    found = graph(config, trainable="attribution", variants={"a": {}})
    # The row's own check also covers a fine-tuning that is already in the store.
    for task in (found.model, found.rows[0].scores[-1]):
        with pytest.raises(InputError, match="after 3 updates, inside its warm-up of 4"):
            builder.build(task.stage)
    assert "model" not in task.inputs


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base": {}}, "give exactly one of model, huggingface, kd_simt"),
        ({"base": {"model": "0123456789-abcd"}}, "has no finished model"),
        ({"base": {"huggingface": "./missing"}}, "there is no folder"),
        ({"base": {"kd_simt": {}, "prefix": "x"}}, "only for a huggingface model"),
        (
            {"base": {"kd_simt": {"data": {"source": "en", "target": "de"}}}},
            "the base translates en to de",
        ),
        ({"base": {"huggingface": "a/b"}, "data.subwords": "given"}, "the base reads plain text"),
        ({"base": {"kd_simt": {}}, "attribution.steps": 0}, r"attribution\.steps"),
    ],
)
def test_a_base_that_does_not_fit_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        graph({"data": TOY} | change, trainable="attribution")


@pytest.mark.parametrize("policy", ["mma", "itst"])
def test_fine_tuning_does_not_start_a_policys_schedule_again(policy, tmp_path):
    base = {"kd_simt": SMALL | {"policy": policy, "kd.enabled": False}}
    config = {"data": small_corpus(tmp_path, PAIRS), "base": base, "attribution.weight": 0}
    builder, firsts = Builder(tmp_path), []
    for train in ({"updates": 2, "warmup": 0}, {"updates": 4, "warmup": 2}):
        found = graph(
            config | {"train": TRAIN | train}, trainable="attribution", variants={"a": {}}
        )
        firsts.append(builder.progress[builder.build(found.model.stage)][0].metrics["train/loss"])
    assert firsts[0] == firsts[1]
