"""The store keeps the code that built a result, and a comment retrains nothing."""

import json
import shutil
import subprocess

import pytest

from lab import cli, qualities, run_here
from lab.project import FILES, edit, forget_projects, write_project
from simtune import plugins, stored
from simtune.credentials import mask_code
from simtune.engine import remote
from simtune.store import keys, transfer
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.packing import pack, unpack

TOKEN = "hf_" + "a1B2" * 8


@pytest.fixture
def home(tmp_path, monkeypatch):
    forget_projects(monkeypatch)
    return tmp_path / "home"


@pytest.fixture
def sweep(tmp_path, home):
    return write_project(tmp_path / "project")


def code(model, home, *options):
    shown = cli("show", model.id, "--code", "--json", "--home", home, *options).json()
    return {module["file"]: module for module in shown["code"]}


def test_a_comment_retrains_nothing_and_an_edit_does(sweep, home, tmp_path):
    first = run_here(sweep, home).finals[0].id
    edit(sweep.with_name("double.py"), "= TWO", "= (\n        TWO  # twice\n    )")
    edit(sweep.parent / "kit" / "numbers.py", "TWO = 2", "# Numbers\r\nTWO=0x2")
    edit(sweep.with_name("mine.py"), '"level"', "'level'")
    again = run_here(sweep, home)
    assert (again.built, again.finals[0].id) == ({}, first)
    assert run_here(sweep, tmp_path / "fresh").finals[0].id == first
    edit(sweep.parent / "kit" / "numbers.py", "0x2", "0x4")
    edited = run_here(sweep, home)
    assert (edited.trained, qualities(edited)) == (1, {"default": 1 + 10 + 4})


def test_code_that_reads_its_own_comment_is_trained_again(tmp_path, home):
    reader = "TWO = int(open(__file__).read().split('#')[-1])  # 2"
    sweep = write_project(tmp_path, {"kit/numbers.py": reader})
    assert qualities(run_here(sweep, home)) == {"default": 13}
    edit(tmp_path / "kit" / "numbers.py", "# 2", "# 5")
    assert qualities(run_here(sweep, home)) == {"default": 16}


def run_as_before(sweep, home, monkeypatch):
    """As when code counted by its text, and none was kept."""
    with monkeypatch.context() as patch:
        patch.setattr(keys, "code_key", plugins.text_key)
        record = run_here(sweep, home)
    shutil.rmtree(home / "code")
    for file in (*home.glob("stages/*/*/*/attempt.json"), *home.glob("sweeps/*/sweep.json")):
        fields = json.loads(file.read_bytes())
        file.write_text(json.dumps({k: fields[k] for k in fields.keys() - {"project", "sources"}}))
    return record.finals[0]


def test_a_result_that_is_keyed_by_its_text_outlives_a_comment_once_it_has_run(
    sweep, home, monkeypatch
):
    old = run_as_before(sweep, home, monkeypatch)
    assert "before simtune kept code" in cli("show", old.id, "--code", "--home", home).out
    assert run_here(sweep, home).built == {}
    assert code(old, home)["kit/numbers.py"]["text"] == "TWO = 2\n"
    for name in ("double.py", "mine.py", "judge.py"):
        sweep.with_name(name).write_text(f"# A comment\n{FILES[name]}")
        assert cli("gc", "--unused", "--yes", "--home", home).status == 0
        again = run_here(sweep, home)
        assert (again.built, again.finals[0].id) == ({}, old.id)
    more = run_here(sweep, home, ["seeds=[1, 2]"])
    judges = {s.input_key("judge") for m in more.finals for s in stored.scorings(m.rows[0], home)}
    assert more.trained == 1 and len(judges) == 1
    edit(sweep.parent / "kit" / "numbers.py", "2", "4")
    assert qualities(run_here(sweep, home)) == {"default": 15}


def test_two_earlier_results_of_the_same_code_each_keep_their_own(tmp_path, home, monkeypatch):
    sweeps = [
        write_project(tmp_path / name, {"kit/numbers.py": f"TWO = 2  # {name}"}, name=name)
        for name in ("one", "two")
    ]
    before = [run_as_before(sweep, home, monkeypatch).id for sweep in sweeps]
    assert [run_here(sweep, home).finals[0].id for sweep in sweeps * 2] == before * 2
    assert before[0] != before[1]


def test_show_prints_the_code_as_it_was_and_how_it_differs_and_runs_none(tmp_path, home):
    latin = "# coding: latin-1\r\nTWO = 2  # größer \x1b[2J\r\n"
    trap = f"import pathlib\npathlib.Path({str(tmp_path / 'ran')!r}).touch()\n{FILES['judge.py']}"
    files = {"kit/numbers.py": latin.encode("latin-1"), "judge.py": trap}
    sweep = write_project(tmp_path / "project", files)
    model = run_here(sweep, home).finals[0]
    (tmp_path / "ran").unlink()
    edit(sweep.with_name("double.py"), "= TWO", "= TWO + 1")
    edit(sweep.with_name("judge.py"), "import pathlib", "import pathlib  # paths")
    sweep.with_name("mine.py").unlink()
    forgotten = code(model, home)
    assert {file: module["state"] for file, module in forgotten.items()} == {
        "mine.py": "missing",
        "double.py": "changed",
        "judge.py": "reformatted",
        "kit/__init__.py": "same",
        "kit/numbers.py": "same",
    }
    assert forgotten["mine.py"]["text"] == FILES["mine.py"]
    assert forgotten["kit/numbers.py"]["part_of"] == ["double:Part"]
    printed = cli("show", model.id, "--code", "--home", home).out
    assert FILES["double.py"] in printed and "# größer \\x1b[2J\n" in printed
    assert "-    FACTOR = TWO\n+    FACTOR = TWO + 1\n" in printed
    assert "+    FACTOR = TWO + 1" in cli("show", model.id, "--home", home).out
    assert cli("show", model.id, "--sweep", "--home", home).status == 0
    assert cli("bundle", model.id, tmp_path / "bundle", "--home", home).status == 0
    assert (tmp_path / "bundle" / "kit" / "numbers.py").read_bytes() == files["kit/numbers.py"]
    assert not (tmp_path / "ran").exists() and not list(home.rglob("*.py"))


def test_the_commit_is_kept_with_the_files_that_it_lacks_also_from_a_cluster(sweep, home, tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words]
        return subprocess.check_output(command, cwd=sweep.parent, text=True).strip()

    def shown(*overrides):
        model = run_here(sweep, home, overrides).finals[0]
        return cli("show", model.id, "--json", "--home", home).json().get("git")

    git("init", "--quiet")
    assert shown() is None
    git("add", "mine.py", "mine.yaml", "double.py", "kit")
    git("commit", "--quiet", "--no-gpg-sign", "-m", "Begin")
    for name in ("numbers.py", "private.py"):
        (sweep.parent / "kit" / name).write_text("TWO = 4")
    expected = {"commit": git("rev-parse", "HEAD"), "uncommitted": ["judge.py", "kit/numbers.py"]}
    assert shown() == expected
    (loaded := Sweep(sweep)).model(loaded.cells[0].config)
    there = unpack(pack(loaded, (), None, True), Store(tmp_path / "there"), tmp_path / "job", ())
    model = run_here(there.unpacked, tmp_path / "there").finals[0]
    assert cli("show", model.id, "--json", "--home", tmp_path / "there").json()["git"] == expected
    assert code(model, tmp_path / "there")["mine.py"]["today"] == str(sweep.with_name("mine.py"))


def test_gc_frees_only_the_code_of_results_that_it_frees(sweep, home):
    run_here(sweep, home)
    (home / "code" / "notes.json").write_text("the owner's")
    edit(sweep.parent / "kit" / "numbers.py", "2", "4")
    model = run_here(sweep, home).finals[0]
    assert cli("gc", "--yes", "--home", home).status == 0
    assert any(b"TWO = 2" in file.read_bytes() for file in home.glob("code/*"))
    assert cli("gc", "--unused", "--yes", "--home", home).status == 0
    assert not any(b"TWO = 2" in file.read_bytes() for file in home.glob("code/*"))
    assert code(model, home)["kit/numbers.py"]["text"] == "TWO = 4\n"
    assert len(code(model, home)) == 5 and (home / "code" / "notes.json").exists()


def test_damaged_code_is_never_shown_and_a_run_mends_it(sweep, home):
    model = run_here(sweep, home).finals[0]
    [file] = [file for file in home.glob("code/*") if b"TWO = 2" in file.read_bytes()]
    edit(file, "TWO = 2", "TWO = 3")
    assert f"{file} is damaged" in cli("show", model.id, "--code", "--home", home).err
    file.unlink()
    assert "lost the text of double:Part" in cli("show", model.id, "--home", home).out
    assert run_here(sweep, home).built == {}
    assert code(model, home)["kit/numbers.py"]["text"] == "TWO = 2\n"


def test_fetch_and_a_look_at_a_cluster_carry_the_code(sweep, home, tmp_path, monkeypatch):
    def ask(cluster, request, archive):
        return remote.Answer(last=transfer.write_archive(Store(home), request, archive))

    monkeypatch.setenv("SIMTUNE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(remote, "_ask", ask)
    old, address = run_as_before(sweep, home, monkeypatch), ("--address", "http://head.invalid")
    new = run_here(sweep, home, ["seeds=[1, 2]"]).finals[1]
    assert code(new, home, *address) == code(new, home) != {}
    here = tmp_path / "here"
    assert cli("fetch", "mine", *address, "--to", here).status == 0
    assert code(new, here) == code(new, home)
    edit(sweep.with_name("double.py"), "= TWO", "= TWO  # twice")
    again = run_here(sweep, here)
    assert (again.built, again.finals[0].id) == ({}, old.id)


def test_a_credential_in_the_code_reaches_neither_the_store_nor_the_screen(tmp_path, home):
    sweep = write_project(tmp_path / "project", {"kit/numbers.py": f"TWO = 2\nLOGIN = '{TOKEN}'\n"})
    model = run_here(sweep, home).finals[0]
    assert not [f for f in home.rglob("*") if f.is_file() and TOKEN.encode() in f.read_bytes()]
    assert code(model, home)["kit/numbers.py"]["state"] == "same"
    edit(sweep.parent / "kit" / "numbers.py", "TWO = 2", "TWO = 3")
    printed = cli("show", model.id, "--code", "--home", home).out
    assert "+TWO = 3\n LOGIN = '***'" in printed and TOKEN not in printed


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("uri = 'postgres://me:hunter2@db/x'", "uri = 'postgres://me:***@db/x'"),
        ('call(api_key="0123456789abcdef")', 'call(api_key="***")'),
        ('os.environ["DB_PASSWORD"] = "hunter2"', 'os.environ["DB_PASSWORD"] = "***"'),
        ("# was AKIA" + "ABCD2345" * 2, "# was ***"),
        ("x = 'from-the-environment'", "x = '***'"),
        ("uri = f'postgres://{user}:{password}@db'", None),
        ("uri = 'ssh://git@host/x', 'http://host:80/a@b'", None),
        ("eos_token = '<|endoftext|>'; key = 'encoder_layer_12_attention'", None),
        ("password = os.environ['PASSWORD']; task-specific-attention-to-the-source-words", None),
    ],
)
def test_what_counts_as_a_credential(text, masked, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "from-the-environment")
    assert mask_code(text) == (masked or text)
