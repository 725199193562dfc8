"""A sweep copied from one store to another. `tests/cluster/test_head.py` does it through Ray."""

import io
import tarfile

import pytest

from lab import cli, qualities, run_here, sweep_of
from simtune import InputError
from simtune.cli.options import command_line
from simtune.engine import remote
from simtune.store import transfer
from simtune.store.mirror import ClusterHome
from simtune.store.store import Store

URL = "http://head.invalid:8265"
SWEEP = sweep_of(search={"sampler": "grid", "space": {"boost.weight": {"values": [1, 2]}}})


@pytest.fixture
def there(tmp_path, monkeypatch):
    """The cluster's store, with each archive handed over as a file. Counts the archives."""
    monkeypatch.setenv("SIMTUNE_CACHE", str(tmp_path / "cache"))
    run_here(SWEEP, home := tmp_path / "there")
    sent = []

    def ask(cluster, request, archive):
        last = transfer.write_archive(Store(home), request, archive)
        with tarfile.open(archive) as opened:
            sent.append([name for name in opened.getnames() if name.startswith("stages/")])
        return remote.Answer(last=last, store=Store(home).id)

    monkeypatch.setattr(remote, "_ask", ask)
    return home, sent


def test_a_fetched_sweep_is_whole_and_goes_on_without_training(tmp_path, there, monkeypatch):
    monkeypatch.setattr(transfer, "_MOST_BYTES", 1)
    fetch = ("fetch", "lab", "--address", URL, "--to", here := tmp_path / "here", "--json")
    assert cli(*fetch).json()["state"] == "done"
    names = [name for archive in there[1] for name in archive]
    assert len(there[1]) > 3 and len(names) == len(set(names))
    assert not list(here.glob("stages/**/checkpoints"))
    assert cli(*fetch).status == 0 and there[1][-1] == []
    record = run_here(SWEEP, here)
    assert record.built == {} and qualities(record) == {"default": 113}
    refused = cli(*fetch)
    assert refused.status == 2 and "another sweep named lab" in refused.err


def test_the_laptops_view_follows_the_cluster(there):
    def rows(*options):
        return cli("results", "lab", "--json", *options).json()

    run_here(SWEEP, there[0], ["seeds=[2]"])
    assert {row["seed"] for row in rows("--address", URL, "--latest")} == {2}
    run_here(SWEEP, there[0])
    assert rows("--address", URL, "--latest") == rows("--home", there[0]) != []
    assert not [
        name for archive in there[1] for name in archive if "training" in name and "/out/" in name
    ]


@pytest.mark.parametrize("name", ["stages/../../evil", "/tmp/evil", "format.json", "sweeps/../x"])
def test_an_archive_writes_only_into_the_store(tmp_path, name):
    with tarfile.open(tmp_path / "archive", "w") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(InputError, match="no file of a store"):
        transfer.read_archive(tmp_path / "archive", Store(tmp_path / "a" / "home"))


def test_a_hint_names_the_cluster_and_its_store():
    home = str(ClusterHome(URL, "/data/my #1"))
    assert (
        command_line("show", "x", home=home)
        == f"simtune show x --address {URL} --home '/data/my #1'"
    )
