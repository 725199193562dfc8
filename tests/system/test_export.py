"""A model of each policy leaves the store, and the real SimulEval drives it."""

import json
import shutil

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file

from lab import cli, run_here
from simtune import InputError
from simtune.stored import read_sweep, result_rows
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.streaming import StreamingTranslator
from translation.stages import small_corpus

POLICIES = ["wait_k", "multipath", "mma", "itst", "hmt"]
PAIRS = toy_pairs("valid")[:12]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    config = {
        # So few pieces that most words have several.
        "data": small_corpus(folder, PAIRS) | {"subwords": {"size": 90}},
        "model": {"preset": "micro", "width": 32, "encoder_layers": 1, "decoder_layers": 2},
        "train": {"updates": 40, "validate_every": 10, "valid_sentences": 1, "keep_last": 3},
    }
    sweep = {"trainable": "kd_simt", "config": config, "grid": {"policy": POLICIES}}
    sweep["evaluate"] = {"metrics": ["bleu", "al", "laal", "ap", "dal", "hr", "csd", "s_faith"]}
    # Stopped on the way, so that the first model's checkpoints lie in two attempts.
    while not list(folder.glob("home/stages/training/*/*/checkpoints/*20")):
        run_here(sweep, folder / "home", stop_after=2)
    rows = [row for row in result_rows(run_here(sweep, folder / "home")) if row["split"] == "test"]
    return folder, {row["params"]["policy"]: row for row in rows}


def export(study, policy, folder, *options):
    return cli("export", study[1][policy]["model"], folder, "--home", study[0] / "home", *options)


def agent_on(data, folder):
    """SimulEval's options to run `folder/model` and write to `folder/theirs`."""
    return (
        *("--agent-class", "simtune_trainables.simuleval_agent.Agent", "--model", folder / "model"),
        *("--source", data / "source", "--target", data / "target", "--output", folder / "theirs"),
    )


def instances(folder):
    return [json.loads(line) for line in (folder / "instances.log").read_text().splitlines()]


@pytest.mark.parametrize("policy", POLICIES)
def test_simuleval_gives_our_text_and_latencies(study, policy, tmp_path, simuleval):
    folder, row = study[0], study[1][policy]
    assert None not in (row["hr"], row["csd"], row["s_faith"])
    assert export(study, policy, tmp_path / "model").status == 0
    assert export(study, policy, tmp_path / "ours", "--evaluations").status == 0
    simuleval(*agent_on(folder, tmp_path), "--latency-metrics", "AL", "LAAL", "AP", "DAL")

    [ours] = (tmp_path / "ours").glob("test*")
    for expected, found in zip(instances(ours), instances(tmp_path / "theirs"), strict=True):
        assert found | {"reference": found["reference"].strip()} == expected
    header, values = map(str.split, (tmp_path / "theirs" / "scores.tsv").read_text().splitlines())
    assert header == ["BLEU", "AL", "LAAL", "AP", "DAL"]
    figures = [row[name.lower()] for name in header]
    assert list(map(float, values)) == approx(figures, abs=5.1e-4)  # it rounds to three places
    rescored = cli("score", "--instances", tmp_path / "theirs" / "instances.log", "--json").json()
    assert [rescored[name.lower()] for name in header] == approx(figures)


def test_simuleval_passes_a_latency_on_with_its_default_metrics(study, tmp_path, simuleval):
    export(study, "multipath", tmp_path / "model")
    simuleval(*agent_on(study[0], tmp_path), "--policy-latency", "1000")
    found = instances(tmp_path / "theirs")
    assert [set(each["delays"]) for each in found] == [{len(s.split())} for s, _ in PAIRS]


def test_simuleval_rescores_our_log(study, tmp_path, simuleval):
    export(study, "itst", tmp_path, "--evaluations")
    figures = simuleval("--score-only", "--output", tmp_path / "test-0.5")
    assert figures["AL"] == approx(study[1]["itst"]["al"], abs=5.1e-4)


@pytest.mark.filterwarnings("ignore:the model ended this sentence early")
def test_an_export_holds_only_the_student_and_streams_without_the_store(study, tmp_path):
    export(study, "multipath", tmp_path / "first")
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    names = {path.name for path in folder.rglob("*") if path.is_file()}
    records = {"model.json", "usage.json", "vocabulary.json", "README.md", ".simtune-files.json"}
    assert names == {*records, "weights.safetensors", "joint.pieces"}
    assert all(name.startswith("network.") for name in load_file(folder / "weights.safetensors"))

    translator = StreamingTranslator(folder, latency=1)
    sentence = translator.start()
    early = [out for word in PAIRS[0][0].split() for out in sentence.push(word)]
    assert early and early + sentence.finish() == sentence.text.split()
    with pytest.raises(ValueError, match="has ended"):
        sentence.push("noch")
    assert translator.start().finish() == []
    with pytest.raises(InputError, match="k counts pieces"):
        StreamingTranslator(folder, latency=0.5)

    settings = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(settings | {"format": 2}))
    with pytest.raises(InputError, match="upgrade simtune"):
        StreamingTranslator(folder)


def test_averaging_takes_the_last_checkpoints_across_a_resume(study, tmp_path):
    assert export(study, "wait_k", tmp_path / "mean", "--average", 3).status == 0
    key = study[1]["wait_k"]["model"][:10]
    files = study[0].glob(f"home/stages/training/{key}*/*/checkpoints/*[234]0/files/weights*")
    checkpoints = [load_file(path) for path in files]
    assert len(checkpoints) == 3
    for name, mean in load_file(tmp_path / "mean" / "weights.safetensors").items():
        torch.testing.assert_close(mean, sum(c[f"student.{name}"] for c in checkpoints) / 3)

    # The stopped attempts left older ones too, which must not be averaged across a gap.
    shutil.rmtree(next(study[0].glob(f"home/stages/training/{key}*/*/checkpoints/*30")))
    assert "kept only 1 " in export(study, "wait_k", tmp_path / "gap", "--average", 2).err

    refused = export(study, "hmt", tmp_path / "more", "--average", 4)
    assert refused.status == 2 and "train.keep_last" in refused.err
    occupied = export(study, "hmt", tmp_path)
    assert occupied.status == 2 and "not empty" in occupied.err


def test_the_table_warns_of_a_policy_that_decides_nothing(study):
    folder = study[0]
    sweep = read_sweep("sweep", folder / "home").sweep | {"name": "extremes"}
    sweep |= {"grid": {"policy": ["itst"]}, "evaluate": {"latency": {"itst": [0, 99]}}}
    assert run_here(sweep, folder / "home").trained == 0
    table = cli("results", "extremes", "--home", folder / "home").out
    assert "default/policy=itst: the policy at latency 0 never chooses to wait" in table
    assert "default/policy=itst: the policy at latency 99 always waits" in table


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "vocabulary/joint.pieces"])
def test_a_model_that_was_copied_in_part_is_named(study, tmp_path, name):
    export(study, "multipath", tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20])
    with pytest.raises(InputError, match="not a whole model"):
        StreamingTranslator(tmp_path)


def test_a_folder_that_cannot_be_made_is_named(study, tmp_path):
    (tmp_path / "file").touch()
    said = export(study, "multipath", tmp_path / "file" / "below")
    assert said.status == 2 and f"{tmp_path}/file is a file" in said.err


def test_two_sweeps_test_sets_of_one_name_are_both_exported(study, tmp_path):
    home = shutil.copytree(study[0] / "home", tmp_path / "home")
    sweep = read_sweep("sweep", home).sweep | {"name": "other", "grid": {"policy": ["wait_k"]}}
    sweep["config"]["data"]["test"] = {"source": str(study[0] / "source"), "target": []}
    run_here(sweep, home)
    model = study[1]["wait_k"]["model"]
    assert cli("export", model, tmp_path / "logs", "--evaluations", "--home", home).status == 0
    [newer], [older] = (list(tmp_path.glob(f"logs/{name}-*")) for name in ("test", "sweep%2Ftest"))
    assert [instances(f)[0]["reference"] for f in (newer, older)] == [None, PAIRS[0][1]]
