import collections
import itertools
import json
import os
import sys

import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from lab import cli, run_here
from simtune import InputError
from simtune.stored import result_rows
from simtune_trainables.data.toy import toy_pairs
from translation.stages import small_corpus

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
    assert result.json()["al"] == approx((1 + 2 - 4 / 3 + 4 - 8 / 3) / 3)
    assert result.json()["latency_unit"] == "source character, target word"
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
        (log({"delays": [1, 3]}), "instances:1: a delay of 3"),
        (log({"prediction": "abc", "delays": [1, 2, 2]}), "--eval-latency-unit word"),
        ({"hypothesis": log({}, {"index": 1}, {"index": 2})["instances"]}, "leave"),
        (log({}) | {"instances": None, "source": "z\n", "hypothesis": log({})["instances"]}, "'z'"),
        ({"reference": FILES["source"]}, "hold the same text"),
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


def test_an_aligner_that_learnt_characters_judges_words(score, tmp_path):
    (tmp_path / "zh").write_text("我们喜欢\n城市\n", "utf-8")
    (tmp_path / "en").write_text("we like\ncity\n")
    files = {"source": "我们 喜欢 城市\n", "hypothesis": "we like city lamps\n"}
    options = "--json", "--align-on", tmp_path / "zh", tmp_path / "en"
    found = score(*options, **files, reference="we like city\n", delays=None).json()
    assert (found["hr"], found["hr_reference"]) == (25, 0)
    assert found["aligner"] == "IBM-2, trained on 2 pairs"


def test_an_aligner_that_cannot_judge_says_so(score, tmp_path):
    (tmp_path / "de").write_text("Steuern stiegen\n")
    (tmp_path / "en").write_text("taxes rose\n")
    result = score("--json", "--align-on", tmp_path / "de", tmp_path / "en")
    # Only "ball" links, as the same string on both sides.
    expected = [None, None, approx((80 + 100 + 100) / 3)]
    assert [result.json()[name] for name in ("hr", "phs", "hr_reference")] == expected
    assert "mbert" in result.err and "aligner.train" in result.json()["warning"]


def test_every_file_can_be_a_pipe(score):
    files, ends = FILES | {"aligner": "0-0 1-1\n0-0\n\n"}, {}
    for name, text in files.items():
        ends[name], writing = os.pipe()
        os.write(writing, text.encode())
        os.close(writing)
    piped = cli("score", "--json", *(f"--{name}=/dev/fd/{end}" for name, end in ends.items()))
    for end in ends.values():
        os.close(end)
    assert piped.json() == score("--json", **files).json()


def test_moses_gives_the_bleu_of_tokenised_text(score):
    plain = {
        "hypothesis": "She didn't see Mr. Li's dog.\n",
        "reference": "she didn't see Li's dog.\n",
    }
    split = ["she didn 't see mr. li 's dog ."], [["she didn 't see li 's dog ."]]
    expected = sacrebleu.corpus_bleu(*split, tokenize="none").score
    rest = {"source": "a\n", "delays": None}
    found = score("--json", "--tokenize=moses", "--lowercase", **plain, **rest).json()
    assert found["bleu"] == approx(expected) and "lc|eff:no|tok:moses-en" in found["bleu_signature"]

    tokens = {"hypothesis": split[0][0] + "\n", "reference": split[1][0][0] + "\n"}
    for name in ("none", "moses"):
        kept = score("--json", "--keep-tokenized", f"--tokenize={name}", **tokens, **rest)
        assert kept.json()["bleu"] == approx(expected)
    mixed = score("--keep-tokenized", **tokens | {"reference": plain["reference"]}, **rest)
    assert mixed.status == 2 and "one is tokenised and another is not" in mixed.err


def test_a_tokenizer_names_the_extra_that_it_needs(score, monkeypatch):
    monkeypatch.setitem(sys.modules, "MeCab", None)
    assert "pip install '.[ja]'" in score("--tokenize=ja-mecab").err
    assert "13a" in score("--tokenize=13b").err


def test_a_gap_in_a_reference_is_no_reference_of_length_0(score, tmp_path):
    (tmp_path / "first").write_text("\n\nthe man.\n")
    alone, files = score("--json").json(), (f"--{name}={tmp_path / name}" for name in FILES)
    with_gaps = cli("score", "--json", "--reference", tmp_path / "first", *files).json()
    assert [with_gaps[n] for n in ("bleu", "chrf", "al")] == [
        alone[n] for n in ("bleu", "chrf", "al")
    ]


SPLIT = {
    "hund": ["hu", "nd"],
    "malt": ["m", "al", "t"],
    "paints": ["pa", "ints"],
    "dog": ["d", "og"],
}
FORMS = {
    "plain": lambda parts: ["".join(parts)],
    "subword-nmt": lambda parts: [f"{part}@@" for part in parts[:-1]] + parts[-1:],
    "sentencepiece": lambda parts: [f"▁{parts[0]}", *parts[1:]],
    "opennmt": lambda parts: parts[:1] + [f"￭{part}" for part in parts[1:]],
}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(sorted(FORMS)), st.sampled_from(sorted(FORMS)), st.booleans())
def test_text_delays_and_links_in_pieces_score_as_in_words(
    tmp_path_factory, data, source_form, output_form, count_pieces
):
    folder = tmp_path_factory.mktemp("forms")
    sides = ["der", "hund", "malt", "ball"], ["the", "dog", "paints", "lamps"]
    rows = []
    for _ in range(3):
        source, output = (data.draw(st.permutations(side)) for side in sides)
        delays = sorted([4, *data.draw(st.lists(st.integers(1, 4), min_size=3, max_size=3))])
        links = data.draw(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3)))) | {(3, 3)}
        rows.append((source, output, delays, links))

    def scored(forms, count_pieces):
        files = collections.defaultdict(list)
        for *texts, delays, links in rows:
            source, output = (
                [FORMS[form](SPLIT.get(word, [word])) for word in words]
                for form, words in zip(forms, texts, strict=True)
            )
            files["source"].append(itertools.chain(*source))
            files["hypothesis"].append(itertools.chain(*output))
            files["reference"].append(
                p for w in sides[1] for p in FORMS[forms[0]](SPLIT.get(w, [w]))
            )
            if count_pieces:
                read, written = (list(itertools.accumulate(map(len, s))) for s in (source, output))
                delays = [read[d - 1] for d, word in zip(delays, output, strict=True) for _ in word]
                links = [(read[s] - 1, written[t] - 1) for s, t in links]
            files["delays"].append(map(str, delays))
            files["aligner"].append(f"{s}-{t}" for s, t in links)
        for name, lines in files.items():
            (folder / name).write_text("".join(" ".join(line) + "\n" for line in lines), "utf-8")
        return cli("score", "--json", *(f"--{name}={folder / name}" for name in files)).json()

    assert scored((source_form, output_form), count_pieces) == scored(("plain", "plain"), False)


@pytest.mark.parametrize(
    "hypothesis",
    [
        "the dog paints the lamp .\nthe woman sees the book .\n\n",
        "the dog paints the lamp. </s>\nthe woman sees the book. </s>\n</s>\n",
        "D-2\t-0.4\t\nD-1\t-0.4\tthe woman sees the book.\nD-0\t-0.4\tthe dog paints the lamp.\n",
    ],
)
def test_an_output_as_a_toolkit_leaves_it(score, hypothesis):
    assert score("--json", hypothesis=hypothesis).json() == score("--json").json()


@pytest.mark.parametrize("segmented", ["hypothesis", "reference"])
def test_one_segmented_file_makes_no_difference(score, segmented):
    files = {
        "source": "we go to school\n",
        "hypothesis": "我们去学校。\n",
        "delays": "1 1 2 4 4 4\n",
    }
    files["reference"] = files["hypothesis"]
    change = {segmented: "我们 去 学校 。\n"}
    change |= {"delays": "1 2 4 4\n"} if segmented == "hypothesis" else {}
    found = score("--json", **files | change).json()
    assert found == score("--json", **files).json() and found["bleu"] == approx(100)


@pytest.mark.parametrize("numbers", [{"delays": "1 2 4 4\n"}, {"aligner": "0-0 1-1 2-2 3-3\n"}])
def test_numbers_that_count_words_which_the_text_does_not_show_are_refused(score, numbers):
    files = {"source": "我们喜欢这个城市\n", "hypothesis": "we like this city\n", "reference": None}
    result = score(**files | {"delays": None} | numbers)
    assert result.status == 2 and "a space between the units" in result.err


WORDS = {"prediction": "the dog sleeps", "delays": [1, 2, 3], "reference": "the dog naps"}
WORDS |= {"source": "der Hund schläft", "source_length": 3}


@pytest.mark.parametrize(
    "change",
    [
        {"prediction": "the dog sleeps </s>", "delays": [1, 2, 4, 4], "reference_length": 3},
        {"prediction": "the dog sleeps </s>", "delays": [1] * 3 + [2] * 3 + [4] * 7},
        {"prediction_spm": ["▁the", "▁do", "g", "▁sle", "eps"], "delays": [1, 1, 2, 3, 3]},
        {"source": "der Hu@@ nd schl@@ äft", "source_length": 5, "delays": [1, 2, 5]},
    ],
    ids=["1.0", "1.0 in characters", "spm", "a source in pieces"],
)
def test_logs_of_each_version_and_unit_give_the_scores_in_words(score, change):
    found = score("--json", **log(WORDS | change)).json()
    assert found == score("--json", **log(WORDS)).json() and found["al"] == 1


def test_a_log_in_characters_has_simulevals_own_latencies(score):
    from simuleval.evaluator.instance import LogInstance
    from simuleval.evaluator.scorers.latency_scorer import LATENCY_SCORERS_DICT

    change = {"source": "a b c d", "source_length": 4, "reference": "WHO 于2019年发布了报告。\n"}
    files = log(change | {"prediction": "WHO发布了报告。", "delays": [1, 1, 2, 2, 3, 3, 3, 4, 4]})
    found, theirs = score("--json", **files).json(), LogInstance(files["instances"], "char")
    for name in ("AL", "LAAL", "AP", "DAL"):
        assert found[name.lower()] == approx(LATENCY_SCORERS_DICT[name]()({0: theirs}))
    assert found["latency_unit"] == "source word, target character"


def outputs_sweep(folder, pairs, outputs, **sections):
    config = {"data": small_corpus(folder, pairs), "outputs": outputs}
    return {"trainable": "outputs", "config": config, **sections}


def test_the_outputs_recipe_reads_a_log_and_pieces_as_score_does(score, tmp_path):
    expected = score("--json", **log(WORDS), aligner="0-0 2-2\n").json()
    texts = {"pieces": "▁the ▁do g ▁sleeps\n", "times": "1 1 2 3\n", "links": "0-0 2-3\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text, "utf-8")
    entries = [
        {"hypothesis": "instances", "alignments": "aligner"},
        {"hypothesis": "pieces", "delays": "times", "alignments": "links"},
    ]
    outputs = [
        {"latency": latency} | {key: str(tmp_path / name) for key, name in entry.items()}
        for latency, entry in enumerate(entries)
    ]
    sweep = outputs_sweep(tmp_path, [(WORDS["source"], "the do@@ g na@@ ps")], outputs)
    rows = run_here(sweep, tmp_path / "home").finals[0].rows
    assert len(rows) == 2 and expected["hr"] == approx(100 / 3)
    for row in rows:
        assert all(row.metrics[name] == expected[name] for name in ("bleu", "al", "hr"))
        assert all(
            row.notes[n] == expected[n] for n in ("bleu_signature", "aligner", "latency_unit")
        )


def test_no_entry_of_outputs_is_left_out_for_its_seed(tmp_path):
    outputs = [{"seed": seed, "hypothesis": str(tmp_path / "target")} for seed in (1, 2)]
    sweep = outputs_sweep(tmp_path, toy_pairs("valid")[:3], outputs, evaluate={"metrics": ["bleu"]})
    for seeds in ([1], [1, 2, 3]):
        with pytest.raises(InputError, match=r"write `seeds: \[1, 2\]`"):
            run_here(sweep | {"seeds": seeds}, tmp_path / "home")
    rows = result_rows(run_here(sweep | {"seeds": [2, 1]}, tmp_path / "home"))
    assert sorted(row["seed"] for row in rows) == [1, 2]


def lines(*sentences):
    return "".join(f"{sentence}\n" for sentence in sentences)


TOKENS = {
    "source": lines(*["der hund , den ich sehe , schläft ."] * 3),
    "hypothesis": lines(*["the dog , which sleeps ."] * 3),
    "reference": lines(*["the dog, which sleeps."] * 3),
    "delays": lines(*["2 3 4 5 7 9"] * 3),
    "aligner": lines(*["0-0 1-1 3-3 8-5"] * 3),
}
PIECES = {
    "source": TOKENS["source"].replace("hund", "h@@ u@@ nd"),
    "hypothesis": TOKENS["hypothesis"].replace("dog", "d@@ o@@ g"),
}
# In words, the delays are 2 3 4 6 for a source of 6, and "sleeps." has no link.
IN_WORDS = {"al": (2 + 1.5 + 1 + 1.5) / 4, "hr": 25, "bleu": 100}


@pytest.mark.parametrize("sides", [[], ["source"], ["hypothesis"], ["source", "hypothesis"]])
def test_numbers_may_count_the_tokens_of_a_text_in_pieces(score, sides):
    found = score("--json", **TOKENS | {side: PIECES[side] for side in sides}).json()
    assert {name: found[name] for name in IN_WORDS} == approx(IN_WORDS)


def test_the_outputs_recipe_counts_the_tokens_of_a_text_in_pieces(tmp_path):
    files = TOKENS | PIECES
    entry = {"hypothesis": "hypothesis", "delays": "delays", "alignments": "aligner"}
    for name in entry.values():
        (tmp_path / name).write_text(files[name], "utf-8")
    pairs = list(zip(files["source"].splitlines(), files["reference"].splitlines(), strict=True))
    sweep = outputs_sweep(tmp_path, pairs, {k: str(tmp_path / name) for k, name in entry.items()})
    [row] = run_here(sweep, tmp_path / "home").finals[0].rows
    assert {name: row.metrics[name] for name in IN_WORDS} == approx(IN_WORDS)


def test_delays_that_only_fit_into_the_pieces_must_reach_their_end(score):
    source = lines(*["der h@@ u@@ n@@ d, den ich s@@ ehe, schläft."] * 3)
    result = score(**TOKENS | {"source": source, "aligner": None})
    assert result.status == 2 and "seldom reach the end" in result.err


SENTENCE = "It's a well-known orange (hat)."
STRAY = [
    *(SENTENCE.replace("orange", each) for each in ("ora@@ nge", "ora @@nge", "ora ##nge")),
    *(frame.format(SENTENCE) for frame in ("{} </s>", "<s> {}", "{}<eos>", "__en__ {}")),
    SENTENCE.replace("'", "&apos;"),
    SENTENCE.replace("-", " @-@ "),
]


@pytest.mark.parametrize("line", STRAY)
def test_a_stray_mark_in_an_output_is_undone_unless_its_reference_has_it(score, line):
    rest = [SENTENCE] * 9
    files = {"source": lines(*["Ein Hut."] * 10), "hypothesis": lines(line, *rest), "delays": None}
    for reference in (SENTENCE, line):
        found = score("--json", **files, reference=lines(reference, *rest)).json()
        assert (found["bleu"], found["chrf"], found["length_ratio"]) == approx((100, 100, 1))


def test_a_stray_mark_that_cannot_be_undone_is_refused(score):
    result = score(hypothesis=FILES["hypothesis"].replace("lamp", "▁la mp"), delays=None)
    assert result.status == 2 and "sentence 1 has SentencePiece's mark" in result.err


@pytest.mark.parametrize("other", ["reference", "hypothesis"])
def test_a_file_that_is_swapped_with_the_source_is_refused(score, other):
    result = score(source=FILES[other], delays=None, **{other: FILES["source"]})
    assert result.status == 2 and f"swap --source and --{other}" in result.err


def test_a_system_may_copy_its_source_or_keep_its_language(score):
    copy = {"hypothesis": FILES["source"], "delays": None}
    assert "--trust-sides" in score(**copy).err
    expected = sacrebleu.corpus_chrf(
        FILES["source"].splitlines(), [FILES["reference"].splitlines()]
    )
    assert score("--json", "--trust-sides", **copy).json()["chrf"] == approx(expected.score)
    faulty = FILES["reference"].replace("paints", "paint").replace("sees", "see")
    assert score(source=faulty, hypothesis=faulty, delays=None).status == 0


GAMED = "1 5 5 5 5\n1 5 5 5 5\n\n"


def test_yaal_and_atd_come_from_delays_and_from_a_log(score):
    result = score("--json")
    found = [(sentence["yaal"], sentence["atd"]) for sentence in result.json()["sentences"]]
    assert found == [(1, 1), (1, (2 + 2 + 3 + 3 + 3) / 5), (None, None)] and not result.err
    logged = score("--json", **log(WORDS)).json()
    assert (logged["yaal"], logged["atd"]) == (1, 1)
    assert not {"yaal", "atd"} & score("--json", delays=None).json().keys()


def test_a_full_sentence_system_has_no_yaal_and_no_warning(score):
    result = score("--json", delays="5 5 5 5 5\n5 5 5 5 5\n\n")
    assert (result.json()["yaal"], result.json()["atd"], result.err) == (None, 5, "")


def test_gamed_latency_is_warned_of_beside_other_warnings(score, tmp_path):
    (tmp_path / "de").write_text("Steuern stiegen\n")
    (tmp_path / "en").write_text("taxes rose\n")
    result = score("--align-on", tmp_path / "de", tmp_path / "en", delays=GAMED)
    latency, aligner = result.err.splitlines()
    assert latency.startswith("warning: the latency may be gamed: 20%") and "80%" in latency
    assert result.status == 0 and aligner.startswith("warning: ") and "mbert" in aligner


def test_a_sweep_has_yaal_and_atd_and_warns_even_where_it_lists_neither(score, tmp_path):
    entries = []
    for latency, delays in enumerate((FILES["delays"], GAMED)):
        (tmp_path / f"delays{latency}").write_text(delays)
        files = {"hypothesis": tmp_path / "hypothesis", "delays": tmp_path / f"delays{latency}"}
        entries.append({"latency": latency} | {key: str(path) for key, path in files.items()})
    expected = score("--json", delays=GAMED).json()
    pairs = list(zip(FILES["source"].splitlines(), FILES["reference"].splitlines(), strict=True))
    for metrics in (["al"], ["yaal", "atd"]):
        sweep = outputs_sweep(tmp_path, pairs, entries, evaluate={"metrics": metrics})
        record = run_here(sweep, tmp_path / "home")
        honest, gamed = record.finals[0].rows
        assert all(gamed.metrics[name] == expected[name] for name in metrics)
        assert "warning" not in honest.notes and gamed.notes["warning"] == expected["warning"]
        assert any(expected["warning"] in warning for warning in record.warnings)
