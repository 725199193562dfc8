"""Tables of published numbers: how they are read and kept. All sources here are made up."""

import csv
import io
import random
import runpy
import shutil
from pathlib import Path

import pytest

from lab import cli, run_here, sweep_of, write_sweep
from simtune import InputError
from simtune.recipe import Metric
from simtune.search.layout import Layout
from simtune.store.store import Store
from simtune.stored import read_sweep, result_rows
from simtune.sweep.cited_table import cited_rows, read_table_text
from simtune.sweep.load import Sweep
from simtune.sweep.packing import PackedSweep, unpack

METRICS = {
    "bleu": Metric("BLEU", "max", bounds=(0, 100)),
    "al": Metric("AL", "min", latency=True),
    "csd": Metric("CSD×1000", "min", scale=1000),
}
CLEAN = "system,setting,al,bleu\nLantern,1,-0.5,20.10\nLantern,3,2.5,\nMoth é,,,31\n"
ROWS = [
    ("Lantern", "1", {"al": "-0.5", "bleu": "20.10"}),
    ("Lantern", "3", {"al": "2.5"}),
    ("Moth é", "", {"bleu": "31"}),
]
SOURCE = {"file": "theirs.csv", "citation": "A. Nobody (2999), Table 0"}


def rows_of(content, folder):
    path = folder / "t.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    found = cited_rows(read_table_text(path), Path("t.csv"), METRICS)
    return [(row.system, row.setting, row.numbers) for row in found]


def numbers(tables):
    return {name: [row.numbers for row in table.rows] for name, table in tables.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("-", "−").replace("é", "e\u0301"),
        "Table 0,,,\n\n" + CLEAN.replace("\n", ",\n") + ",,,\n",
        'System, Setting, AL, BLEU\n"Lantern", 1, -0.5, 20.10\nLantern,3,2.5,–\nMoth é ,-,N/A,31',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert rows_of(content, tmp_path) == ROWS


def test_a_name_has_the_unit_of_the_json_and_a_label_that_of_tables(tmp_path):
    expected = [("", "", {"csd": "12.3"})]
    assert rows_of("csd\n0.0123", tmp_path) == rows_of("CSD×1000\n12.3", tmp_path) == expected


def test_random_tables_come_back_with_every_digit():
    rng = random.Random(0)
    for _ in range(200):
        names = ["".join(rng.choices('ab猫,;"=', k=5)) + str(n) for n in range(rng.randint(1, 6))]
        scores = [f"{rng.uniform(0, 100):.{rng.randint(0, 4)}f}" for _ in names]
        text, order = io.StringIO(), rng.choice([1, -1])
        lines = [line[::order] for line in [("system", "bleu"), *zip(names, scores, strict=True)]]
        csv.writer(text, delimiter=rng.choice(",;\t")).writerows(lines)
        rows = cited_rows(text.getvalue(), Path("t.csv"), METRICS)
        assert [(r.system, r.numbers["bleu"]) for r in rows] == list(
            zip(names, scores, strict=True)
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header names a metric"),
        ("Lantern,20.1", "no header names a metric"),
        ("system,bleu\n", "0 rows"),
        ("system,setting\na,1", "t.csv:1: no column is a metric"),
        ("system,blue\na,1", "t.csv:1: the column 'blue' .* did you mean bleu"),
        ("bleu,BLEU\n1,1", "two columns give bleu"),
        ("system,CSD\na,12.3", "unit of CSD .* CSD×1000"),
        ("system,bleu\na,25,6", "t.csv:2: its cells do not line up"),
        ("system,al,bleu\na,25", "t.csv:2: its cells do not line up"),
        ("system;al\na;1,234", "t.csv:2: .*thousands or decimals"),
        ("system,bleu\na,25.6 ± 0.2", "t.csv:2: bleu = .*not a number"),
        ("system,bleu\na,nan", "not a number"),
        ("system,bleu\na,256", "never above 100"),
        ("system,bleu\na,-", "no number"),
        ("system,al,bleu\na,1,2\n,2,3", "t.csv:3: no system"),
        ("system,al,bleu\na,1,2\na,1.0,3", "t.csv:3: nothing tells this row from line 2"),
        ("a,1\nsystem,bleu\nb,2", "t.csv:1: numbers above the header"),
        ('bleu,system\n1,"a\n2,b\n', "one line"),
        ("system,bleu\né,1".encode("cp1252"), "not UTF-8"),
        ("system,bleu\na,1".encode("utf-16-le"), "not UTF-8"),
        pytest.param("bleu\n" + "1\n" * 40_000, "64 KiB", id="large"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        rows_of(content, tmp_path)


@pytest.mark.parametrize(
    ("entry", "tests", "message"),
    [
        ("theirs.csv", ["test"], "each table has a name"),
        ({"file": "theirs.csv"}, ["test"], r"published\.Nobody\.citation: missing"),
        (SOURCE | {"citation": " "}, ["test"], "say who published"),
        (SOURCE | {"file": "other.csv"}, ["test"], r"\.file = .*there is no file"),
        (SOURCE, ["news", "talks"], "several test sets.*news, talks"),
        (SOURCE | {"split": "new"}, ["news", "talks"], "did you mean news"),
        (SOURCE | {"beside": "defalt"}, ["test"], "did you mean default"),
    ],
)
def test_a_source_is_checked_before_any_work(tmp_path, entry, tests, message):
    (tmp_path / "theirs.csv").write_text("quality\n7\n")
    config = {"tests": dict.fromkeys(tests, 100)}
    path = write_sweep(tmp_path, config=config, published={"Nobody": entry})
    with pytest.raises(InputError, match=rf"lab.yaml:\d+: .*{message}"):
        Layout(Sweep(path))


def test_they_build_nothing_and_sway_no_search(tmp_path):
    search = {"trials": 3, "space": {"boost.weight": {"low": 0, "high": 1}}}
    before = run_here(write_sweep(tmp_path, search=search), tmp_path)
    path = write_sweep(tmp_path, search=search, published={"Nobody": SOURCE})
    for text, kept in (("quality\n999", {"quality": "999"}), ("lag\n-9", {"lag": "-9"})):
        (tmp_path / "theirs.csv").write_text(text)
        after = run_here(path, tmp_path, ["published.Nobody.citation=Nobody (3000)"])
        assert (after.built, after.overrides, after.trials) == ({}, [], before.trials)
        assert result_rows(after) == result_rows(before)
        stored = read_sweep("lab", tmp_path).published
        assert numbers(stored) == {"Nobody": [kept]}
        assert stored["Nobody"].citation == "Nobody (3000)"


@pytest.mark.parametrize("options", [(), ("--no-data",)])
def test_they_travel_with_extends_and_submit(tmp_path, monkeypatch, options):
    monkeypatch.delenv("SIMTUNE_HOME")
    laptop = tmp_path / "laptop"
    for folder, quality in (("lab", 1), ("mine", 2)):
        (laptop / folder).mkdir(parents=True)
        (laptop / folder / "theirs.csv").write_text(f"quality\n{quality}\n")
    write_sweep(laptop / "lab", published=dict.fromkeys(["Kept", "Dropped", "Replaced"], SOURCE))
    own = {"Dropped": None, "Replaced": SOURCE, "Added": SOURCE}
    path = write_sweep(laptop / "mine", extends="../lab/lab.yaml", published=own)
    expected = {"Kept": [{"quality": "1"}]} | {n: [{"quality": "2"}] for n in ("Replaced", "Added")}
    assert numbers(Sweep(path).published.records) == expected
    assert Sweep(sweep_of(extends=str(path), published=None)).published.records == {}
    assert cli("submit", path, "--script", tmp_path / "job.py", *options).status == 0
    packed = PackedSweep.model_validate(runpy.run_path(str(tmp_path / "job.py"))["SWEEP"])
    shutil.rmtree(laptop)
    there = unpack(packed, Store(tmp_path / "home"), tmp_path / "scratch", ())
    assert numbers(there.published.records) == expected
