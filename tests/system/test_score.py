import json

import pytest
import sacrebleu
from pytest import approx

from lab import cli
from simtune_trainables.data.toy import toy_pairs

FILES = {
    "source": "der hund malt den ball.\ndie frau sieht das buch.\nder mann.\n",
    "hypothesis": "the dog paints the lamp.\nthe woman sees the book.\n\n",
    "reference": "the dog paints the ball.\nthe woman sees the book.\nthe man.\n",
    "delays": "1 2 3 4 5\n2 2 2 5 5\n\n",
}


@pytest.fixture
def score(tmp_path):
    def run(*options, **changes):
        files = {name: text for name, text in (FILES | changes).items() if text is not None}
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        return cli("score", *(f"--{name}={tmp_path / name}" for name in files), *options)

    return run


def test_corpus_and_sentence_scores(score):
    found = score("--json").json()
    texts = FILES["hypothesis"].splitlines(), [FILES["reference"].splitlines()]
    assert found["bleu"] == approx(sacrebleu.corpus_bleu(*texts).score)
    assert [sentence["al"] for sentence in found["sentences"]] == [1, (2 + 1 + 0 + 2) / 4, None]
    assert (found["al"], found["empty"]) == approx((1.125, 100 / 3))
    assert "hr" not in found and "tok:13a" in score().out


def test_files_from_windows_score_alike(score):
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") + "\r\n" for name, text in FILES.items()}
    assert score("--json", **saved).json() == score("--json").json()


def test_hr_with_our_aligner_and_with_given_links(score, tmp_path):
    for index, name in enumerate(("de", "en")):
        (tmp_path / name).write_text("\n".join(pair[index] for pair in toy_pairs("valid")))
    ours = score("--json", "--aligner=ibm2", "--align-on", tmp_path / "de", tmp_path / "en").json()
    given = score("--json", aligner="0-0 1-1 2-2 3-3\n0-0 1-1 2p2 3-3 4-4\n\n").json()
    for found in (ours, given):
        assert [sentence["hr"] for sentence in found["sentences"]] == [20, 0, None]
        assert (found["hr"], found["hr_prefix"], found["phs"]) == (10, 20, 0)


def test_unspaced_text_counts_in_characters(score):
    files = {"source": "我爱你。\n", "hypothesis": "I love you.\n", "reference": "I love you.\n"}
    result = score("--json", **files, delays="1 2 4\n")
    assert (
        result.json()["al"] == approx((1 + 2 - 4 / 3 + 4 - 8 / 3) / 3)
        and "characters" in result.err
    )
    chinese = score(
        "--json", source="a\n", hypothesis="我爱你们。\n", reference="我爱你们！\n", delays=None
    )
    assert chinese.json()["bleu"] > 50 and "tok:zh" in chinese.json()["signatures"]["bleu"]


INSTANCE = {"index": 0, "prediction": "a b", "delays": [1, 2], "source": "x y", "source_length": 2}


def log(*changes):
    lines = "".join(json.dumps(INSTANCE | change) + "\n" for change in changes)
    return dict.fromkeys(FILES) | {"instances": lines}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hypothesis": "one\n"}, "unequal length"),
        ({"hypothesis": None}, "--source and --hypothesis"),
        ({"delays": "1 2 3 4 5\n2 2 2 5\n\n"}, "delays:2: 4 delays for 5 output words"),
        ({"delays": "1 2 3 4 6\n2 2 2 5 5\n\n"}, "delays:1: a delay of 6"),
        ({"delays": "1 2 3 2 5\n2 2 2 5 5\n\n"}, "delays:1: a delay of 2 after 3"),
        ({"delays": "1 2 nan 4 5\n2 2 2 5 5\n\n"}, "delays:1: a delay of nan"),
        ({"delays": "1,2,3,4,5\n2 2 2 5 5\n\n"}, "with spaces between"),
        ({"delays": "1 2 3 4 5\n"}, "1 lines for 3 sentences"),
        ({"aligner": "1-1 5-5\n\n\n"}, "aligner:1: 5-5 is not a link"),
        (log({}, {}), "instances:2: index 0 is given twice"),
        (log({"source": ["x.wav"]}), "instances:1: source"),
        (log({"source_length": 1800}), "only text-to-text"),
        (log({"delays": [1]}), "instances:1: 1 delays for 2"),
    ],
)
def test_bad_input_says_where_and_what_to_do(score, changes, message):
    result = score(**changes)
    assert result.status == 2 and message in result.err


def test_an_aligner_that_learnt_other_units_is_refused(score, tmp_path):
    (tmp_path / "zh").write_text("我们 喜欢 这个 城市\n", "utf-8")
    (tmp_path / "en").write_text("we like this city\n")
    files = {
        "source": "我们喜欢这个城市\n",
        "hypothesis": "we\n",
        "reference": None,
        "delays": None,
    }
    said = score("--align-on", tmp_path / "zh", tmp_path / "en", **files)
    assert said.status == 2 and "learnt the source in words" in said.err
