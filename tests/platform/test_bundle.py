"""A bundle gives the same models and scores elsewhere, and says why when it does not."""

import json
import shutil

import pytest
from ruamel.yaml import YAML

from lab import cli, qualities, run_here
from lab.project import edit, forget_projects, write_project
from simtune.runner import run
from simtune.store.store import Store

SEARCH = {"sampler": "grid", "space": {"gain": {"values": [1, 5]}}}
VARIANTS = {"two": {}, "three": {"part": "triple:Part", "as": "Three"}}


@pytest.fixture(autouse=True)
def _without_mlflow(monkeypatch):
    """It takes seconds to start, and `tests/system/test_sharing.py` has it."""
    monkeypatch.setattr(run, "tracked", lambda *_: run.contextlib.nullcontext())
    monkeypatch.setattr(run.ProgressView, "time_left", lambda _: None)
    forget_projects(monkeypatch)


class Handover:
    def __init__(self, folder, monkeypatch):
        self.project, self.home = folder / "author" / "project", folder / "author" / "home"
        self.bundle, self.fresh, self._patch = folder / "bundle", folder / "fresh", monkeypatch

    def run(self, files=None, **sections):
        return run_here(write_project(self.project, files, **sections), self.home)

    def write(self, name="mine", *options):
        return cli("bundle", name, self.bundle, "--home", self.home, *options)

    def reproduce(self, *options):
        """With nothing left of the author's."""
        shutil.rmtree(self.project.parent, ignore_errors=True)
        forget_projects(self._patch)
        return cli("reproduce", self.bundle, "--home", self.fresh, "--no-ray", *options)

    @property
    def files(self):
        found = (path for path in self.bundle.rglob("*") if path.is_file())
        return {path.relative_to(self.bundle).as_posix(): path.read_text() for path in found}

    @property
    def sweep(self):
        return YAML().load(self.bundle / "sweep.yaml")

    @property
    def record(self):
        [name] = Store(self.fresh).sweep_names()
        return Store(self.fresh).read_sweep(name)


@pytest.fixture
def handover(tmp_path, monkeypatch):
    return Handover(tmp_path, monkeypatch)


def test_a_searched_sweep_comes_out_the_same_without_its_search(handover, tmp_path):
    private = {"runtime_env": {"env_vars": {"A": "hunter2"}}, "tracking": {"uri": "file:hunter2"}}
    record = handover.run(variants=VARIANTS, search=SEARCH, seeds=[1, 2], **private)
    assert handover.write().status == 0
    assert handover.files.keys() == {
        *("README.md", "bundle.json", "requirements.txt", "sweep.yaml", ".gitattributes"),
        *("mine.py", "judge.py", "double.py", "triple.py", "kit/__init__.py", "kit/numbers.py"),
        "data/ten.txt",
    }
    assert not [
        n for n, text in handover.files.items() if str(tmp_path) in text or "hunter" in text
    ]
    outcome = handover.reproduce()
    assert outcome.status == 0 and "But" not in outcome.out
    assert "Reproduced: the same ids and scores (4 models, 8 scores)." in outcome.out
    again = handover.record
    assert (again.trained, [m.id for m in again.finals]) == (4, [m.id for m in record.finals])
    expected = {("two", 1): 21, ("two", 2): 22, ("three", 1): 26, ("three", 2): 27}
    assert qualities(again, by=("cell", "seed")) == expected
    assert [(cell.against, cell.display_name) for cell in again.cells][1] == ("two", "Three")


@pytest.mark.parametrize("by_id", [True, False])
def test_one_row_has_only_its_own_code_and_keys(handover, by_id):
    model = handover.run(variants=VARIANTS, search=SEARCH, seeds=[1, 2]).finals[3]
    chosen = [model.id] if by_id else ["mine", "--variant", "three", "--seed", 2]
    written = handover.write(*chosen, "--json").json()
    assert written["models"] == [model.id]
    assert sorted(written["code"]) == ["judge.py", "mine.py", "triple.py"]
    assert handover.sweep["config"] == {"data": "data/ten.txt", "part": "triple:Part", "gain": 5}
    assert handover.reproduce("--json").json()["reproduced"]
    assert qualities(handover.record) == {"three": 2 + 10 + 5 * 3}


def test_a_trial_is_bundled_with_what_its_search_set(handover):
    record = handover.run(search=SEARCH | {"at": {"part": "triple:Part"}})
    assert handover.write(record.trials[0].id).status == 0
    assert handover.reproduce().status == 0
    assert qualities(handover.record) == {"default": 1001 + 10 + 3}


def test_a_grid_stays_a_grid_and_each_way_to_name_a_file_becomes_relative(handover, monkeypatch):
    author = handover.project.parent
    monkeypatch.setenv("HOME", str(author))
    (author / "disk").mkdir(parents=True)
    handover.project.mkdir()
    (handover.project / "linked").symlink_to(author / "disk")
    names = ["n.txt", "../n.txt", "linked/n.txt", "~/disk/N.txt", f"{author}/whole.txt"]
    files = {name.replace("~", str(author)): str(20 * n) for n, name in enumerate(names)}
    handover.run(files, grid={"data": names}, variants=VARIANTS, search=SEARCH)
    assert handover.write().status == 0
    assert len(handover.sweep["grid"]["data"]) == 5 and list(handover.sweep["variants"]) == [
        *VARIANTS
    ]
    assert not [name for name, text in handover.files.items() if str(author) in text]
    assert handover.reproduce().status == 0
    expected = [1 + 20 * n + 5 * factor for factor in (2, 3) for n in range(5)]
    assert list(qualities(handover.record).values()) == expected


def test_cells_with_different_winners_become_variants(handover):
    files = {"less.py": "class Part:\n    FACTOR = -1\n"}
    grid = {"part": ["triple:Part", "less:Part"]}
    handover.run(files, grid=grid, variants={"plain": {"gain": 0}, "sought": {}}, search=SEARCH)
    assert handover.write().status == 0 and "grid" not in handover.sweep
    assert handover.reproduce().status == 0
    assert list(qualities(handover.record).values()) == [11, 11, 11 + 15, 11 - 1]
    assert handover.record.cells[3].against == "plain/part=less:Part"


def test_the_bundle_has_the_code_that_ran_whatever_became_of_it(handover):
    handover.run()
    edit(handover.project / "kit" / "numbers.py", "2", "4")
    assert handover.write().status == 0 and handover.reproduce().status == 0
    assert qualities(handover.record) == {"default": 13}


def test_without_its_data_it_names_what_is_missing_and_checks_what_is_given(handover):
    handover.run()
    (handover.project / "ten.txt").write_text("11")
    refused = handover.write()
    assert refused.status == 2 and "ten.txt has changed since" in refused.err
    assert not handover.bundle.exists()
    assert handover.write("mine", "--no-data").status == 0
    sha256 = "4a44dc15364204a80fe80e9039455cc1608281820fe2b24f1e5233ade6af1dd5"  # of "10"
    assert f"| data/ten.txt | {sha256} |" in handover.files["README.md"]
    missing = handover.reproduce()
    assert missing.status == 2 and "data/ten.txt is missing" in missing.err
    (handover.bundle / "data").mkdir()
    (handover.bundle / "data" / "ten.txt").write_text("10")
    assert handover.reproduce().status == 0


@pytest.mark.parametrize(
    ("change", "finding", "cause"),
    [
        (("data/ten.txt", "10", "20"), "is 23, not 13", "ten.txt does not have the checksum"),
        (("data/ten.txt", "10", "10\r\n"), "same files under another id", "its line ends"),
        (("kit/numbers.py", "2", "3"), "another model", "the code of double:Part differs"),
        (("judge.py", "return", "return 1 +"), "the same model", "the code of judge:read differs"),
        (("sweep.yaml", "config:", "config:\n  gain: 2"), "is 15, not 13", "sweep.yaml was edited"),
        (("sweep.yaml", "seeds: [1]", "seeds: [2]"), "no model", "sweep.yaml was edited"),
        (("kit/numbers.py", "2", "None"), "no model", "a stage failed"),
        ("DRIFT", "another model", "nothing that simtune records differs"),
        ("SCORE_DRIFT", "is 13.000001, not 13", "nothing that simtune records differs"),
    ],
)
def test_it_says_plainly_when_the_results_differ(handover, monkeypatch, change, finding, cause):
    handover.run()
    handover.write()
    if isinstance(change, str):
        monkeypatch.setenv(change, "1e-6")
    else:
        edit(handover.bundle / change[0], *change[1:])
    outcome = handover.reproduce()
    assert outcome.status == 1 and finding in outcome.out and "Not reproduced" in outcome.out
    assert cause in outcome.out.partition("Likely cause: ")[2].splitlines()[0]


def test_another_version_is_a_warning_and_a_cause_only_if_results_differ(handover, monkeypatch):
    handover.run()
    handover.write()
    contents = json.loads(handover.files["bundle.json"])
    contents["environment"] |= {"torch": ["1.0"], "processor": ["Abacus"]}
    (handover.bundle / "bundle.json").write_text(json.dumps(contents), encoding="utf-8-sig")
    edit(handover.bundle / "double.py", "= TWO", "= TWO  # a reader's note")
    same = handover.reproduce("--json")
    assert same.json()["causes"] == [] and "and was 1.0 for the bundle" in same.err
    shutil.rmtree(handover.fresh)
    monkeypatch.setenv("DRIFT", "0.5")
    causes = json.loads(handover.reproduce("--json").out)["causes"]
    assert [cause.split(" is ")[0] for cause in causes] == ["torch", "the processor"]


def test_in_the_authors_store_it_says_that_nothing_was_trained(handover):
    record = handover.run()
    handover.write()
    outcome = cli("reproduce", handover.bundle, "--home", handover.home, "--no-ray")
    assert outcome.status == 0 and "already had 1 model from another sweep" in outcome.out
    assert Store(handover.home).read_sweep("mine").updated == record.updated


def test_a_credential_stops_it_until_it_is_taken_out(handover):
    config = {"data": "ten.txt", "note": "sk-" + "a1" * 20}
    handover.run(config=config)
    refused = handover.write()
    assert refused.status == 2 and "config.note looks like a credential" in refused.err
    handover.run({"kit/numbers.py": "TWO = 2\n# password = 'hunter2'\n"})
    refused = handover.write()
    assert refused.status == 2 and "kit/numbers.py:2: this looks like a credential" in refused.err
    assert not handover.bundle.exists() and handover.run().built == {}
    assert handover.write().status == 0


def test_a_library_that_a_plugin_imports_is_among_the_versions(handover):
    import hypothesis

    handover.run({"kit/numbers.py": "import hypothesis, json\nTWO = 2"})
    handover.write()
    assert f"hypothesis=={hypothesis.__version__}\n" in handover.files["requirements.txt"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mine", "--variant", "tow"], "did you mean two?"),
        (["mine", "--seed", 7], "choose from 1"),
        (["0123456789-abcd"], "has a model 0123456789-abcd"),
        (["mien"], "did you mean mine?"),
    ],
)
def test_a_wrong_choice_is_explained(handover, words, message):
    handover.run(variants=VARIANTS)
    outcome = handover.write(*words)
    assert outcome.status == 2 and message in outcome.err


def test_only_finished_results_are_bundled_and_into_no_folder_of_the_users(handover):
    sweep = write_project(handover.project, {"triple.py": "class Part: ..."}, variants=VARIANTS)
    run_here(sweep, handover.home, stop_after=1)
    assert "has not finished" in handover.write().err
    run_here(sweep, handover.home)
    assert "has no result to bundle" in handover.write("mine", "--variant", "three").err
    assert "three seed 1 has no result" in handover.write().err
    assert "is not empty" in handover.write().err
    assert handover.reproduce().status == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "is no bundle"), ("{", "damaged"), ("[]", "damaged"), ('{"format": 9}', "upgrade")],
)
def test_what_is_no_bundle_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "bundle.json").write_text(text)
    outcome = cli("reproduce", tmp_path, "--home", tmp_path / "home")
    assert outcome.status == 2 and message in outcome.err


def test_the_sweep_of_one_model_names_only_the_modules_that_it_uses(handover, monkeypatch):
    model = handover.run(variants=VARIANTS, search=SEARCH).finals[1]
    start = f"{handover.project}/"
    for folder in (handover.project, handover.project.parent):
        monkeypatch.chdir(folder)
        forget_projects(monkeypatch)
        (folder / "one.yaml").write_text(
            cli("show", model.id, "--sweep", "--home", handover.home).out
        )
        sweep = YAML().load(folder / "one.yaml")
        assert sweep["config"] == {"data": f"{start}ten.txt", "part": "triple:Part", "gain": 5}
        modules = [f"{start}{name}.py" for name in ("judge", "mine", "triple")]
        assert sorted(sweep.get("runtime_env", {}).get("py_modules", [])) == modules
        again = run_here(folder / "one.yaml", handover.home)
        assert (again.built, again.finals[0].id) == ({}, model.id)
        (folder / "one.yaml").unlink()
