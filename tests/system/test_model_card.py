"""`export` by sweep and variant, its model card, and exporting over an earlier export."""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from lab import cli, run_here
from simtune.stored import read_sweep
from simtune_trainables.models.reference import ModelReference
from translation.stages import small_corpus

KEPT = Path(__file__).parents[1] / "data" / "format-1-wide"
STORE = "--home", KEPT / "store"
SOURCE = (KEPT / "project" / "test.de").read_text("utf-8").splitlines()[0]
EXPECTED = json.loads((KEPT / "expected.json").read_text("utf-8"))


def block(folder, language):
    return re.search(f"```{language}\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.S)[1]


def exported_id(folder):
    return json.loads((folder / "model.json").read_text())["id"]


def export(policy, folder, *options):
    cell = f"default/policy={policy}"
    return cli("export", "policies", folder, "--variant", cell, *STORE, *options)


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    config = {
        "data": small_corpus(folder, [("der hund.", "the dog.")]),
        "model": {"preset": "micro", "width": 16, "encoder_layers": 1, "decoder_layers": 1},
        "train": {"updates": 1, "valid_sentences": 1},
        "policy": "offline",
        "kd.enabled": False,
    }
    variants = {"whole": {}, "<b>|held": {"test_policy": {"type": "hold", "n": 1}}}
    sweep = {"trainable": "kd_simt", "config": config, "variants": variants, "seeds": [7, 2]}
    sweep["evaluate"] = {"metrics": ["bleu"]}
    sweep["runtime_env"] = {"env_vars": {"MY_TOKEN": "not-for-the-card"}}
    return folder, run_here(sweep, folder / "home")


def test_the_card_has_the_scores_and_the_data_and_its_lines_run(tmp_path, monkeypatch):
    assert export("wait_k", tmp_path).status == 0
    assert exported_id(tmp_path) == exported_id(KEPT / "models" / "wait_k")
    card = (tmp_path / "README.md").read_text("utf-8")
    rows = [row for row in EXPECTED["rows"]["policies"] if row["model"] == exported_id(tmp_path)]
    assert rows and all(f"| {r['split']} | 3 | {r['bleu']:.2f} |" in card for r in rows)
    assert "| train | train.de, train.en |" in card and "nrefs:1" in card and "/tmp" not in card

    then = EXPECTED["translations"]["wait_k"][0]["text"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SOURCE.encode())))
    command = re.fullmatch(r"simtune (.*) < source.txt\n", block(tmp_path, "sh"))[1]
    assert cli(*command.split()).out == f"{then}\n"
    printed = []
    lines = block(tmp_path, "python").replace("Put your own text here.", SOURCE)
    exec(lines, {"print": printed.extend})
    assert printed == then.split()


def test_a_variant_brings_its_seed_and_its_rule(ruled, tmp_path):
    folder, record = ruled
    ids, home = {m.seed: m.id for m in record.finals}, ("--home", folder / "home")
    assert cli("export", "sweep", tmp_path, "--variant", "whole", *home).status == 0
    assert exported_id(tmp_path) == ids[7] != ids[2]
    assert json.loads((tmp_path / "usage.json").read_text())["rule"] is None

    assert cli("export", "sweep", tmp_path, "--variant", "<b>|held", "--seed", 2, *home).status == 0
    assert exported_id(tmp_path) == ids[2]
    assert json.loads((tmp_path / "usage.json").read_text())["rule"]["n"] == 1
    card = (tmp_path / "README.md").read_text("utf-8")
    assert r"variant \<b\>\|held" in card and "does not use" not in card
    assert folder.name not in card and "not-for-the-card" not in card


def test_the_card_says_when_its_scores_are_not_those_of_the_folder(tmp_path):
    assert export("offline", tmp_path, "--test-policy", "hold").status == 0
    assert "its own policy, which this folder does not use" in (tmp_path / "README.md").read_text()
    model = EXPECTED["rows"]["search"][0]["model"]
    assert cli("export", model, tmp_path, "--average", 2, *STORE).status == 0
    assert "before the checkpoints were averaged" in (tmp_path / "README.md").read_text()
    assert cli("export", tmp_path, tmp_path / "copy").status == 0
    card = (tmp_path / "copy" / "README.md").read_text()
    assert "None are known" in card and tmp_path.name not in card


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["policies"], "one of these: default/policy=offline, default/policy=wait_k"),
        (["policies", "--variant", "default"], "default has several models"),
        (["policies", "--variant", "defualt"], "did you mean default?"),
        (["policies", "--variant", "default/policy=hmt", "--seed", 9], "choose from 1"),
        (["polices"], "did you mean policies?"),
        (["0123456789-abcd"], "has no finished model"),
    ],
)
def test_a_choice_that_names_no_one_model_gets_the_choices(tmp_path, arguments, remedy):
    said = cli("export", arguments[0], tmp_path / "out", *arguments[1:], *STORE)
    assert said.status == 2 and remedy in said.err and not list(tmp_path.iterdir())


def test_an_unfinished_variant_is_refused(ruled, tmp_path):
    sweep = read_sweep("sweep", ruled[0] / "home").sweep
    run_here(sweep, tmp_path / "home", stop_after=0)
    said = cli(
        "export", "sweep", tmp_path / "out", "--variant", "whole", "--home", tmp_path / "home"
    )
    assert said.status == 2 and "has not finished" in said.err


def test_an_earlier_export_is_replaced_but_no_work_of_the_users(ruled, tmp_path):
    folder = shutil.copytree(KEPT / "models" / "wait_k", tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    said = cli("export", ruled[1].finals[0].id, folder, "--home", ruled[0] / "home")
    assert said.status == 2 and "may be its only copy" in said.err
    for policy in ("hmt", "mma"):
        assert export(policy, folder).status == 0
        for name in ("model.json", "weights.safetensors"):
            assert (folder / name).read_bytes() == (KEPT / "models" / policy / name).read_bytes()
    assert (folder / "notes.txt").read_text() == "mine"
    (folder / "README.md").write_text("my own card")
    assert "may hold work of yours" in export("hmt", folder).err
    assert exported_id(folder) == exported_id(KEPT / "models" / "mma")


def test_only_simtunes_own_card_stays_out_of_keys(tmp_path):
    def inputs():
        return ModelReference(model=str(tmp_path)).stage("de", "en").inputs

    export("wait_k", tmp_path)
    assert "README.md" not in inputs()
    (tmp_path / "README.md").write_text("my own card")
    assert "README.md" in inputs()
