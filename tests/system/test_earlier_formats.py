"""The stores and exported models of earlier releases still open, and nothing in them is run."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest

from lab import cli
from simtune import stored

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=["format-1"])
def kept(request, tmp_path):
    return shutil.copytree(DATA / request.param, tmp_path / "kept")


@pytest.fixture
def expected(kept):
    return json.loads((kept / "expected.json").read_text("utf-8"))


@pytest.fixture
def translate(monkeypatch, expected):
    def run(*arguments):
        text = "\n".join(expected["translations"]).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
        return cli("translate", *arguments)

    return run


def test_the_store_gives_its_results_and_its_model(kept, expected, translate):
    home, model = kept / "store", expected["rows"][0]["model"]
    rows = cli("results", "kept", "--home", home, "--json").json()
    for row, then in zip(rows, expected["rows"], strict=True):
        assert then.items() <= row.items()
    assert cli("status", "kept", "--home", home, "--json").json()["trials"] == {"done": 1}
    assert cli("show", model, "--home", home, "--json").json()["stage"]["kind"] == "training"
    record = stored.read_sweep("kept", home)
    assert all(stored.scorings(row, home) for row in record.finals[0].rows)
    assert cli("gc", "--unused", "--home", home, "--json").json()["bytes"] == 0
    said = translate(model, "--home", home).out
    assert said.splitlines() == list(expected["translations"].values())


def test_the_exported_model_translates_as_it_did(kept, expected, translate):
    assert translate(kept / "model").out.splitlines() == list(expected["translations"].values())


def edit_description(model, **changes):
    file = model / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_model_of_a_later_format_is_refused(kept, translate):
    edit_description(kept / "model", format=1000)
    outcome = translate(kept / "model")
    assert outcome.status == 2 and "upgrade simtune" in outcome.err


def test_a_module_that_is_kept_in_a_model_is_not_imported(kept, translate):
    (kept / "model" / "stowaway.py").write_text(f"open({str(kept / 'ran')!r}, 'w')")
    edit_description(kept / "model", policy={"type": "stowaway:Policy"})
    outcome = translate(kept / "model")
    assert outcome.status == 2 and "cannot import stowaway" in outcome.err
    assert not (kept / "ran").exists()
