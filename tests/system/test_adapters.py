"""A pretrained student with an adapter, from the sweep to the shipped model."""

import contextlib
import io
import json
import shutil
import sys

import pytest
import torch
import transformers as hf
from pytest import approx
from safetensors.torch import load_file

from lab import cli, run_here
from simtune import InputError, stored
from simtune.comparing.curves import curves_of
from simtune.comparing.sentences import Sentences
from simtune_dashboards.report.explorer import explorer_data
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.streaming import StreamingTranslator
from translation.pretrained import write_model
from translation.stages import graph, small_corpus

PAIRS = [pair for pair in toy_pairs("valid") if len(pair[0]) < 32][:6]
TRAIN = {"updates": 60, "batch_tokens": 300, "validate_every": 30, "valid_sentences": 1}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("adapters")
    config = {
        "data": small_corpus(root, PAIRS),
        "base": write_model("marian", root),
        "adapter": {"rank": 8},
        "train": TRAIN | {"lr": 0.02, "keep_last": 2},
        "kd": {"teacher": "frozen", "opd_weight": 0.1},
    }
    sweep = {
        "name": "adapted",
        "trainable": "kd_simt",
        "config": config,
        "variants": {
            "kd": {},
            "agreement": {
                "kd.enabled": False,
                "policy": "offline",
                "test_policy": "local_agreement",
            },
        },
        "evaluate": {
            "metrics": ["bleu", "al", "yaal", "atd", "hr", "csd", "s_faith", "attribution_entropy"],
            "analyses": ["perturbation", "reconstruction"],
            "probe": {"preset": "micro", "updates": 2},
            "perturbation": {"sentences": 1},
            "latency": {"multipath": [2]},
        },
    }
    record = run_here(sweep, root / "home")
    assert record.state == "done", record.cells
    return root, sweep, record


def translated(monkeypatch, *arguments):
    text = "".join(f"{source}\n" for source, _ in PAIRS).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    outcome = cli("translate", *arguments, "--latency", 2, "--json")
    assert outcome.status == 0, outcome.err
    return [(line["text"], line["delays"]) for line in map(json.loads, outcome.out.splitlines())]


def test_every_metric_has_a_value_and_the_report_has_the_sentences(study, tmp_path):
    root, _, record = study
    assert record.trained == 2 + 2  # the rule's model is the teacher, and each has a probe
    row = record.finals[0].rows[-1].metrics
    assert None not in [
        row[n] for n in ("bleu", "yaal", "atd", "csd", "attribution_entropy", "bleu_ae")
    ]
    shown = explorer_data(curves_of([record]), Sentences(root / "home"))
    assert (
        shown
        and cli(
            "report",
            "adapted",
            "--home",
            root / "home",
            "--output",
            tmp_path / "a.html",
            "--no-mlflow",
        ).status
        == 0
    )


def test_the_id_the_export_the_stream_and_simuleval_give_the_tables_output(
    study, tmp_path, monkeypatch, simuleval
):
    root, sweep, record = study
    model, home, folder = record.finals[0].id, root / "home", tmp_path / "model"
    by_id = translated(monkeypatch, model, "--home", home)
    assert cli("export", model, folder, "--home", home).status == 0
    assert translated(monkeypatch, folder) == by_id and len({text for text, _ in by_id}) > 1
    with pytest.raises(InputError, match="would lose its causal encoder"):
        graph(sweep["config"] | {"kd": {"teacher": {"huggingface": str(folder)}}})
    translator = StreamingTranslator(model, 2, home=home)
    for (source, _), (text, delays) in zip(PAIRS, by_id, strict=True):
        sentence, words = translator.start(), source.split()
        found = [
            (w, n) for n, word in enumerate(words, 1) for w in sentence.push(word, n == len(words))
        ]
        assert found == list(zip(text.split(), delays, strict=True))
    files = [f"--{side}={path}" for side, path in sweep["config"]["data"]["test"].items()]
    agent = "--agent-class=simtune_trainables.simuleval_agent.Agent", f"--model={folder}"
    options = "--policy-latency=2", "--latency-metrics=AL", f"--output={tmp_path / 'log'}"
    simuleval(*agent, *files, *options, "--no-progress-bar")
    names, values = map(str.split, (tmp_path / "log" / "scores.tsv").read_text().splitlines())
    row = record.finals[0].rows[-1].metrics
    assert list(map(float, values)) == approx([row[name.lower()] for name in names], abs=1e-3)


def test_transformers_loads_the_merged_model_and_peft_the_adapter(study, tmp_path):
    root, sweep, record = study
    model, options = record.finals[0].id, ("--home", root / "home")
    for name, more in (("merged", ()), ("adapter", ("--adapter",)), ("mean", ("--average", 2))):
        assert cli("export", model, tmp_path / name, *more, *options).status == 0

    def base():
        return hf.AutoModelForSeq2SeqLM.from_pretrained(sweep["config"]["base"]["huggingface"])

    merged = hf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "merged")
    card, names = (tmp_path / "adapter" / "README.md").read_text("utf-8"), {}
    lines = card.split("```")[1].removeprefix("python")
    with contextlib.chdir(tmp_path / "adapter"):
        exec(lines.replace("BASE", sweep["config"]["base"]["huggingface"]), names)
    adapted = names["model"]
    ids = {"input_ids": torch.tensor([[5, 6, 7, 0]]), "decoder_input_ids": torch.tensor([[8, 9]])}
    logits = [each(**ids).logits.detach() for each in (merged, adapted, base())]
    assert logits[0] == approx(logits[1], abs=1e-4) and logits[0] != approx(logits[2], abs=0.01)

    layer = "model.encoder.layers.0.fc1"
    earlier = load_file(stored.stage_checkpoints(model, root / "home")[1] / "weights.safetensors")
    a, b = (earlier[f"student.network.model.{layer}.lora_{n}.default.weight"] for n in "AB")
    then, now = base().get_submodule(layer).weight + 2 * b @ a, merged.get_submodule(layer).weight
    mean = load_file(tmp_path / "mean" / "model.safetensors")[f"{layer}.weight"]
    assert mean == approx(((then + now) / 2).detach(), abs=1e-5)
    refused = cli("translate", stored.stage_output(model, root / "home"))
    assert refused.status == 2 and "holds only the changes" in refused.err


def test_an_adapted_model_is_a_base_itself_and_gc_keeps_all_that_it_rests_on(
    study, tmp_path, monkeypatch
):
    root, sweep, record = study
    home, first = shutil.copytree(root / "home", tmp_path / "home"), record.finals[0].id
    config = {
        "data": sweep["config"]["data"],
        "base": {"model": first},
        "adapter": "lora",
        "train": TRAIN | {"updates": 2, "lr": 1e-12},
    }
    own = {"name": "again", "trainable": "attribution", "config": config, "variants": {"a": {}}}
    second = run_here(own | {"evaluate": {"metrics": ["bleu"]}}, home).finals[0]
    assert second.state == "done", second.error
    expected = translated(monkeypatch, first, "--home", home)
    shutil.rmtree(home / "sweeps" / "adapted")
    freed = cli("gc", "--unused", "--losers", "--checkpoints", "--yes", "--home", home, "--json")
    assert freed.json()["bytes"] > 0
    for model in (first, second.id):
        assert translated(monkeypatch, model, "--home", home) == expected
    refused = cli("export", second.id, tmp_path / "out", "--adapter", "--home", home)
    assert refused.status == 2 and "has changes of its own" in refused.err
