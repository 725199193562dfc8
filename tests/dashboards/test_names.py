"""Any line of visible text can name a sweep, a variant or a test set, and stays itself."""

import csv
import html
import io
import shlex
import unicodedata

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lab import cli, run_here
from papers import drawn, four, report, table
from simtune.cli.options import command_line
from simtune.names import markdown_text
from simtune_dashboards import formats
from simtune_dashboards.naming import distinct_files, slug, stem_of
from simtune_dashboards.report.fonts import Fonts
from simtune_dashboards.tables import Table

SWEEP = "-[red]हिंदी/a&b"
LONG = "ह" * 254
VARIANTS = ["default", SWEEP, "-x", "'-x", "می\u200cشود", "می شود"]
TESTS = ["café", "a/b", "a&b", "A&B", "mean", "cost and failures", f"{LONG}1", f"{LONG}2"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    run_here(four(SWEEP, variants={name: {} for name in VARIANTS}), home)
    run_here(four("tests", {"tests": TESTS}, variants={"only": {}}), home)
    return home


def test_a_suggested_command_runs_and_its_table_has_every_name(home):
    _, *words = shlex.split(command_line("results", SWEEP, "--seeds", home=str(home)))
    _, _, title, grid, *_ = cli(*words).out.strip().split("\n\n")
    assert title == f"{SWEEP}: test"
    assert [line.split("  ")[0] for line in grid.splitlines()[2::2]] == VARIANTS


def test_variants_stay_apart_in_csv_and_figures(home, tmp_path):
    text = cli("results", "--format", "csv", "--home", home, "--", SWEEP).out
    assert len({row["variant"] for row in csv.DictReader(io.StringIO(text))}) == len(VARIANTS)
    report(home, tmp_path, "--no-mlflow", "--", SWEEP)
    assert drawn(tmp_path, "bleu") == {"default", f"'{SWEEP}", "'-x", "''-x", *VARIANTS[4:]}


def test_a_default_file_lies_in_the_working_folder(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("report", "--no-mlflow", "--home", home, "--", SWEEP).status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["%2D%5Bred%5Dहिंदी%2Fa%26b.html"]


def test_each_test_set_has_its_own_rows_and_files(home, tmp_path):
    command = ("results", "tests", "--home", home)
    rows = cli(*command, "--json", "--split", unicodedata.normalize("NFD", "café")).json()
    assert [row["split"] for row in rows] == ["café"] * 2
    lines = cli(*command, "--format", "markdown").out.splitlines()
    assert len({line.split(" | ")[1] for line in lines if line.startswith("| only")}) == 1 + len(
        TESTS
    )
    report(home, tmp_path, "tests", "--no-mlflow")
    files = list((tmp_path / "paper" / "tables").glob("tests-*.tex"))
    titles = {path.read_text("utf-8").splitlines()[0] for path in files}
    assert titles == {f"% tests: {name}" for name in [*TESTS, "mean of the test sets"]}
    assert len({path.name.casefold() for path in files}) == len(TESTS) + 2
    assert "Attempts" in table(tmp_path, "tests-cost-and-failures-2")[0]


@given(st.lists(st.text("aA-2/é" + "ह", min_size=1, max_size=4) | st.just(LONG), max_size=8))
def test_no_two_files_share_a_name(names):
    stems = distinct_files([slug(name) for name in names])
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all(len(stem.encode()) < 250 and "/" not in stem for stem in stems)


def test_no_two_lists_of_sweeps_share_a_file():
    lists = [["a", "b"], ["a+b"], ["a%2Bb"], [LONG, "1"], [LONG, "2"], [LONG, f"{LONG}1"]]
    stems = set(map(stem_of, lists))
    assert (
        len(stems) == len(lists) and "a+b" in stems and max(len(s.encode()) for s in stems) <= 200
    )


def test_latex_and_markdown_merge_no_signs():
    shown = Table("t", ["name"], [["a--b"], ["a–b"], ["a  b"]], 1, ["- x and y: apart."])
    assert formats.to_latex(shown).splitlines()[6:9] == [r"a-{}-b \\", r"a--b \\", r"a {} b \\"]
    assert formats.to_markdown(shown).endswith("| a &nbsp;b |\n\n\\- x and y: apart.\n")


@given(st.lists(st.sampled_from([*"a1é \n-+.)_*#`[]<>|&~$\\!=:", "__", "--", "1. "]), max_size=6))
@example(["---"])
@example(["1."])
@example(["__a__ ", "a_b_c"])
@example(["a", "   ", "#"])
def test_a_markdown_parser_reads_a_name_as_it_was_typed(parts):
    name = "".join(parts)
    typed = name.replace("\n", " ").strip()
    assume(typed)
    parser, text = MarkdownIt("commonmark").enable(["table", "strikethrough"]), markdown_text(name)
    for page, tag in ((text, "p"), (f"# {text}", "h1"), (f"| {text} |\n|---|", "th")):
        shown = parser.render(page).replace("\N{NO-BREAK SPACE}", " ")
        assert f"<{tag}>{html.escape(typed, quote=False)}</{tag}>" in shown


def test_a_letter_that_no_font_has_is_spelt_out_in_a_figure():
    assert Fonts(["é\U000e0fff"]).legible("é\U000e0fff") == "é<U+E0FFF>"
