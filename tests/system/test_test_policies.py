"""Test-time rules in sweeps and commands. None of them trains anything."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from lab import cli, run_here
from simtune import InputError
from simtune.search.layout import Layout
from simtune.stored import result_rows, stage_output
from simtune.sweep.load import Sweep
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.models import kinds
from simtune_trainables.models.model import Model
from simtune_trainables.models.translator import Translator
from simtune_trainables.streaming import StreamingTranslator
from translation import models
from translation.decoder_only import DecoderOnly
from translation.stages import SMALL, TOY, graph, small_corpus

PAIRS = [pair for pair in toy_pairs("valid") if len(pair[0]) < 45][:8]
HOLD = "{type: hold, n: 1}"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One offline model, which the sweep has scored without any rule."""
    folder = tmp_path_factory.mktemp("rules")
    shutil.copy(Path(__file__).parents[2] / "examples" / "margin.py", folder)
    config = {"data": small_corpus(folder, PAIRS), "model": SMALL["model"] | {"width": 32}}
    config |= {"train": {"updates": 80, "lr": 0.01, "validate_every": 80, "valid_sentences": 1}}
    config |= {"policy": "offline", "kd": {"enabled": False}}

    def run(name, **sections):
        sweep = {"name": name, "trainable": "kd_simt", "config": config, **sections}
        (folder / f"{name}.yaml").write_text(json.dumps(sweep))
        return run_here(folder / f"{name}.yaml", folder / "home")

    [run.final] = run("plain").finals
    run.folder, run.home, run.data = folder, folder / "home", config["data"]
    return run


def rows_on_test(record):
    return [row for row in result_rows(record) if row["split"] == "test"]


def test_variants_and_grids_cover_it_and_train_nothing(lab):
    names = ["wait_k", "local_agreement", "hold", "alignatt", "confidence", "margin:Margin"]
    latency = {"wait_k": [1, 4], "hold": [1, 3], "margin:Margin": [0, 1]}
    evaluate = {"latency": latency, "metrics": ["bleu", "al", "hr", "csd", "s_faith"]}
    variants = {"whole": {"test_policy": None}, "ruled": {}}
    record = lab("grid", grid={"test_policy": names}, variants=variants, evaluate=evaluate)
    assert (record.state, record.trained) == ("done", 0)
    assert {final.id for final in record.finals} == {lab.final.id}
    whole, *rows = rows_on_test(record)
    assert [row["latency"] for row in rows] == [1, 4, 2, 1, 3, 2, 0.5, 0, 1]
    assert whole["s_faith"] < 0 and all(row["s_faith"] is None and row["csd"] for row in rows)
    assert rows[0]["al"] < rows[1]["al"] < whole["al"] and rows[-2]["al"] < whole["al"]
    # No piece is ahead by more than 1, so that rule reads everything first.
    assert [rows[-1][name] for name in ("bleu", "al", "csd")] == approx(
        [whole[name] for name in ("bleu", "al", "csd")]
    )

    logs = lab.folder / "logs"
    assert cli("export", lab.final.id, logs, "--evaluations", "--home", lab.home).status == 0
    files = logs.glob("*seed 1%2Ftest*/*.log")
    scored = (cli("score", "--instances", file, "--json").json() for file in files)
    assert sorted(s["al"] for s in scored) == approx(sorted(row["al"] for row in (whole, *rows)))


def test_editing_a_rule_decodes_again_and_trains_nothing(lab):
    sections = {"variants": {"own": {"test_policy": {"type": "margin:Margin", "latency": 0.1}}}}
    [before] = rows_on_test(lab("own", **sections))
    file = lab.folder / "margin.py"
    file.write_text((text := file.read_text()).replace("second >", "second <"))
    record = lab("own", **sections)
    file.write_text(text)
    assert (record.trained, record.built["decoding"]) == (0, 1)
    assert rows_on_test(record)[0]["al"] > before["al"]


def test_a_search_over_it_trains_nothing_and_finds_the_least_lag(lab):
    search = {"sampler": "grid", "trials": 3, "objectives": {"al": "min"}}
    search["constraints"] = {"bleu": {"within": 100}}
    search["space"] = {"test_policy.n": {"values": [4, 0, 2]}}
    record = lab("search", variants={"whole": {}, "held": {"test_policy": "hold"}}, search=search)
    assert (record.state, record.trained) == ("done", 0)
    lags = {trial.params["test_policy.n"]: trial.valid["al"] for trial in record.trials}
    assert lags[0] < lags[2] < lags[4] and record.finals[1].params["test_policy.n"] == 0


def test_commands_streaming_and_simuleval_give_the_sweeps_figures(lab, tmp_path, monkeypatch):
    [row] = rows_on_test(lab("hold", variants={"a": {"test_policy": {"type": "hold", "n": 1}}}))
    model, home = lab.final.id, ("--home", lab.home)
    assert cli("export", model, tmp_path / "ruled", "--test-policy", HOLD, *home).status == 0
    assert cli("export", model, tmp_path / "plain", *home).status == 0

    def translated(*arguments):
        text = (lab.folder / "source").read_bytes()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
        return list(map(json.loads, cli("translate", *arguments, "--json").out.splitlines()))

    found = translated(tmp_path / "ruled")
    assert found == translated(model, "--test-policy", HOLD, *home) != translated(model, *home)
    live = StreamingTranslator(tmp_path / "plain", test_policy={"type": "hold", "n": 1})
    for (source, _), expected in zip(PAIRS, found, strict=True):
        sentence, words = live.start(), source.split()
        delays = [n for n, w in enumerate(words, 1) for _ in sentence.push(w, n == len(words))]
        assert (sentence.text, delays) == (expected["text"], expected["delays"])
    options = {"agent-class": "simtune_trainables.simuleval_agent.Agent", "test-policy": HOLD}
    options |= {"model": tmp_path / "plain", "output": tmp_path / "live", "latency-metrics": "AL"}
    options |= {name: lab.folder / name for name in ("source", "target")}
    command = [
        Path(sys.executable).with_name("simuleval"),
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    subprocess.run(command, check=True, capture_output=True)
    scores = (tmp_path / "live" / "scores.tsv").read_text().split()
    assert list(map(float, scores[2:])) == approx([row["bleu"], row["al"]], abs=5.1e-4)

    hold = {"test_policy": {"type": "hold", "n": 1}}
    for base, variant in ((model, hold), (tmp_path / "plain", hold), (tmp_path / "ruled", {})):
        config = {"data": lab.data, "base": {"model": str(base)}, "train.updates": 0}
        sweep = {"trainable": "attribution", "config": config, "variants": {"a": variant}}
        record = run_here(sweep | {"evaluate": {"latency": {"hold": [2]}}}, lab.home)
        assert record.trained == 0 and rows_on_test(record)[0]["al"] == row["al"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("hodl", "type: unknown type.*hold"),
        ("{type: hold, m: 1}", "m: unknown key"),
        ("{type: hold, n: -1}", "n: Input should be greater"),
        ("{type: hold", "write a name, or"),
        ("{type: alignatt, layer: 3}", "no layer 3; use 1 to 2"),
    ],
)
def test_a_command_names_what_is_wrong_with_a_rule(lab, given, message):
    with pytest.raises(InputError, match=message):
        StreamingTranslator(lab.final.id, home=lab.home, test_policy=given)


@pytest.mark.parametrize(
    ("config", "latency", "message"),
    [
        ({"policy": "itst", "test_policy": "hold"}, {}, "test_policy.*trained with itst"),
        ({"test_policy": {"type": "alignatt", "layer": 4}}, {}, "no layer 4; use 1 to 3"),
        ({"test_policy": {"n": 2}}, {}, r"test_policy\.type.*missing"),
        ({"test_policy": "json:JSONDecoder"}, {}, "is not a Rule"),
        ({"test_policy": {"type": "hold", "latency": 1}}, {"hold": [2]}, "both set the latency"),
        ({}, {"hold": [1.5]}, r"latency\.hold.*cannot be 1\.5"),
        ({}, {"confidence": [2]}, "less than or equal to 1, so it cannot be 2"),
    ],
)
def test_plan_refuses_a_rule_that_cannot_run(config, latency, message):
    with pytest.raises(InputError, match=message):
        graph({"data": TOY, **config}, evaluate={"latency": latency})


OWN = """
from simtune_trainables.policies.base import Policy
from simtune_trainables.policies.settings import PolicySettings
from simtune_trainables.rules.base import Rule

class Plain(Rule):
    words: int = 1

    def words_at_a_time(self):
        return self.words

class Unfixed(Policy):
    Settings = PolicySettings
"""


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"test_policy": {"type": "unfit:Plain", "latency": 2}}, "has no test-time setting"),
        ({"test_policy": {"type": "unfit:Plain", "words": 0}}, "must return 1 or more"),
        ({"policy": "unfit:Unfixed", "test_policy": "hold"}, "is no FixedPolicy"),
    ],
)
def test_a_plug_in_that_cannot_run_is_refused_before_any_training(lab, variant, message):
    (lab.folder / "unfit.py").write_text(OWN)
    with pytest.raises(InputError, match=message):
        lab("unfit", variants={"a": variant})


def test_a_stored_models_depth_is_checked_in_the_plan(lab):
    config = {"data": lab.data, "base": {"model": str(stage_output(lab.final.id, lab.home))}}
    with pytest.raises(InputError, match="no layer 3"):
        graph(config | {"test_policy": {"type": "alignatt", "layer": 3}}, trainable="attribution")


def test_a_search_over_rules_is_checked_for_each_of_them():
    def layout(**search):
        search |= {"trials": 2, "objectives": {"bleu": "max"}}
        search["space"] = {"test_policy.type": {"values": ["wait_k", "hold", "confidence"]}}
        sweep = {"trainable": "kd_simt", "config": {"data": TOY, "policy": "offline"}}
        evaluate = {"latency": {"wait_k": [2, 3], "hold": [1, 2]}}
        return Layout(Sweep(sweep | {"search": search, "evaluate": evaluate}))

    with pytest.raises(InputError, match="can win by waiting"):
        layout(latency=2)
    assert layout(latency=2, constraints={"al": {"max": 5}}).warnings == []
    with pytest.raises(InputError, match="no validation row at this latency"):
        layout(latency=3)


def test_a_new_kind_of_network_needs_its_file_and_one_line(lab, tmp_path, monkeypatch):
    monkeypatch.setitem(
        kinds.KINDS, "decoder_only", kinds.Kind("translation.decoder_only:DecoderOnly")
    )
    like = models.translator({"type": "wait_k"}, tokenizer=models.toy_tokenizer())
    network = DecoderOnly(like.network.shape, like.network.tokenizer)
    Model.of(Translator(network, like.policy.settings)).save(tmp_path)
    config = {"data": lab.data, "base": {"model": str(tmp_path)}}
    config |= {"train": {"updates": 30, "lr": 0.01, "validate_every": 30, "valid_sentences": 1}}
    variants = {"base": {"train.updates": 0}, "tuned": {}, "ruled": {"test_policy": "alignatt"}}
    evaluate = {"metrics": ["bleu", "al", "csd", "s_faith", "attribution_entropy"]}
    sweep = {
        "trainable": "attribution",
        "config": config,
        "variants": variants,
        "evaluate": evaluate,
    }
    record = run_here(sweep, lab.home)
    base, tuned, ruled = rows_on_test(record)
    assert record.trained == 1 and tuned["s_faith"] > base["s_faith"]
    assert tuned["attribution_entropy"] > 0 and ruled["al"] != tuned["al"]
