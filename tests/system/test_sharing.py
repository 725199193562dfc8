"""Real models with plug-ins, handed over as a bundle and as the sweep of one model."""

import json
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from lab import cli, run_here
from lab.project import edit, forget_projects

ROOT = Path(__file__).parents[2]
KEPT = ROOT / "tests" / "data" / "format-1-wide"
STUDY = """
name: study
trainable: kd_simt
config:
  data:
    source: de
    target: en
    train: {source: train.de, target: train.en}
    valid: {source: valid.de, target: valid.en}
    test: {source: test.de, target: test.en}
    subwords: {size: 200}
  model: {preset: micro, width: 16, ffn: 8, encoder_layers: 1, decoder_layers: 1}
  train: {updates: 3, valid_sentences: 2}
  policy: {type: "in_chunks:InChunks", size: 2}
  kd:
    sequence: 0
    sequence_wait: 2
    losses:
      match: {type: "attention_match:AttentionMatch", weight: 0.5}
variants:
  baseline: {kd.enabled: false}
  kd: {kd.losses.match.weight: 0}
  match: {}
  ruled: {kd.enabled: false, policy: offline, test_policy: "margin:Margin"}
evaluate:
  metrics: [bleu, al]
  latency: {"margin:Margin": [0.1]}
  headline: [match]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its folder and store, and its models by variant."""
    folder = tmp_path_factory.mktemp("author")
    for file in (*KEPT.glob("project/*.[de][en]"), *ROOT.glob("examples/*.py")):
        shutil.copy(file, folder)
    (folder / "study.yaml").write_text(STUDY)
    record = run_here(folder / "study.yaml", folder / "home")
    assert record.state == "done"
    return folder, folder / "home", {model.variant: model for model in record.finals}


def test_a_row_is_reproduced_by_another_process_in_a_fresh_store(study, tmp_path, command):
    _, home, models = study
    written = cli(
        "bundle", "study", tmp_path / "row", "--variant", "match", "--home", home, "--json"
    )
    assert sorted(written.json()["code"]) == ["attention_match.py", "in_chunks.py"]
    words = ("reproduce", ".", "--home", tmp_path / "fresh", "--no-ray", "--json")
    outcome = json.loads(command("simtune", *words, cwd=tmp_path / "row"))
    [model] = outcome["models"]
    assert outcome["reproduced"] and model["scores"] >= 4
    assert (model["found"], model["reused"]) == (models["match"].id, False)


@pytest.mark.parametrize(
    ("variant", "modules"),
    [
        ("baseline", ["in_chunks"]),
        ("kd", ["in_chunks"]),
        ("match", ["attention_match", "in_chunks"]),
        ("ruled", ["margin"]),
    ],
)
def test_the_sweep_of_one_model_is_short_and_needs_only_its_own_plugins(
    study, variant, modules, monkeypatch
):
    folder, home, models = study
    monkeypatch.chdir(folder)
    text = cli("show", models[variant].id, "--sweep", "--home", home).out
    assert len(text.splitlines()) < 50
    assert [name for name in ("attention_match", "in_chunks", "margin") if name in text] == modules
    (folder / f"{variant}.yaml").write_text(text)
    again = run_here(folder / f"{variant}.yaml", home)
    assert (again.built, again.finals[0].rows) == ({}, models[variant].rows)


def test_the_whole_sweep_asks_for_the_very_same_stages(study, tmp_path, monkeypatch):
    _, home, models = study
    assert cli("bundle", "study", tmp_path / "all", "--home", home).status == 0
    forget_projects(monkeypatch)
    again = run_here(tmp_path / "all" / "sweep.yaml", shutil.copytree(home, tmp_path / "home"))
    assert (again.built, again.question.headline) == ({}, ["match"])
    assert [model.rows for model in again.finals] == [model.rows for model in models.values()]


def test_a_plugins_model_of_the_first_release_outlives_a_comment(tmp_path, monkeypatch):
    forget_projects(monkeypatch)
    kept = shutil.copytree(KEPT, tmp_path / "kept")
    sweep, home = kept / "project" / "plugin.yaml", kept / "store"
    refused = cli("bundle", "plugin", tmp_path / "bundle", "--home", home)
    assert refused.status == 2 and "run that sweep again" in refused.err
    [model] = run_here(sweep, home).finals
    edit(sweep.with_name("in_chunks.py"), "size: int = 3", "size: int = 3  # pieces")
    again = run_here(sweep, home)
    assert (again.built, again.finals[0].id) == ({}, model.id)
    assert "class InChunks(" in cli("show", model.id, "--code", "--home", home).out
    assert cli("bundle", "plugin", tmp_path / "bundle", "--home", home).status == 0
    written = YAML().load(tmp_path / "bundle" / "sweep.yaml")
    assert written["config"]["data"]["test"] == {"source": "data/test.de", "target": "data/test.en"}
