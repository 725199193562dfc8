"""`simtune sample`, out and back in."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from lab import cli, run_here
from simtune import InputError
from simtune_dashboards.judgement import read_answers

ID = "s1n100x0123456789"


def sample(scored, *options):
    return cli("sample", "made-up", "--home", scored.home, *options)


@pytest.fixture(scope="module")
def rows(scored):
    path = scored.folder / "sample.csv"
    assert sample(scored, "--output", path, "--sentences", 500, "--latency", 3).status == 0
    header, *rows = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
    return [header, *([*row[:4], "yes" if "unicorn" in row[3] else "no", ""] for row in rows)]


def saved(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def test_a_sample_is_seeded_and_blind_and_its_text_stays_text(scored, rows, tmp_path):
    texts = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        sample(scored, "--output", tmp_path / name, "--sentences", 20, "--seed", seed)
        texts.append((tmp_path / name).read_text("utf-8"))
    assert texts[0] == texts[1] != texts[2]
    assert "baseline" not in texts[0] and "better" not in texts[0]
    assert len({row[1] for row in csv.reader(io.StringIO(texts[0]))}) == 1 + 20
    assert {row[1] for row in rows if "SUM" in row[1]} == {f"'{scored.sources[0]}"}
    assert sample(scored, "--output", tmp_path / "a").status == 2
    assert (tmp_path / "a").read_text("utf-8") == texts[0]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"delimiter": ";", "encoding": "cp1252"},
        {"delimiter": "\t", "encoding": "gbk", "lineterminator": "\n"},
        {"quoting": csv.QUOTE_ALL, "encoding": "utf-8-sig", "lineterminator": "\r"},
    ],
)
def test_answers_give_each_systems_rate_however_they_were_saved(scored, rows, tmp_path, form):
    shouted = [[row[4].upper(), *row[:4]] for row in rows[1:]][::-1]
    table = (
        [["My sample"], [], ["Hallucinated ", *rows[0][:4]], *shouted, [""] * 5] if form else rows
    )
    found = sample(scored, "--read", saved(tmp_path / "f.csv", table, **form), "--json").json()
    assert [row["system"] for row in found][:2] == ["baseline at latency 3", "better at latency 3"]
    for row, name in zip(found, ("baseline", "better", scored.odd), strict=True):
        count = sum("unicorn" in text for text in scored.outputs[name, 3])
        low, high = stats.binomtest(count, 120).proportion_ci(method="wilson")
        assert [row[key] for key in ("judged", "rate", "low", "high")] == approx(
            [120, count / 1.2, 100 * low, 100 * high]
        )


def test_a_blank_answer_is_not_a_no(scored, rows, tmp_path):
    only_yes = [[*row[:4], row[4].replace("no", "")] for row in rows]
    outcome = sample(scored, "--read", saved(tmp_path / "f.csv", only_yes))
    assert "100.0" in outcome.out and "have no answer, and are left out" in outcome.out
    stranger = [*rows, [f"{rows[1][0][:-10]}0123456789", "", "", "", "yes"]]
    assert (
        "is not in this sample" in sample(scored, "--read", saved(tmp_path / "g.csv", stranger)).err
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"id,hallucinated\n{ID},maybe\n", ":2: hallucinated is 'maybe'"),
        (f"id,hallucinated\n{ID},yes\n{ID},no\n", ":3: .* two answers"),
        ("id,hallucinated\n17,yes\n", ":2: '17' is not an id"),
        (f"id,source,hallucinated\n{ID},a,no,yes\n", ":2: more cells"),
        (f"id,hallucinated\n{ID},\n", "has no answers"),
        (f"{ID},yes\n", "has no header"),
    ],
)
def test_an_unclear_file_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_answers(tmp_path / "f.csv")


@given(
    st.lists(
        st.tuples(st.text(st.characters(codec="utf-8")), st.booleans()), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
)
def test_no_sentence_can_move_an_answer(tmp_path_factory, items, delimiter):
    rows = [
        [f"{ID[:-1]}{n}", text, "yes" if flag else "no"] for n, (text, flag) in enumerate(items)
    ]
    path = saved(
        tmp_path_factory.getbasetemp() / "any.csv",
        [["id", "source", "hallucinated"], *rows],
        delimiter=delimiter,
        quoting=csv.QUOTE_ALL,
    )
    assert list(read_answers(path).values()) == [flag for _, flag in items]


def test_a_latency_that_is_no_number_is_refused(scored, tmp_path):
    said = sample(scored, "--output", tmp_path / "s.csv", "--latency", "nan")
    assert said.status == 2 and "give an AL" in said.err


def test_an_empty_output_has_no_say_in_the_automatic_rate(scored, tmp_path):
    invented = ["", "unicorn unicorn"] * (len(scored.sources) // 2)
    (tmp_path / "out").write_text("".join(f"{line}\n" for line in invented))
    variants = {"terse": {"outputs": {"hypothesis": str(tmp_path / "out")}}}
    run_here(scored.sweep | {"name": "terse", "variants": variants}, scored.home)
    command, path = ("sample", "terse", "--home", scored.home), tmp_path / "s.csv"
    cli(*command, "--output", path, "--sentences", 500)
    header, *rows = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
    saved(path, [header, *([*row[:4], "no"] for row in rows)])
    [found] = cli(*command, "--read", path, "--json").json()
    assert (found["judged"], found["phs"]) == (len(invented), 100)
