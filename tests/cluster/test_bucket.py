"""Records on a real S3 server, read while another machine rewrites them."""

import collections
import hashlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lab import cli, run_here, write_sweep
from lab.project import edit, forget_projects, write_project
from rig.machines import S3
from simtune.engine import execution
from simtune.errors import Damaged
from simtune.store.files import Record
from simtune.store.store import open_storage
from simtune_trainables.data.toy import toy_pairs
from translation.pretrained import write_model
from translation.stages import small_corpus


class Digits(Record):
    serial: int
    text: str


@pytest.fixture(scope="module")
def storage(machines):
    machines.start_s3()
    with machines.as_laptop():
        machines.bucket("records")
        yield open_storage("s3://records/store")


@pytest.mark.parametrize(
    "lengths", [(80, 81, 79), (600_000,), (200_000, 10, 600_000)], ids=["small", "even", "uneven"]
)
def test_a_reader_always_gets_one_whole_version(storage, lengths):
    path, stop = storage.home / "replaced.json", threading.Event()

    def version(serial):
        return Digits(serial=serial, text=str(serial % 10) * lengths[serial % len(lengths)])

    def rewrite():
        for serial in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
            storage.write_record(path, version(serial))

    def read():
        record = storage.read_record(path, Digits)
        return record and (record.serial if record == version(record.serial) else "spliced")

    storage.write_record(path, version(0))
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(rewrite)
        try:
            found = collections.Counter(read() for _ in range(300))
        finally:
            stop.set()
    writer.result()
    assert (found[None], found["spliced"]) == (0, 0) and len(found) > 1


def test_what_is_removed_between_opening_and_reading_is_missing(storage, monkeypatch):
    path, remote = storage.home / "removed", storage._remote

    def open_then_remove(key):
        file = remote.open_input_file(key)
        remote.delete_file(key)
        return file

    racing = SimpleNamespace(
        open_input_file=open_then_remove, open_output_stream=remote.open_output_stream
    )
    monkeypatch.setattr(storage, "_remote", racing)
    storage.write(path, b"whole")
    assert storage.read(path) is None
    storage.write(path, b"whole")
    assert not storage.fetch(path, hashlib.sha256(b"whole").hexdigest()) and not path.exists()


@pytest.mark.parametrize("content", [b"", b'{"text": "cut sh'])
def test_a_missing_record_was_never_written_and_one_that_stays_cut_short_is_damaged(
    storage, content
):
    path = storage.home / "short.json"
    storage.remove(path)
    assert storage.read(path) is None and storage.read_record(path, Digits) is None
    storage.write(path, content)
    assert storage.read(path) == content
    with pytest.raises(Damaged, match=r"short\.json is damaged"):
        storage.read_record(path, Digits)


def test_server_and_keys_may_be_in_files_also_for_a_writer_without_a_login(machines, storage):
    variables = machines.environment
    aws = machines.own / "home" / ".aws"
    aws.mkdir()
    (aws / "config").write_text(f"[profile lab]\nregion = us-east-1\nendpoint_url = {S3}\n")
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    (aws / "credentials").write_text(
        "[lab]\n" + "".join(f"{name.lower()} = {variables[name]}\n" for name in names)
    )
    unset = [f"--unset={name}" for name in (*names, "AWS_ENDPOINT_URL", "AWS_REGION")]
    # This address answers, but not as MLflow does. The writer gets there once it has the records.
    sweep = write_sweep(machines.own, tracking={"uri": S3})
    run = ("simtune", "run", sweep, "--no-ray", "--home", "s3://records/filed")
    done = machines.run("env", *unset, *run, AWS_PROFILE="lab")
    assert done.returncode == 0 and "105.00" in done.stdout, done.stderr
    assert "MLflow is not up to date (MlflowException: API request" in done.stderr


def test_a_machine_with_an_empty_cache_fetches_an_adapters_base(storage, tmp_path, monkeypatch):
    home, pairs = "s3://records/adapted", toy_pairs("valid")[:4]
    config = {"data": small_corpus(tmp_path, pairs), "base": write_model("marian", tmp_path)}
    config |= {"adapter": "lora", "train": {"updates": 2, "lr": 0.05}, "kd.teacher": "base"}
    sweep = {"trainable": "kd_simt", "config": config, "evaluate": {"metrics": ["bleu"]}}
    weights = set()
    for number, overrides in enumerate([(), ["evaluate.latency={multipath: [1]}"], None]):
        monkeypatch.setenv("SIMTUNE_CACHE", str(tmp_path / f"cache{number}"))
        execution._open_store.cache_clear()
        if overrides is not None:
            record = run_here(sweep, home, overrides)
            assert (record.state, record.trained) == ("done", int(not overrides))
        folder = tmp_path / f"model{number}"
        assert cli("export", record.finals[0].id, folder, "--home", home).status == 0
        assert list((tmp_path / f"cache{number}").rglob("model.safetensors"))
        weights.add((folder / "model.safetensors").read_bytes())
    assert len(weights) == 1


def test_a_machine_with_an_empty_cache_gets_the_code_of_a_result(storage, tmp_path, monkeypatch):
    forget_projects(monkeypatch)
    home, sweep = "s3://records/coded", write_project(tmp_path / "project")
    run_here(sweep, home)
    edit(tmp_path / "project" / "kit" / "numbers.py", "2", "4")
    [model] = run_here(sweep, home).finals
    freed = cli("gc", "--unused", "--yes", "--json", "--home", home).json()["items"]
    assert sum("/code/" in item["path"] for item in freed) == 1
    monkeypatch.setenv("SIMTUNE_CACHE", str(tmp_path / "cache"))
    assert "TWO = 4" in cli("show", model.id, "--code", "--home", home).out
    assert cli("bundle", "mine", tmp_path / "bundle", "--home", home).status == 0
    assert (tmp_path / "bundle" / "kit" / "numbers.py").read_text() == "TWO = 4\n"
