"""The quick start as a user runs it, on real Ray, Optuna and MLflow."""

import json

import pytest
from mlflow import MlflowClient
from pytest import approx

import simtune
from lab import cli, run_here
from simtune_trainables.data.toy import toy_pairs

FOUR = ["bleu", "al", "hr", "csd"]


@pytest.fixture(scope="module")
def home(tmp_path_factory, command):
    home = tmp_path_factory.mktemp("home")
    table = command(
        "simtune", "run", "quickstart", "--home", home, cwd=tmp_path_factory.mktemp("cwd")
    )
    title, verdict, *_ = table.strip().split("\n\n")
    assert title == "quickstart: verdicts" and "BLEU" in verdict and "synthetic" in verdict
    assert "new to the aligner" not in table
    return home


@pytest.fixture(scope="module")
def rows(home):
    return simtune.results("quickstart", home=home).query("split == 'test'")


def test_it_learns_and_a_small_k_forces_guessing(rows):
    assert list(rows.variant) == ["baseline"] * 3 + ["kd"] * 3
    assert rows[FOUR].notna().all(axis=None) and rows.bleu.max() > 60
    for _, curve in rows.groupby("variant"):
        assert curve.bleu.is_monotonic_increasing and curve.al.is_monotonic_increasing
        assert curve.hr.iloc[0] > curve.hr.iloc[-1] + 5


def test_running_it_again_builds_nothing(home):
    assert run_here("quickstart", home).built == {}


def test_another_k_metric_seed_or_sweep_costs_only_what_is_new(home):
    def plan(*overrides):
        options = [word for override in overrides for word in ("--set", override)]
        return cli("plan", "quickstart", "--home", home, "--json", *options).json()["stages"]

    assert plan("evaluate.metrics=[chrf, laal, phs, s_faith]") == {}
    assert plan("evaluate.bleu.lowercase=true").keys() == {"scoring"}
    assert plan("evaluate.latency.multipath=[1, 3, 5, 7]").keys() == {"decoding", "scoring"}
    assert plan("seeds=[1, 2]")["training"] == 2
    assert plan("name=second", "variants={plain: {kd.enabled: false}}") == {}


def test_translate_gives_the_table_its_figures(home, rows, command, tmp_path):
    row, pairs = rows.iloc[4], toy_pairs("test")
    source = "".join(f"{source}\n" for source, _ in pairs)
    options = row.model, "--latency", row.latency, "--home", home
    written = command("simtune", "translate", *options, "--json", text=source)
    outputs = [json.loads(line) for line in written.splitlines()]
    files = {
        "source": source,
        "reference": "".join(f"{target}\n" for _, target in pairs),
        "hypothesis": "".join(f"{output['text']}\n" for output in outputs),
        "delays": "".join(f"{' '.join(map(str, output['delays']))}\n" for output in outputs),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    peer = command("sacrebleu", "reference", "-i", "hypothesis", "-b", "-w", "6", cwd=tmp_path)
    assert float(peer) == approx(row.bleu, abs=1e-6)
    scores = cli("score", *(f"--{name}={tmp_path / name}" for name in files), "--json").json()
    assert (scores["bleu"], scores["al"]) == approx((row.bleu, row.al))

    lines = command("simtune", "translate", *options, text=f"\n{pairs[0][0]}\r\n\n").split("\n")
    assert lines == ["", outputs[0]["text"], "", ""]


def test_mlflow_has_the_table_and_the_curves(home, rows):
    client = MlflowClient(f"sqlite:///{home / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("quickstart").experiment_id
    found = {
        (run.data.params["variant"], int(run.data.params["latency"])): run
        for run in client.search_runs([experiment], "tags.kind = 'result'")
    }
    assert len(found) == len(rows)
    for row in rows.itertuples():
        metrics = found[row.variant, row.latency].data.metrics
        assert [metrics[name] for name in FOUR] == [getattr(row, name) for name in FOUR]
    assert "tok:13a" in found["kd", 1].data.tags["bleu_signature"]
    model = client.get_run(found["kd", 1].data.tags["mlflow.parentRunId"])
    for term in ("ce", "teacher_ce", "hrd_encoder", "hrd_decoder", "opd"):
        assert len(client.get_metric_history(model.info.run_id, f"train/{term}")) == 50
