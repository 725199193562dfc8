"""A record that cannot be read is an error, and never passes for one that was not written."""

import errno
import os
import subprocess
import sys

import pytest

from lab import cli, qualities, run_here, sweep_of, write_sweep
from simtune.errors import Damaged
from simtune.store.storage import Storage

SEARCH = {"trials": 4, "parallel": 1, "space": {"boost.weight": {"low": 0, "high": 4}}}
DAMAGES = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[:-9],
    "zeroed": lambda content: bytes(len(content)),
    "of other fields": lambda content: b'{"format":2,"id":1,"attempts":1}',
}


def snapshot(home):
    return sorted(home.glob("stages/*/*/*"))


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    "pattern",
    [
        "format.json",
        "sweeps/lab/ledger.json",
        "sweeps/lab/trials/000001.json",
        "stages/training/*/*/attempt.json",
        "stages/training/*/*/manifest.json",
    ],
)
def test_a_damaged_record_stops_the_run_and_is_named(tmp_path, pattern, damage):
    run_here(path := write_sweep(tmp_path, search=SEARCH), tmp_path)
    file, before = min(tmp_path.glob(pattern)), snapshot(tmp_path)
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    outcome = cli("run", path, "--home", tmp_path, "--no-ray")
    assert outcome.status == 1 and f"{file} is damaged; restore it" in outcome.err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("pattern", "field"),
    [("sweeps/lab/trials/*", b'"boost.weight":'), ("stages/scoring/*/*/manifest.json", b'"cost":')],
)
def test_one_changed_digit_is_noticed(tmp_path, pattern, field):
    run_here(sweep_of(search=SEARCH), tmp_path)
    file = min(tmp_path.glob(pattern))
    file.write_bytes(file.read_bytes().replace(field, field + b"-", 1))
    with pytest.raises(Damaged):
        run_here(sweep_of(search=SEARCH), tmp_path)


def test_a_lost_trial_is_noticed_and_the_remedy_gives_the_same_search(tmp_path):
    before = run_here(sweep_of(search=SEARCH), tmp_path)
    lost, *later = sorted(tmp_path.glob("sweeps/lab/trials/*"))[1:]
    lost.unlink()
    with pytest.raises(Damaged, match=r"000001\.json is missing; .* and all later files"):
        run_here(sweep_of(search=SEARCH), tmp_path)
    for file in later:
        file.unlink()
    after = run_here(sweep_of(search=SEARCH), tmp_path)
    assert (after.built, after.trials) == ({}, before.trials)


def test_a_finished_curve_that_is_cut_short_is_shown_to_no_pruner(tmp_path):
    run_here(sweep_of(search=SEARCH), tmp_path)
    file = min(tmp_path.glob("stages/training/*/*/curve.jsonl"))
    file.write_text(file.read_text().splitlines(True)[0])
    with pytest.raises(Damaged, match=r"curve\.jsonl"):
        run_here(sweep_of(search=SEARCH | {"pruner": "median"}), tmp_path)


def test_a_rerun_or_a_plain_run_mends_what_can_be_made_again(tmp_path):
    run_here(sweep_of(), tmp_path)
    for pattern in ("stages/training/*/*/manifest.json", "sweeps/lab/sweep.json"):
        min(tmp_path.glob(pattern)).write_text("{")
    assert qualities(run_here(sweep_of(), tmp_path, rerun=["training"])) == {"default": 105}
    assert cli("results", "lab", "--home", tmp_path, "--json").status == 0


def test_a_disk_that_is_full_at_the_start_gives_status_1(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Storage, "write", full)
    outcome = cli("run", write_sweep(tmp_path), "--home", tmp_path / "home", "--no-ray")
    assert outcome.status == 1 and "a disk was full" in outcome.err


def test_a_sweep_goes_on_when_nobody_reads_its_output(tmp_path):
    path = write_sweep(tmp_path, seeds=[1, 2], tracking={"uri": "off:none"})
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "simtune", "run", path, "--home", tmp_path, "--no-ray"]
    status = subprocess.run(command, stdout=writer, stderr=writer).returncode
    os.close(writer)
    assert status == 0
    assert cli("status", "lab", "--home", tmp_path, "--json").json()["state"] == "done"
