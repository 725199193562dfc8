"""`simtune check` on the translation recipes, with and without a mistake in a plug-in."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from lab import cli
from simtune.runner.cases import cases
from simtune.search.layout import Layout
from simtune.sweep.load import Sweep
from simtune_trainables.data.toy import toy_pairs
from translation.stages import SMALL, TOY, small_corpus

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGINS = {
    "kd.losses.match": {"type": "attention_match:AttentionMatch"},
    "policy": {"type": "in_chunks:InChunks"},
}
METRIC = {"sentence_metrics": {"copied": {"type": "copied_words:CopiedWords"}}}
RULED = {"kd.enabled": False, "policy": "offline", "test_policy": {"type": "margin:Margin"}}


@pytest.fixture
def check(tmp_path):
    for name in ("attention_match", "in_chunks", "copied_words", "margin"):
        shutil.copy(EXAMPLES / f"{name}.py", tmp_path)
    data = small_corpus(tmp_path, toy_pairs("valid")[:30])

    def run(config=SMALL, trainable="kd_simt", **sections):
        content = {"trainable": trainable, "config": {"data": data, **config}, **sections}
        YAML().dump(content, tmp_path / "sweep.yaml")
        return cli("check", tmp_path / "sweep.yaml", "--home", tmp_path / "home", "--json")

    return run


@pytest.mark.parametrize(
    ("name", "right", "wrong", "stage"),
    [
        ("attention_match", "(ours - theirs)", "(ours - theirs[:, :, :2])", "training"),
        ("in_chunks", "(positions + size - 1)", "(positions[:, 0] + size - 1)", "training"),
        ("margin", "topk(2)", "topk(3)", "decoding"),
        ("copied_words", "source.split()", "source.split().shape", "scoring"),
    ],
)
def test_a_wrong_shape_is_reported_with_its_line(check, tmp_path, name, right, wrong, stage):
    file = tmp_path / f"{name}.py"
    lines = file.read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if right in line]
    file.write_text(file.read_text().replace(right, wrong))
    outcome = check(variants={"own": PLUGINS, "ruled": RULED}, evaluate=METRIC)
    said = outcome.err[outcome.err.index("error: ") :]
    assert outcome.status == 1 and said.startswith(f"error: {stage} of ")
    assert f"({name}.py, line {number}: " in said
    assert not (tmp_path / "home").exists()


def test_a_wrong_result_leads_to_the_class_that_returned_it(check, tmp_path):
    file = tmp_path / "margin.py"
    file.write_text(file.read_text().replace("best - second", "(best - second)[None]"))
    line = file.read_text().splitlines().index("class Margin(Rule):") + 1
    assert f"margin:Margin (margin.py, line {line})" in check(SMALL | RULED).err


def test_two_updates_reach_a_late_loss_and_an_untrained_teacher_is_no_mistake(check, monkeypatch):
    monkeypatch.setattr("simtune_trainables.training.checking._PAIRS", 20)
    config = SMALL | PLUGINS | {"kd.delay": 0.9, "kd.sequence": 1, "kd.teacher": "frozen"}
    config["train"] = {"updates": 10**6, "warmup": 4000}
    evaluate = METRIC | {"analyses": ["components", "features", "perturbation", "subsets"]}
    [case] = check(config, evaluate=evaluate, resources={"gpu": 1}).json()["cases"]
    assert case["state"] == "ok" and case["metrics"]["train/losses/match"] > 0
    assert {"translations", "probe", "language_model", "analysis"} <= set(case["built"])


def test_the_other_recipes_are_checked(check, tmp_path):
    config = {"base": {"kd_simt": SMALL}, "train": {"updates": 500, "epochs": 100, "warmup": 9}}
    found = check(config, "attribution").json()["cases"]
    assert [case["cell"] for case in found] == ["base", "control", "attribution"]
    assert [case["built"].count("finetuning") for case in found] == [0, 1, 1]
    (tmp_path / "links").write_text("0-0\n" * 30)
    outputs = {"outputs": {"hypothesis": "target", "alignments": "links"}}
    [case] = check(outputs, "outputs", evaluate=METRIC).json()["cases"]
    assert (case["state"], case["built"].count("scoring")) == ("ok", 3)


def test_only_numbers_that_change_the_path_make_a_case():
    space = {"kd.hrd_weight": {"low": 0, "high": 1}, "model.dropout": {"low": 0.1, "high": 0.3}}
    content = {"trainable": "kd_simt", "config": {"data": TOY, **SMALL}, "seeds": [1, 2]}
    content["grid"] = {"policy": [{"type": "wait_k", "k": k} for k in (1, 3, 5)] + ["multipath"]}
    content["search"] = {"trials": 3, "space": space, "at": {"train.updates": 4}}
    sweep = Sweep(content | {"evaluate": {"latency": {"multipath": [1, 3, 5]}}})
    found = cases(sweep, Layout(sweep))
    trainings = [case.tasks[0].settings for case in found]
    assert [(t["policy"]["type"], "hrd" in t["kd"]) for t in trainings] == [
        (policy, hrd) for policy in ("wait_k", "multipath") for hrd in (True, False)
    ]
    assert {len({t.inputs["decoding"] for t in case.tasks[1:]}) for case in found} == {2}
