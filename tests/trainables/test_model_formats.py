"""Models, probes and checkpoints of earlier formats, and what makes a new format necessary."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from simtune import InputError
from simtune_trainables import formats
from simtune_trainables.models.folder import Description
from simtune_trainables.models.model import open_model
from simtune_trainables.models.reference import ModelReference
from simtune_trainables.training.checkpoint import Checkpoint, student_weights
from simtune_trainables.training.export import export_model
from translation import models

KEPT = Path(__file__).parents[1] / "data" / "format-1-wide"
CHECKPOINT = min(KEPT.glob("store/stages/training/*/*/checkpoints/*/files"))
CPU = torch.device("cpu")
LAYOUTS = {
    "offline": "ba4a7ac6",
    "mma": "d098b69f",
    "itst": "44150558",
    "hmt": "71c35679",
}


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(KEPT / "models" / "itst", tmp_path / "model")


def edit(file, change):
    record = json.loads(file.read_text())
    change(record)
    file.write_text(json.dumps(record))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_names_and_the_order_of_the_weights_are_those_of_the_current_format():
    """If one of these changes, old files no longer fit: add an `Upgrade` to formats.py."""
    found = {}
    for policy in LAYOUTS:
        objective = models.objective(models.translator({"type": policy}), models.KD)
        names = {parameter: name for name, parameter in objective.named_parameters()}
        layout = [sorted(objective.state_dict()), [names[p] for p in objective.optimised()]]
        found[policy] = hashlib.sha256(repr(layout).encode()).hexdigest()[:8]
    assert (formats.current_format(), found) == (1, LAYOUTS)


@pytest.mark.parametrize(("section", "key"), [("policy", "floor"), ("model", "tie_embeddings")])
def test_no_default_stands_in_for_a_setting_that_a_model_lacks(model, section, key):
    edit(model / "model.json", lambda record: record[section].pop(key))
    with pytest.raises(InputError, match=f"not a whole model .*does not give {key}"):
        open_model(model, CPU)


def test_an_upgrade_gives_an_old_model_todays_settings_and_names(model, monkeypatch, tmp_path):
    # Stand-ins for the past: a setting that did not exist yet, and an attribute's former name.
    expected = open_model(model, CPU).translator.state_dict()
    edit(model / "model.json", lambda record: record["policy"].pop("floor"))
    former = {name.replace("encoder", "reader"): w.clone() for name, w in expected.items()}
    formats.write_tensors(model / "weights.safetensors", former)
    before, upgraded = contents(model), []

    def record(name, found):
        upgraded.append(name)
        return (
            found | {"policy": found["policy"] | {"floor": False}} if "policy" in found else found
        )

    def tensors(name, found):
        upgraded.append(name)
        return {key.replace("reader", "encoder"): value for key, value in found.items()}

    monkeypatch.setattr(formats, "UPGRADES", [formats.Upgrade(record, tensors)])
    opened = open_model(model, CPU)
    assert opened.translator.policy.settings.floor is False
    torch.testing.assert_close(opened.translator.state_dict(), expected, rtol=0, atol=0)
    assert contents(model) == before

    (saved := tmp_path / "saved").mkdir()
    opened.save(saved)
    Checkpoint.open(CHECKPOINT, early_stopping=False).save(checkpoint := tmp_path)
    assert {"position.json", "optimiser.safetensors"} < set(upgraded)
    assert safe_open(saved / "weights.safetensors", "pt").metadata() == {"simtune_format": "2"}
    upgraded.clear()
    open_model(saved, CPU), Checkpoint.open(checkpoint, early_stopping=False)
    assert upgraded == ["vocabulary.json"]  # copied as it was

    monkeypatch.setattr(formats, "UPGRADES", [])
    for read in (lambda: open_model(saved, CPU), lambda: Checkpoint.open(checkpoint, False)):
        with pytest.raises(InputError, match=r"format 2.*upgrade simtune"):
            read()


def test_a_checkpoint_of_the_release_is_written_back_byte_for_byte(tmp_path):
    Checkpoint.open(CHECKPOINT, early_stopping=False).save(tmp_path)
    assert contents(tmp_path) == contents(CHECKPOINT)
    edit(tmp_path / "position.json", lambda record: record.pop("batch"))
    with pytest.raises(InputError, match="does not give batch"):
        Checkpoint.open(tmp_path, early_stopping=False)


@pytest.mark.parametrize("name", ["hmt", "t5"])
def test_exporting_a_stored_model_again_changes_no_input_of_its_import(name, tmp_path):
    then = KEPT / "models" / name
    export_model(json.loads((then / "model.json").read_text())["id"], tmp_path, 0, KEPT / "store")
    assert (tmp_path / "usage.json").is_file()
    inputs = (ModelReference(model=str(f)).stage("de", "en").inputs for f in (tmp_path, then))
    now, before = ({name: file.read_bytes() for name, file in each.items()} for each in inputs)
    assert now == before


@pytest.mark.parametrize("content", [None, "", "[]", '{"format": "one"}', '{"format": 0}'])
def test_an_unreadable_vocabulary_record_is_not_a_model_without_a_marker(model, content):
    file = model / "vocabulary" / "vocabulary.json"
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(InputError, match="not a whole model"):
        _ = Description.open(model).marker


def test_a_weight_that_a_stored_pretrained_model_lacks_is_not_drawn_at_random(tmp_path):
    file = shutil.copytree(KEPT / "models" / "t5", tmp_path / "t5") / "model.safetensors"
    weights = {name: w.clone() for name, w in formats.read_tensors(file).items()}
    del weights["encoder.final_layer_norm.weight"]
    formats.write_tensors(file, weights)
    with pytest.raises(InputError, match="lacks the weights"):
        open_model(file.parent, CPU)


def test_a_pretrained_models_checkpoint_of_the_release_fits_todays_names(tmp_path):
    translator = open_model(KEPT / "models" / "t5", CPU).translator
    own = translator.network.model.state_dict()
    then = {f"student.model.{name}": weights + 1 for name, weights in own.items()}
    expected = {f"network.model.{name}": weights + 1 for name, weights in own.items()}
    formats.write_tensors(tmp_path / "weights.safetensors", then)
    translator.load_state_dict(student_weights(tmp_path))
    torch.testing.assert_close(translator.state_dict(), expected)
