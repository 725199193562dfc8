"""`translate`, `attribute`, `export` and streaming, on long outputs, long lines and odd names."""

import io
import json
import os
import shutil
import stat
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from lab import cli, run_here
from simtune import InputError
from simtune.stored import result_rows
from simtune_trainables.analysis import integrated
from simtune_trainables.decoding.text import check_direction
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.models.model import open_model
from simtune_trainables.streaming import StreamingTranslator
from simtune_trainables.training.validation import Validation

KEPT = Path(__file__).parents[1] / "data" / "format-1-wide"
MODEL = KEPT / "models" / "wait_k"
SOURCES, REFERENCES = (
    (KEPT / "project" / f"test.{side}").read_text("utf-8").splitlines() for side in ("de", "en")
)
LONG_TARGET = " ".join(a + b for a in "bdfgk" for b in "aeiou")
ENGLISH_FIRST = ("source", "en"), ("target", "de")
TEST_SETS = "a/b", "a_b", "a%2Fb"


@pytest.fixture
def piped(monkeypatch):
    def run(text, *arguments):
        data = text if isinstance(text, bytes) else "\n".join(text).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return cli(*arguments)

    return run


def wordy_sweep(folder, **train):
    """Every source is one word, and every target the same 25."""

    def split(name, sources):
        (folder / f"{name}.de").write_text("\n".join(sources))
        (folder / f"{name}.en").write_text("\n".join([LONG_TARGET] * len(sources)))
        return {"source": str(folder / f"{name}.de"), "target": str(folder / f"{name}.en")}

    data = {"source": "de", "target": "en", "subwords": "given"}
    data["train"] = split("train", [f"wort{n}" for n in range(8)])
    data["valid"] = split("valid", ["eins"])
    data["test"] = {name: split(f"test{n}", [f"neu{n}"]) for n, name in enumerate(TEST_SETS)}
    model = {"preset": "micro", "width": 32, "encoder_layers": 1, "decoder_layers": 1}
    config = {"data": data, "model": model, "train": train, "kd.enabled": False}
    return {"trainable": "kd_simt", "config": config, "evaluate": {"metrics": ["bleu"]}}


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wordy")
    record = run_here(wordy_sweep(folder, updates=60, lr=0.02, validate_every=60), folder / "home")
    return record.finals[0].id, folder / "home", result_rows(record)


def test_caps_by_hand():
    assert LEAST.fitting([(10, 12), (30, 41), (3, 9)]) == LEAST.fitting([]) == Caps(2, 200)
    # (1.25 × 40 − 10) / 3 pieces for each one read, and twice the longest target.
    assert LEAST.fitting([(3, 40), (150, 160)]) == Caps(14, 320)
    assert LEAST.fitting([(10, 12)] * 2000 + [(2, 90)]) == Caps(2, 200)
    assert Caps(3, 50).most(torch.tensor([1, 13, 14])).tolist() == [13, 49, 50]


def test_outputs_grow_as_long_as_the_training_pairs_wherever_a_model_runs(wordy, piped, tmp_path):
    model, home, rows = wordy
    assert [round(row["bleu"]) for row in rows] == [100] * 5
    assert cli("export", model, tmp_path, "--home", home).status == 0
    for name in (model, tmp_path):
        said = piped(["wort1"], "translate", name, "--home", home, "--json").json()
        assert (said["text"], said["capped"]) == (LONG_TARGET, False)
        assert (
            StreamingTranslator(name, home=home).start().push("wort1", True) == LONG_TARGET.split()
        )
    (tmp_path / "usage.json").write_text("{}")
    assert "not a whole model" in piped(["wort1"], "translate", tmp_path).err
    (tmp_path / "usage.json").unlink()
    said = piped(["wort1"], "translate", tmp_path, "--json").json()
    assert (said["text"].split(), said["capped"]) == (LONG_TARGET.split()[: 2 * 2 + 10], True)


def test_validation_inside_a_training_keeps_the_least_caps(wordy):
    [curve] = wordy[1].glob("stages/training/*/*/curve.jsonl")
    last = json.loads(curve.read_text().splitlines()[-1])["metrics"]
    assert last["valid/length_ratio"] == 14 / 25 and "valid/capped" not in last


def test_two_test_sets_never_share_a_folder(wordy, tmp_path):
    assert cli("export", wordy[0], tmp_path, "--evaluations", "--home", wordy[1]).status == 0
    logs = {p.parent.name: json.loads(p.read_text()) for p in tmp_path.glob("*/instances.log")}
    sources = {"a%2Fb-3": "neu0", "a_b-3": "neu1", "a%252Fb-3": "neu2", "valid-3": "eins"}
    assert {name: log["source"] for name, log in logs.items()} == sources


@pytest.mark.parametrize("options", [(), ("--average", 1), ("--evaluations",)])
def test_exported_files_follow_the_umask(wordy, tmp_path, options):
    before = os.umask(0o002)
    try:
        assert cli("export", wordy[0], tmp_path / "out", "--home", wordy[1], *options).status == 0
    finally:
        os.umask(before)
    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in tmp_path.rglob("*")}
    assert modes == {(True, 0o775), (False, 0o664)}


def test_an_export_that_fails_leaves_nothing(wordy, tmp_path):
    assert cli("export", wordy[0], tmp_path / "out", "--average", 9, "--home", wordy[1]).status == 2
    assert not list(tmp_path.iterdir())


def test_after_early_stopping_the_average_ends_at_the_scored_checkpoint(tmp_path, monkeypatch):
    scores = iter([1, 2, 3, 0, 0])
    monkeypatch.setattr(Validation, "__call__", lambda *_: {"bleu": next(scores)})
    sweep = wordy_sweep(tmp_path, updates=9, warmup=0, validate_every=1, patience=2, keep_last=2)
    home = tmp_path / "home"
    model = run_here(sweep, home).finals[0].id
    assert cli("export", model, tmp_path / "mean", "--average", 2, "--home", home).status == 0
    files = home.glob("stages/training/*/*/checkpoints/*[23]/files/weights.safetensors")
    first, second = map(load_file, files)
    for name, mean in load_file(tmp_path / "mean" / "weights.safetensors").items():
        torch.testing.assert_close(mean, (first[f"student.{name}"] + second[f"student.{name}"]) / 2)
    refused = cli("export", model, tmp_path / "more", "--average", 3, "--home", home)
    assert refused.status == 2 and "kept only 2 " in refused.err


def test_early_stopping_inside_the_warm_up_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Validation, "__call__", lambda *_: {"bleu": 0})
    sweep = wordy_sweep(tmp_path, updates=9, warmup=5, validate_every=1, patience=2)
    [final] = run_here(sweep, tmp_path / "home").finals
    assert "at update 3, inside its warm-up of 5" in final.error


def test_a_bad_line_costs_no_other_its_translation(piped):
    expected = piped(SOURCES[:2], "translate", MODEL).out.splitlines()
    said = piped([SOURCES[0], "der hund " * 10_000, SOURCES[1]], "translate", MODEL)
    assert (said.status, said.out.splitlines()) == (2, [expected[0], "", expected[1]])
    assert "standard input:2:" in said.err and "limit is 5,000" in said.err
    said = piped(f"{SOURCES[0]}\n".encode() + b"\xff\n", "translate", MODEL)
    assert (said.status, said.out.splitlines()) == (2, expected[:1])


def test_input_in_a_toolkits_pieces_is_translated_as_the_plain_text(piped):
    split = [" ".join(f"{word[0]}@@ {word[1:]}" for word in line.split()) for line in SOURCES]
    assert piped(split, "translate", MODEL).out == piped(SOURCES, "translate", MODEL).out


def test_a_stream_refuses_the_word_that_is_too_much_and_can_still_finish(piped):
    sentence = StreamingTranslator(MODEL).start()
    early = sentence.push(SOURCES[0])
    with pytest.raises(InputError, match="limit is 5,000"):
        sentence.push("x" * 5000)
    assert early + sentence.finish() == piped(SOURCES[:1], "translate", MODEL).out.split()


def test_attribute_explains_the_good_sentences_and_names_the_others(tmp_path, monkeypatch):
    said = cli("attribute", MODEL, "hund " * 300, "der hund", "--output", tmp_path / "a.html")
    assert said.status == 2 and "sentence 1: " in said.err and "limit is 1,000" in said.err
    refused, good = json.loads((tmp_path / "a.json").read_text())
    assert "limit is 1,000" in refused["error"] and refused["output_pieces"] == []
    assert (good["source"], good["error"]) == ("der hund", None)
    monkeypatch.setattr(integrated.Explanation, "converged", False)
    said = cli("attribute", MODEL, "der hund", "--steps", 1, "--output", tmp_path / "b.html")
    assert said.status == 2 and "did not converge" in said.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.html", "a.json"]


@pytest.mark.parametrize("name", ["map.html", "map.json"])
def test_attribute_replaces_only_its_own_files(tmp_path, name):
    command = "attribute", MODEL, "der hund", "--output", tmp_path / "map.html"
    (tmp_path / name).write_text('[{"source": "mine"}]')
    assert cli(*command).status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ['[{"source": "mine"}]']
    (tmp_path / name).unlink()
    assert cli(*command).status == cli(*command).status == 0


@pytest.mark.parametrize(
    "options", [("translate", "--beam"), ("attribute", "--beam"), ("attribute", "--steps")]
)
def test_an_absurd_option_is_refused_with_its_limit(options):
    said = cli(options[0], MODEL, options[1], 999_999)
    assert said.status == 2 and "1000" in said.err


def test_a_model_that_names_no_languages_shows_its_direction(tmp_path):
    model = open_model(MODEL, torch.device("cpu"))
    check_direction(model, SOURCES, REFERENCES, 3)
    check_direction(model, SOURCES, REFERENCES[::-1], 3)
    folder = shutil.copytree(MODEL, tmp_path / "model")
    description = json.loads((folder / "model.json").read_text())
    del description["languages"]
    (folder / "model.json").write_text(json.dumps(description))
    data = {"source": "en", "target": "de"} | {
        name: {side: str(KEPT / "project" / f"{name}.{code}") for side, code in ENGLISH_FIRST}
        for name in ("train", "valid", "test")
    }
    config = {"data": data, "base": {"model": str(folder)}, "train.updates": 0}
    sweep = {"trainable": "attribution", "config": config, "variants": {"base": {}}}
    [final] = run_here(sweep | {"evaluate": {"metrics": ["bleu"]}}, tmp_path / "home").finals
    assert "translates in the other direction" in final.error
