"""Which runs are one sweep: its name, the place of its file, and `--set`."""

import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import simtune
from lab import cli, qualities, run_here, sweep_of, write_sweep
from simtune import InputError
from simtune.names import file_name
from simtune.store.store import Store


def project(folder, level="10", **sections):
    folder.mkdir(exist_ok=True)
    (folder / "data.txt").write_text(level)
    return write_sweep(folder, **{"config": {"data": "data.txt"}} | sections)


def shown(home, latest=False):
    return qualities(Store(home).read_sweep("lab", latest))


@pytest.mark.parametrize("other", [{"seeds": [2]}, {"level": "20"}])
def test_another_projects_sweep_of_the_same_name_is_refused(tmp_path, other):
    run_here(first := project(tmp_path / "one"), tmp_path)
    second = project(tmp_path / "two", **other)
    for command in (["plan"], ["run", "--no-ray"], ["submit", "--script", tmp_path / "job.py"]):
        outcome = cli(*command, second, "--home", tmp_path)
        assert outcome.status == 2 and f"from {first}" in outcome.err
        assert "another `name`" in outcome.err
    with pytest.raises(InputError, match="that file differs"):
        run_here(sweep_of(), tmp_path)
    assert shown(tmp_path) == {"default": 115}
    assert run_here(second, tmp_path, ["name=second"]).state == "done"
    first.write_text(first.read_text().replace("name: lab", "name: first"))
    assert run_here(second, tmp_path).built == {}


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_cloned_project_resumes_and_can_then_be_edited(tmp_path, carry):
    run_here(project(tmp_path / "one"), tmp_path)
    carry(tmp_path / "one", tmp_path / "two")
    path = tmp_path / "two" / "lab.yaml"
    path.write_bytes(
        b"# as git checks it out on Windows\r\n" + path.read_bytes().replace(b"\n", b"\r\n")
    )
    assert run_here(path, tmp_path).built == {}
    assert qualities(run_here(project(path.parent, "20"), tmp_path)) == {"default": 125}


def test_the_files_results_stay_shown_and_kept_after_a_run_with_overrides(tmp_path):
    path = write_sweep(tmp_path)
    run_here(path, tmp_path)
    for rate, quality in ((2, 109), (3, 113)):
        run_here(path, tmp_path, [f"config.train.rate={rate}"])
        cli("gc", "--home", tmp_path, "--unused", "--yes")
        assert (shown(tmp_path), shown(tmp_path, latest=True)) == (
            {"default": 105},
            {"default": quality},
        )
    assert [r.overrides for r in Store(tmp_path).sweep("lab").records()] == [
        [],
        ["config.train.rate=3"],
    ]
    assert (
        "lab with --set config.train.rate=3: done"
        in cli("status", "--latest", "--home", tmp_path).out
    )
    assert run_here(path, tmp_path).built == {}
    assert shown(tmp_path, latest=True) == {"default": 105}


def test_a_file_that_has_only_run_with_overrides_shows_that_and_keeps_what_it_asks_for(tmp_path):
    path = write_sweep(tmp_path)
    for seeds in ([1, 2], [3]):
        run_here(path, tmp_path, [f"seeds={seeds}"])
    assert shown(tmp_path) == {"default": 107}
    assert len(cli("gc", "--home", tmp_path, "--unused", "--yes", "--json").json()["models"]) == 2
    assert run_here(path, tmp_path).built == {}


@pytest.mark.parametrize(
    "override", ["resources.cpu=2", "runtime_env.env_vars.TOKEN=secret", "seeds=[1]"]
)
def test_an_override_that_changes_no_result_gives_the_files_own_run(tmp_path, override):
    assert run_here(write_sweep(tmp_path, seeds=[1]), tmp_path, [override]).overrides == []


def test_a_run_with_overrides_returns_and_suggests_its_own_results(tmp_path):
    path = write_sweep(tmp_path, tracking={"uri": "off:none"})
    run_here(path, tmp_path)
    said = cli("run", path, "--home", tmp_path, "--no-ray", "--set", "seeds=[5]").out
    assert "simtune results lab --latest --seeds" in said
    rows = simtune.run(path, home=tmp_path, overrides=["seeds=[5]"], ray=False)
    assert set(rows.seed) == {5} and set(simtune.results("lab", home=tmp_path).seed) == {1}


SEARCH = {"trials": 3, "parallel": 1, "space": {"boost.weight": {"low": 0, "high": 4}}}


@pytest.mark.parametrize("own_first", [True, False])
@pytest.mark.parametrize(
    "override",
    ["search.trials=8", "search.trials=1", "search.space={boost.weight: {low: 3, high: 4}}"],
)
def test_trials_of_a_run_with_overrides_do_not_change_the_files_search(
    tmp_path, override, own_first
):
    path = write_sweep(tmp_path, search=SEARCH)
    fresh = run_here(path, tmp_path / "fresh")
    if own_first:
        run_here(path, tmp_path)
    run_here(path, tmp_path, [override])
    after = run_here(path, tmp_path)
    assert [trial.params for trial in after.trials] == [trial.params for trial in fresh.trials]
    assert qualities(after) == qualities(fresh)


def test_trials_of_a_larger_budget_count_once_the_file_has_that_budget(tmp_path):
    run_here(write_sweep(tmp_path, search=SEARCH), tmp_path, ["search.trials=6"])
    before = Store(tmp_path).sweep("lab").trials()
    assert run_here(write_sweep(tmp_path, search=SEARCH | {"trials": 6}), tmp_path).built == {}
    assert Store(tmp_path).sweep("lab").trials() == before


def test_a_run_with_overrides_spends_none_of_the_files_hours(tmp_path):
    path = write_sweep(tmp_path, search=SEARCH | {"hours": 1})
    run_here(path, tmp_path, ["config.train.steps=1"])
    folder = Store(tmp_path).sweep("lab")
    ledger = folder.ledger()
    ledger.search_seconds = dict.fromkeys(ledger.search_seconds, 7200)
    folder.write(ledger)
    assert len(run_here(path, tmp_path).trials) == 3


@pytest.mark.parametrize("name", ["हिन्दी", "Cafe\u0301", "a/b", "-x", "50% [red]", "ह" * 255, ".a"])
def test_any_line_of_text_names_a_sweep_and_a_variant(tmp_path, name):
    normal = unicodedata.normalize("NFC", name)
    run_here(sweep_of(name, variants={name: {}, "other": {"against": normal}}), tmp_path)
    assert Store(tmp_path).sweep_names() == [normal]
    assert qualities(Store(tmp_path).read_sweep(name)) == {normal: 105, "other": 105}
    assert len(list((tmp_path / "sweeps").iterdir())) == 1


def test_two_spellings_of_one_name_are_refused(tmp_path):
    with pytest.raises(InputError, match="accents typed in two ways"):
        run_here(sweep_of(variants={"é": {}, "e\u0301": {}}), tmp_path)


def test_two_names_that_a_disk_takes_for_one_are_refused(tmp_path):
    run_here(sweep_of("lab"), tmp_path)
    (tmp_path / "sweeps" / "LAB").symlink_to("lab")  # as on macOS
    with pytest.raises(InputError, match="cannot tell that name"):
        run_here(sweep_of("LAB"), tmp_path)


@given(st.lists(st.text("a/%2F.\u0939 ", min_size=1, max_size=30), unique=True))
def test_names_stay_apart_as_parts_of_a_path(names):
    parts = [file_name(name, most_bytes=24) for name in names]
    assert len(set(parts)) == len(names)
    assert all(len(p.encode()) <= 24 and "/" not in p and p[0] != "." for p in parts)
