"""Reading a sweep file: YAML 1.2, `--set`, and what is said about bad input."""

import contextlib
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lab import cli, qualities, run_here, write_sweep
from simtune import InputError
from simtune.sweep.load import Sweep
from simtune.sweep.reader import apply_override, parse_sweep, read_sweep_text
from simtune.sweep.tree import Node, Place, nest

HEAD = "trainable: lab.recipe:Lab\nconfig:\n  note: x\n"
SEARCH = "search:\n  trials: 2\n"
SPACE = f"{SEARCH}  space:\n"
WEIGHT = f"{SPACE}    boost.weight: {{low: 0, high: 1}}\n"

# What follows the three lines of HEAD; the line, key and value to be named; and the remedy.
BAD = [
    ("seed: 1", "4: seed = 1", "did you mean seeds?"),
    ("  train.step: 2", "4: config.train.step = 2", "did you mean steps?"),
    ("  train:\n    steps: 2\n    rat: 1", "6: config.train.rat = 1", "did you mean rate?"),
    ("  note: y", '4: config.note = "y"', "given twice, first at sweep.yaml:3"),
    ("  train: {rate: 1}\n  train.rate: 2", "5: config.train.rate = 2", "given twice"),
    ("config: {}", "4: config = {}", "given twice"),
    ("  train.steps: 0", "4: config.train.steps = 0", "greater than or equal to 1"),
    ("  train.steps: 2,000", '4: config.train.steps = "2,000"', "without separators"),
    ("  train.steps: 2.5", "4: config.train.steps = 2.5", "integer"),
    ("  train.steps: true", "4: config.train.steps = true", "give a value"),
    ("  train.steps:", "4: config.train.steps = null", "integer"),
    ("  train.rate: 0,5", '4: config.train.rate = "0,5"', "with a point"),
    ("  train.rate: .nan", "4: config.train.rate = NaN", "finite"),
    ("  train.rate: !!float x", '4: config.train.rate = "x"', "not a valid float"),
    ("  boost.enabled: !!bool x", '4: config.boost.enabled = "x"', "not a valid bool"),
    ("  train: 5", "4: config.train = 5", "expected a mapping"),
    ("  rule: fxed", '4: config.rule = "fxed"', "did you mean fixed?"),
    ("  data: absent.txt", '4: config.data = "absent.txt"', "relative to the sweep file"),
    ("  data: !include x", '4: config.data = "x"', "not supported"),
    ("\ttrain: {}", "4: not valid YAML", "indent with spaces"),
    ("name:\xa0x\nseeds: [1]", "5: not valid YAML", "special space '\\xa0' on line 4"),
    ("```", "4: not valid YAML", "Markdown fence"),
    ("seeds: [1, 2\nname: x", "5: not valid YAML", "from line 4"),
    ("grid:\n  train.rate: []", "5: grid.train.rate = []", "empty axis"),
    ("grid:\n  train.rate:", "5: grid.train.rate = null", "empty axis"),
    ("grid:\n  train.rate: 0", "5: grid.train.rate = 0", "write it as [a, b]"),
    ("grid:\n  train.rate: [1, 1.0]", "5: grid.train.rate = 1.0", "given twice"),
    ("grid:\n  train.steps:\n  - 1\n  - 0", "7: grid.train.steps = 0", "greater than"),
    ("grid:\n  train.rat: [1]", "5: grid.train.rat = 1", "did you mean rate?"),
    ("variants:\n  a: {boost.wait: 1}", "5: variants.a.boost.wait = 1", "unknown key"),
    ("variants:\n  base:\n  a: {against: bse}", '6: variants.a.against = "bse"', "mean base?"),
    ("variants:\n  a: {only: {rule: [x]}}", '5: variants.a.only.rule = ["x"]', "no point"),
    ("variants: [a, b]", '4: variants = ["a", "b"]', "expected a mapping"),
    ('variants:\n  "": {}', "5: variants = {}", "rename it"),
    (
        f"{SPACE}    boost.weight: {{low: 0, high: 1, log: true}}",
        "7: search.space.boost.weight.low = 0",
        "needs low > 0",
    ),
    (
        f"{SPACE}    boost.weight: {{low: 2, high: 1}}",
        '7: search.space.boost.weight = {"low": 2, "high": 1}',
        "swap low and high",
    ),
    (f"{SPACE}    boost.weight: [1, 2]", "7: search.space.boost.weight = [1, 2]", "{values: "),
    (f"{SPACE}    boost.weight: {{values: []}}", "7: search.space.boost.weight.values", "empty"),
    (f"{SPACE}    boost.weigt: {{values: [1]}}", "7: search.space.boost.weigt", "mean weight?"),
    (f"{SPACE}    boost.weight: {{low: -1, high: 1}}", "7: search.space.boost.weight = -1", "0"),
    (f"{SPACE}    boost.parts: {{subset: [a, z]}}", '7: search.space.boost.parts = "z"', "'c'"),
    (
        f"{SPACE}    boost.parts: {{values: [[a]], empty: true}}",
        "7: search.space.boost.parts.empty = true",
        "only a subset",
    ),
    (f"{WEIGHT}  sampler: grid", "7: search.space.boost.weight", "list {values"),
    (f"{WEIGHT}  variant: defualt", '8: search.variant = "defualt"', "did you mean default?"),
    (f"{WEIGHT}  latency: 5\nevaluate: {{latency: [1, 2]}}", "8: search.latency = 5", "choose"),
    (f"{WEIGHT}  at: {{train.stps: 1}}", "8: search.at.train.stps = 1", "did you mean steps?"),
    (f"{WEIGHT}grid: {{boost.weight: [1]}}", "7: search.space.boost.weight", "keep one"),
    (f"{SEARCH}  objectives: {{qualty: max}}", "6: search.objectives.qualty", "mean quality?"),
    (f"{SEARCH}  objectives: {{cost: low}}", '6: search.objectives.cost = "low"', "'min'"),
    (f"{SEARCH}  constraints: {{lag: {{min: 2, max: 1}}}}", "6: search.constraints.lag", "swap"),
    (
        f"{SEARCH}  objectives: {{quality: max, cost: min}}\n  pruner: median",
        '7: search.pruner = "median"',
        "single objective",
    ),
    ("search: {sampler: tpe}", "4: search.trials", "budget"),
    ("seeds: [1, 1]", "4: seeds = [1, 1]", "must differ"),
    ("seeds: []", "4: seeds = []", "at least one"),
    ("seeds: 3", "4: seeds = 3", "expected a list"),
    ("evaluate:\n  metrics: [cost, lagg]", '5: evaluate.metrics = "lagg"', "did you mean lag?"),
    ("name: ../up", '4: name = "../up"', "cannot name a folder"),
    ("resources: {gpu: 2}", "4: resources.gpu = 2", "less than or equal to 1"),
    ("runtime_env: {py_module: [x]}", "4: runtime_env.py_module", "did you mean py_modules?"),
    ("runtime_env: {py_modules: [x]}", '4: runtime_env.py_modules = ["x"]', "there is no"),
    ("runtime_env: {env_vars: {A: 1}}", "4: runtime_env.env_vars", '{NAME: "1"}'),
]


@pytest.fixture
def refused(tmp_path, monkeypatch):
    """Runs a sweep file that must be refused before anything starts, and gives the message."""
    monkeypatch.chdir(tmp_path)

    def run(content, *more):
        (tmp_path / "sweep.yaml").write_bytes(content.encode() if type(content) is str else content)
        outcome = cli("run", "sweep.yaml", "--home", "home", "--json", *more)
        assert (outcome.status, outcome.out) == (2, "")
        assert not list(tmp_path.glob("home/stages")) + list(tmp_path.glob("home/sweeps/*/*"))
        return outcome.err

    return run


@pytest.mark.parametrize(("text", "place", "remedy"), BAD, ids=[case[1] for case in BAD])
def test_bad_input_is_named_by_file_line_key_and_value(refused, text, place, remedy):
    (message,) = refused(f"{HEAD}{text}\n").splitlines()
    assert message.startswith(f"error: sweep.yaml:{place}")
    assert remedy in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "sweep.yaml:1: a sweep is a mapping"),
        ("- a", "sweep.yaml:1: a sweep is a mapping"),
        ("config: {}", "sweep.yaml:1: trainable: missing"),
        ("trainable: kd-simt\nconfig: {}", "did you mean kd_simt?"),
        ("trainable: absent:Lab\nconfig: {}", "cannot import absent"),
        ("trainable: lab.recipe:Lb\nconfig: {}", "has no Lb"),
        ("trainable: lab.recipe:Train\nconfig: {}", "not a recipe"),
        (f"{HEAD}---\n{HEAD}", "sweep.yaml:4: not valid YAML"),
        ("config: &a {x: *a}", "an alias holds itself"),
        (f"{HEAD}# für".encode("latin-1"), "sweep.yaml:4: not UTF-8"),
    ],
)
def test_a_file_that_is_no_sweep_is_refused(refused, content, message):
    assert message in refused(content)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--set", "config.train.stps=5", "--set: config.train.stps = 5: unknown key; did you mean"),
        ("--set", "train.steps=5", "--set: train"),
        ("--set", "config.train.steps", "write it as KEY=VALUE"),
        ("--set", "seeds=[1,", "--set: not valid YAML"),
        ("--rerun", "trainig", "did you mean training?"),
        ("--home", "gs://bucket/x", "give a folder, or s3://"),
        ("--home", "sweep.yaml", "cannot write"),
    ],
)
def test_a_bad_option_is_refused(refused, option, value, message):
    assert message in refused(HEAD, option, value)


def test_a_name_that_the_locale_cannot_give_a_folder_is_refused(refused, monkeypatch):
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")
    assert "set PYTHONUTF8=1" in refused(f"{HEAD}name: Größe")


def test_a_missing_sweep_file_is_refused_with_the_nearest_name():
    outcome = cli("plan", "quickstrat")
    assert outcome.status == 2 and "did you mean quickstart?" in outcome.err


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "sweep.yaml"

    def plain(text):
        path.write_bytes(text.encode())
        return parse_sweep(path, read_sweep_text(path)).plain()

    return plain


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-4", 0.0001), ("1E3", 1000.0), (".5", 0.5), ("-2", -2), ("010", 10), ("0x10", 16)],
        *[("no", "no"), ("on", "on"), ("y", "y"), ("false", False), ("TRUE", True), ("~", None)],
        *[("13a", "13a"), ("1:30", "1:30"), ("2024-01-02", "2024-01-02"), ("'1e-4'", "1e-4")],
    ],
)
def test_files_and_set_are_yaml_1_2(read, text, value):
    by_option = apply_override(Node({}, Place("test")), f"key={text}").plain()
    for found in (read(f"key: {text}"), by_option):
        assert (found["key"], type(found["key"])) == (value, type(value))


def test_keys_are_text_and_anchors_merge(read):
    text = "no: &a {x: 1, y: 2}\n0.10: {<<: *a, y: 3}\n"
    assert read(text) == {"no": {"x": 1, "y": 2}, "0.10": {"x": 1, "y": 3}}


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read("\ufeff" + HEAD.replace("\n", "\r\n")) == read(HEAD)


def test_set_reaches_each_section_and_the_last_one_wins(tmp_path):
    path = write_sweep(
        tmp_path,
        config={"train.steps": 9, "rule": "fixed"},
        variants={"first": {"boost.enabled": False}, "second": {}},
        search={"sampler": "grid", "space": {"boost.weight": {"values": [1]}}},
    )
    overrides = [
        "config.train.steps=5",
        "config.train.steps=2",
        "config.rule.wait=10",
        "variants.first={boost.enabled: false, train.rate: 3}",
        "search.space.boost.weight.values=[4]",
    ]
    found = qualities(run_here(path, tmp_path, overrides))
    assert list(found.items()) == [("first", 111 + 2 * 3), ("second", 111 + 2 * 5)]


def test_a_set_that_every_cell_overrides_gets_a_warning(tmp_path):
    path = write_sweep(tmp_path, grid={"train.rate": [1, 2]})
    (warning,) = Sweep(path, ["config.train.rate=3", "config.train.steps=2"]).warnings
    assert warning.startswith("--set: config.train.rate = 3: no effect")


texts = st.text(st.characters(max_codepoint=0xD7FF), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(texts, v), max_leaves=8)


@given(st.dictionaries(texts, values, max_size=3))
def test_any_json_reads_as_itself(read, content):
    assert json.dumps(read(json.dumps(content))) == json.dumps(content)


pieces = [
    "a",
    "1",
    "0x",
    "0o",
    "_",
    ".",
    "e",
    "-",
    "+",
    ": ",
    "- ",
    "? ",
    " ",
    "\n",
    "\t",
    ",",
    "#",
]
pieces += [*"[]{}'\"\\|>%=", "&a ", "*a", "<<", "!!int ", "!!bool ", "!!null ", "!x ", "---", "\0"]


@given(st.lists(st.sampled_from(pieces), max_size=10).map("".join))
@example("0x_")
@example("!!int ''")
@example('"\\UFFFFFFFF"')
@example("1\n...\n%YAML 1.7\n---\n")
@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.ReusedAnchorWarning")
def test_any_text_is_read_or_refused_but_never_a_crash(read, text):
    for content in (text, f"key: {text}"):
        with contextlib.suppress(InputError):
            read(content)


key_paths = st.tuples(*[st.sampled_from("ab")] * 3)


@given(
    st.dictionaries(key_paths, st.tuples(st.booleans(), st.booleans())),
    key_paths,
    st.integers(1, 3),
)
def test_set_changes_one_key_however_the_file_spells_its_keys(spellings, path, depth):
    written, expected = {}, {}
    for number, ((a, b, c), (first, second)) in enumerate(spellings.items()):
        *above, last = f"{a}{'./'[first]}{b}{'./'[second]}{c}".split("/")
        level = written
        for name in above:
            level = level.setdefault(name, {})
        level[last] = expected.setdefault(a, {}).setdefault(b, {})[c] = number
    *above, last = path[:depth]
    level = expected
    for name in above:
        level = level.setdefault(name, {})
    level[last] = 99
    changed = apply_override(Node.of(written, Place("file")), f"{'.'.join(path[:depth])}=99")
    assert nest(changed).plain() == expected
