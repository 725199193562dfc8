"""What commands write is whole or absent, and replaces only simtune's own files."""

import errno
import os
import shutil
import stat

import pytest

from simtune.errors import InputError
from simtune.writing import LISTING, marked, updating_folder, writing_file, writing_folder

OURS = marked(r"\Amade by simtune")


@pytest.fixture(autouse=True)
def group_umask():
    before = os.umask(0o027)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def held(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.name != LISTING)
    return {each.relative_to(folder).as_posix(): each.read_text() for each in files}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(path, text, ours=OURS, **options):
    with writing_file(path, ours, **options) as draft:
        draft.write_text(text)


def update(folder, files, **options):
    with updating_folder(folder, **options) as draft:
        fill(draft, files)


def test_a_file_replaces_only_its_own_kind_or_an_empty_one(tmp_path):
    fill(tmp_path, {"own": "made by simtune", "empty": "", "users": "not made by simtune"})
    for name in ("own", "empty", "new"):
        write(tmp_path / name, "new")
    with pytest.raises(InputError, match="users is there"):
        write(tmp_path / "users", "new")
    with pytest.raises(InputError, match="own is there"):
        write(tmp_path / "own", "newer", ours=None)
    for path in (tmp_path, tmp_path / "no" / "such"):
        with pytest.raises(InputError, match="in a folder that exists"):
            write(path, "new")
    expected = dict.fromkeys(["own", "empty", "new"], "new") | {"users": "not made by simtune"}
    assert held(tmp_path) == expected


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError), writing_file(tmp_path / "a", OURS) as draft:
        draft.write_text("new")
        fill(tmp_path, {"a": "mine"})
    assert held(tmp_path) == {"a": "mine"}


def test_a_file_follows_the_umask_or_keeps_its_mode_and_its_link(tmp_path):
    write(tmp_path / "a", "made by simtune")
    write(tmp_path / "secret", "", private=True)
    assert (mode(tmp_path / "a"), mode(tmp_path / "secret")) == (0o640, 0o600)
    (tmp_path / "a").chmod(0o604)
    (tmp_path / "link").symlink_to("a")
    write(tmp_path / "link", "new")
    assert (tmp_path / "a").read_text() == "new" and mode(tmp_path / "a") == 0o604


@pytest.mark.parametrize("name", ["page", "paper", "new/export"])
def test_a_failed_write_changes_nothing_and_names_the_target(tmp_path, name):
    write(tmp_path / "page", "made by simtune")
    update(tmp_path / "paper", {"figures/a": "old"})
    before, path = sorted(tmp_path.rglob("*")), tmp_path / name
    writer = {
        "page": writing_file(path, OURS),
        "paper": updating_folder(path),
        "new/export": writing_folder(path),
    }[name]
    with pytest.raises(OSError) as raised, writer as draft:
        (draft / "half" if draft.is_dir() else draft).write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(path) and sorted(tmp_path.rglob("*")) == before
    assert held(tmp_path) == {"page": "made by simtune", "paper/figures/a": "old"}


@pytest.mark.parametrize("existing", [False, True])
def test_a_copied_folder_follows_the_umask_and_an_existing_one_keeps_its_mode(tmp_path, existing):
    source, folder = tmp_path / "source", tmp_path / "export"
    fill(source, {"part/a": "text"})
    for each in (source, *source.rglob("*")):
        each.chmod(0o700)
    if existing:
        folder.mkdir()
        folder.chmod(0o775)
    with writing_folder(folder) as draft:
        shutil.copytree(source, draft, dirs_exist_ok=True)
    modes = [mode(each) for each in (folder, *sorted(folder.rglob("*")))]
    assert modes == [0o775 if existing else 0o750, 0o750, 0o640]
    with pytest.raises(InputError, match="not empty"), writing_folder(folder):
        pytest.fail("the refusal comes before the work")


def test_an_update_removes_the_earlier_files_and_none_of_the_users(tmp_path):
    update(tmp_path, {"figures/a": "old", "figures/b": "old", "figures/c": "old"})
    users = {"main.tex": "mine", "figures/photo": "mine", "figures/c": "edited"}
    fill(tmp_path, users)
    update(tmp_path, {"figures/a": "new", "tables/d": "new"})
    expected = users | {"figures/a": "new", "tables/d": "new"}
    assert held(tmp_path) == expected
    for name in users:
        with pytest.raises(InputError, match=f"{name} is there"):
            update(tmp_path, {"figures/a": "newer", name: "newer"})
        assert held(tmp_path) == expected
    update(tmp_path, {})
    assert held(tmp_path) == users
