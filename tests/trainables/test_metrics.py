import collections
import json
import math
from pathlib import Path

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from simtune._shared import corpus_scores
from simtune_trainables.data.named import multi30k_file
from simtune_trainables.data.text import read_lines
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics import latency
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.hallucination import (
    contribution_deviation,
    hallucination_rate,
    repeats_itself,
)
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.quality import default_tokenizer, tokenizer_for
from simtune_trainables.metrics.sentences import (
    SystemOutput,
    aligner_statistics,
    link_statistics,
    output_statistics,
    sentence_scores,
)
from simtune_trainables.metrics.stages import train_aligner
from translation.stages import real_corpus

CASES = (Path(__file__).parents[1] / "data" / "latency_cases.jsonl").read_text().splitlines()


def scores(system, lowercase=False, tokenize="13a"):
    return corpus_scores(output_statistics(system, lowercase, tokenize)[0], METRICS)


@pytest.mark.parametrize("line", CASES, ids=lambda line: json.loads(line)["id"])
def test_latency_equals_simuleval(line):
    assert len(CASES) == 40
    case = json.loads(line)
    source, reference = ("w " * case[f"{side}_length"] for side in ("source", "reference"))
    output = [Translation("w " * len(case["delays"]), case["delays"])]
    found = scores(SystemOutput([source], output, [[reference], ["a second reference"]]))
    alone = scores(SystemOutput([source], output, []))
    for name in ("AL", "LAAL", "AP", "DAL"):
        assert found[name.lower()] == approx(case[name], abs=1e-9)
    assert (alone["al"], alone["ap"]) == approx((case["AL_hyp"], case["AP_hyp"]), abs=1e-9)


@given(st.lists(st.integers(1, 12), min_size=1).map(sorted), st.integers(1, 30))
def test_latency_properties(delays, reference):
    paced = [delays[0]]
    for delay in delays[1:]:
        paced.append(max(delay, paced[-1] + 12 / len(delays)))
    dal = sum(d - j * 12 / len(delays) for j, d in enumerate(paced)) / len(delays)
    assert latency.differentiable_lagging(delays, 12) == approx(dal)
    al = latency.average_lagging(delays, 12, reference)
    assert latency.length_adaptive_lagging(delays, 12, reference) >= al - 1e-9
    assert latency.consecutive_wait(delays) == delays[-1] / len(set(delays))


def test_a_corpus_by_hand():
    full = Translation("x y", [2, 3], [1, 3], [2, 3, 4], 6, [0.5, 0.25, 0.25, 0, 0], -3.0)
    looping = Translation("a b c a b c", [2] * 6, [2] * 6, [3] * 7, 3, [1.0, 1.0], -5.0)
    nothing = Translation("", [], [], [1, 1], 2, [1.0], -10.0)
    references = [["r r r r", "r r", "r r"]]
    found = scores(SystemOutput(["s s s s", "s s", "s"], [full, looping, nothing], references))
    expected = {
        "al": (2 + 2) / 2,  # the empty output is skipped
        "ap": (5 / 16 + 12 / 4) / 2,
        "cw": (3 / 2 + 2) / 2,
        "al_pieces": ((2 + 1 + 0) / 3 + 3) / 2,
        "early_end": 50,
        "empty": 100 / 3,
        "repetition": 100 / 3,
        "length_ratio": 8 / 8,
        "s_faith": -6,
        "csd": math.sqrt((0.3**2 + 2 * 0.05**2 + 2 * 0.2**2) / 5) / 3,
    }
    assert {name: found[name] for name in expected} == approx(expected)


def test_a_metric_without_any_sentence_is_undefined_rather_than_zero():
    system = SystemOutput(["a b"], [Translation("", [], [])], [["c"]])
    found = scores(system) | corpus_scores(link_statistics(system, [set()]), METRICS)
    assert found["empty"] == 100 and not {"al", "hr", "phs", "hr_prefix"} & found.keys()


SENTENCE = st.lists(st.sampled_from(["the", "The", "cat", "sat,", "on", "猫在", "mat."])).map(
    " ".join
)


@given(
    st.lists(st.tuples(SENTENCE, SENTENCE, SENTENCE), min_size=1, max_size=6),
    st.booleans(),
    st.sampled_from(["13a", "zh", "none"]),
)
def test_bleu_and_chrf_equal_sacrebleu(rows, lowercase, tokenize):
    outputs, *references = map(list, zip(*rows, strict=True))
    system = SystemOutput(outputs, list(map(Translation, outputs)), references)
    options = {"lowercase": lowercase, "tokenize": tokenize}
    statistics, signatures = output_statistics(system, **options)
    found = corpus_scores(statistics, METRICS)
    assert found["bleu"] == approx(sacrebleu.corpus_bleu(outputs, references, **options).score)
    assert found["chrf"] == approx(sacrebleu.corpus_chrf(outputs, references).score)
    first = sacrebleu.sentence_bleu(rows[0][0], rows[0][1:], **options).score
    assert sentence_scores(statistics)[0]["bleu"] == approx(first)
    assert f"nrefs:2|case:{'lc' if lowercase else 'mixed'}" in signatures["bleu"]


def test_the_tokenizer_follows_the_target():
    cases = [(False, "en"), (False, "zh"), (True, "zh-TW"), (True, "ja")]
    assert [default_tokenizer(*c) for c in cases] == ["13a", "zh", "zh", "char"]
    texts = ["他在2021年来了。", "これは日本語です。", "ภาษาไทย"]
    assert [tokenizer_for("character", [text]) for text in texts] == ["zh", "char", "char"]
    assert tokenizer_for("word", ["a b"]) == "13a"


def test_hallucination_by_hand():
    words, links = ["He", "flew", "home", ",", "sadly."], {(0, 0), (3, 1), (1, 2), (2, 2)}
    assert hallucination_rate(words, links) == 25
    assert hallucination_rate(words, links, seen=[1, 3, 2, 4, 4]) == 50
    assert hallucination_rate(["!", "…"], set()) is None
    five = Translation("a b c d e")
    linked = [{(0, t) for t in range(n)} for n in (4, 3, 5)]  # HR of 20, 40 and 0
    found = corpus_scores(link_statistics(SystemOutput(["s"] * 3, [five] * 3, []), linked), METRICS)
    assert found == approx({"hr": 20, "phs": 100 / 3})


def test_csd_and_repetition_by_hand():
    assert contribution_deviation([0.9, 0.3]) == approx(0.25)
    assert contribution_deviation([0.25] * 3) == 0 and contribution_deviation([0, 0]) is None
    assert repeats_itself(["A", "b", "c,", "a", "b", "c."], ["x"])
    assert not repeats_itself(list("abcabc"), list("xyzxyz"))
    assert not repeats_itself(list("abcab"), ["x"])


def test_ibm2_equals_em_written_as_loops():
    pairs = [
        (s.split(), t.split()) for s, t in [("a b", "x y z"), ("b c a", "y w"), ("c", "w w x")]
    ]
    tokens = collections.Counter(t for _, target in pairs for t in target)
    table = collections.defaultdict(lambda: 1 / len(tokens))
    for _ in range(5):
        counts = collections.Counter()
        for source, target in pairs:
            for j, t in enumerate(target):
                where = (j + 0.5) / len(target)
                prior = [
                    math.exp(-4 * abs((i + 0.5) / len(source) - where)) for i in range(len(source))
                ]
                shares = [
                    0.92 * p / sum(prior) * table[s, t] for s, p in zip(source, prior, strict=True)
                ]
                for s, share in zip(source, shares, strict=True):
                    counts[s, t] += share / (sum(shares) + 0.08 * tokens[t] / tokens.total())
        table = {
            (s, t): count / sum(c for (other, _), c in counts.items() if other == s)
            for (s, t), count in counts.items()
        }
    aligner = Aligner.train(pairs)
    codes = {aligner.source_ids[s] * 4 + aligner.target_ids[t]: p for (s, t), p in table.items()}
    assert dict(zip(aligner.pairs.tolist(), aligner.translation, strict=True)) == approx(codes)


def test_the_aligner_links_translations_and_names_but_not_inventions(tmp_path):
    train_aligner(*map(list, zip(*toy_pairs("train"), strict=True)), 6000).save(tmp_path)
    aligner = Aligner.open(tmp_path)
    source = ["der", "hund", "hat", "den", "Ball", "Zorro", "gesehen."]
    output = ["The", "dog", "has", "seen", "the", "lamp,", "Zorro", "-", "unicorn."]
    assert aligner.align(source, output) == {(0, 0), (1, 1), (2, 2), (6, 3), (3, 4), (5, 6)}
    system = SystemOutput([" ".join(source)], [Translation(" ".join(output))], [["the dog"]])
    found = corpus_scores(aligner_statistics(system, aligner), METRICS)
    assert found == approx({"hr": 25, "phs": 100, "unknown_words": 25, "hr_reference": 0})
    assert Aligner.train([]).align(["a", "b"], ["b", "c"]) == {(1, 0)}


def test_hr_tells_true_sources_from_wrong_ones_on_multi30k():
    real_corpus("multi30k")
    train, valid = (
        [list(read_lines(multi30k_file(split, side))) for side in ("de", "en")]
        for split in ("train", "valid")
    )
    aligner, outputs = train_aligner(*train, len(train[0])), list(map(Translation, valid[1]))
    true, wrong = (
        corpus_scores(aligner_statistics(SystemOutput(sources, outputs, []), aligner), METRICS)[
            "hr"
        ]
        for sources in (valid[0], valid[0][1:] + valid[0][:1])
    )
    assert true < 12 and wrong > 65
