"""A store of an earlier release with every kind of stage opens whole, and nothing is retrained."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest

from lab import cli, run_here
from simtune import stored
from simtune.store.files import checksum, digest

KEPT = Path(__file__).parents[1] / "data" / "format-1-wide"
EXPECTED = json.loads((KEPT / "expected.json").read_text("utf-8"))


@pytest.fixture
def kept(tmp_path):
    return shutil.copytree(KEPT, tmp_path / "kept")


def trainings(home):
    return sorted(path.relative_to(home / "stages") for path in home.glob("stages/*ning/*/*"))


def test_its_results_are_read_and_nothing_is_written(kept):
    home = kept / "store"
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    for name in EXPECTED["rows"]:
        for part, options in (("rows", ()), ("trials", ("--trials",))):
            rows = cli("results", name, "--home", home, "--json", *options).json()
            for row, then in zip(rows, EXPECTED[part][name], strict=True):
                assert then.items() <= row.items()
        record = stored.read_sweep(name, home)
        assert all(stored.scorings(row, home) for final in record.finals for row in final.rows)
        assert stored.stage_costs(record, home)
    assert cli("gc", "--unused", "--home", home, "--json").json()["bytes"] == 0
    assert before == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", EXPECTED["rows"])
def test_its_sweeps_run_again_without_training(kept, name):
    home = kept / "store"
    before = trainings(home)
    assert sorted({str(path.parent) for path in before}) == EXPECTED["trainings"]
    record = run_here(kept / "project" / f"{name}.yaml", home)
    assert (record.state, record.trained, trainings(home)) == ("done", 0, before)
    models = {row["model"] for row in EXPECTED["rows"][name]}
    assert {final.id for final in record.finals} == models
    trials = [(trial["model"], trial["state"]) for trial in EXPECTED["trials"][name]]
    assert [(trial.id, trial.state) for trial in record.trials] == trials


def test_its_checkpoints_are_averaged(kept):
    model, folder = EXPECTED["rows"]["search"][0]["model"], kept / "mean"
    assert cli("export", model, folder, "--average", 2, "--home", kept / "store").status == 0
    assert json.loads((folder / "model.json").read_text())["averaged_checkpoints"] == 2


@pytest.mark.parametrize("name", EXPECTED["translations"])
def test_its_exported_models_translate_as_they_did(name, monkeypatch):
    text = (KEPT / "project" / "test.de").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    lines = cli("translate", KEPT / "models" / name, "--json").out.splitlines()
    for now, then in zip(map(json.loads, lines), EXPECTED["translations"][name], strict=True):
        assert then.items() <= now.items()


def test_a_store_says_that_earlier_releases_cannot_read_it_once_it_is_written_to(kept):
    home = kept / "store"
    before = json.loads((home / "format.json").read_text())
    run_here(kept / "project" / "recipe.yaml", home)
    assert json.loads((home / "format.json").read_text()) == before | {"format": 2, "first": 1}


def trainings_left(kept, name, *options):
    path = kept / "project" / f"{name}.yaml"
    return cli("plan", path, "--home", kept / "store", "--json", *options).json()["trainings"]


def test_a_training_in_auto_precision_is_reused_only_on_its_kind_of_device(kept):
    on_gpu = ("--set", "resources.gpu=1")
    assert (trainings_left(kept, "plugin"), trainings_left(kept, "plugin", *on_gpu)) == (0, 1)
    for file in kept.glob("store/stages/training/*/*/attempt.json"):
        file.write_text(file.read_text().replace('"gpus":"0"', '"gpus":"1"'))
    assert (trainings_left(kept, "plugin"), trainings_left(kept, "plugin", *on_gpu)) == (1, 0)


def test_a_gpus_training_with_the_attribution_loss_in_bf16_is_not_reused(kept):
    for file in kept.glob("store/stages/*ning/*/*/attempt.json"):
        file.write_text(file.read_text().replace('"gpus":"0"', '"gpus":"1"'))
    assert trainings_left(kept, "finetuning", "--set", "resources.gpu=1") == 1  # and not its base


@pytest.mark.parametrize(
    ("addition", "left"),
    [
        ("def clip(value, most):\n    return min(value, most)", 0),
        ("def train_otherwise(settings, workspace):\n    yield Progress()", 2 + 1),
    ],
)
def test_a_recipes_training_is_reused_if_no_other_function_could_have_built_it(
    kept, addition, left
):
    """The store is made to look as if the release had run the longer file."""
    recipe = kept / "project" / "halving.py"
    recipe.write_text(f"{recipe.read_text()}\n\n{addition}\n")
    for file in list(kept.glob("store/stages/training/*/*/attempt.json")):
        about = json.loads(file.read_text())
        if about["sweep"] == "recipe":
            parts = {name: about[name] for name in ("kind", "version", "settings", "inputs")}
            key = digest(parts | {"recipe": checksum(recipe)})
            file.parents[1].rename(file.parents[2] / key)
    assert trainings_left(kept, "recipe") == left
