import collections
import json
import math
import tracemalloc
from pathlib import Path

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from simtune import InputError
from simtune._shared import corpus_scores
from simtune_trainables.data.named import multi30k_file
from simtune_trainables.data.text import read_lines
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.units import split_units
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics import latency
from simtune_trainables.metrics.alignment import judge, link_statistics, train_aligner
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.hallucination import (
    contribution_deviation,
    hallucination_rate,
    repeats_itself,
)
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.quality import bleu_statistics
from simtune_trainables.metrics.sentences import output_statistics, sentence_scores
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.metrics.tokenizers import TOKENIZERS, tokenizer_for
from simtune_trainables.training.validation import yardstick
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
    for name in ("bleu", "chrf"):
        nothing = 0 * output_statistics(system, False, "13a")[0][name]
        assert found[name] == 0 and corpus_scores({name: nothing}, METRICS) == {}


def test_an_output_that_the_cap_ended_is_counted_and_is_no_early_end():
    outputs = [Translation("x", [1], capped=flag) for flag in (True, False, False, False)]
    found = scores(SystemOutput(["a b"] * 4, outputs, []))
    assert (found["capped"], found["early_end"]) == (25, 75)


WORD = st.sampled_from(["the", "The", "cat", "sat,", "on", "猫在", "mat."])
SENTENCE, FILLED = (st.lists(WORD, min_size=size).map(" ".join) for size in (0, 1))


@given(
    st.lists(st.tuples(SENTENCE, FILLED, SENTENCE), min_size=1, max_size=6),
    st.booleans(),
    st.sampled_from(["13a", "zh", "none"]),
)
def test_bleu_and_chrf_equal_sacrebleu(rows, lowercase, tokenize):
    outputs, *references = map(list, zip(*rows, strict=True))
    system = SystemOutput(outputs, list(map(Translation, outputs)), references)
    options = {"lowercase": lowercase, "tokenize": tokenize}
    references[1] = [line or None for line in references[1]]
    statistics, notes = output_statistics(system, **options)
    found = corpus_scores(statistics, METRICS)
    assert found["bleu"] == approx(sacrebleu.corpus_bleu(outputs, references, **options).score)
    assert found["chrf"] == approx(sacrebleu.corpus_chrf(outputs, references).score)
    first = sacrebleu.sentence_bleu(rows[0][0], list(filter(None, rows[0][1:])), **options).score
    assert sentence_scores(statistics)[0]["bleu"] == approx(first)
    peer = sacrebleu.BLEU(**options)
    peer.corpus_score(outputs, references)
    assert notes["bleu_signature"] == str(peer.get_signature())


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("他在2021年来了。", "zh"),
        ("他 在 2021 年 来 了 。", "zh"),
        ("用 Python 和 Ray Tune 训练 GPT", "zh"),
        ("これは日本語です。", "char"),
        ("ภาษา ไทย", "char"),
        ("བོད་སྐད་ཡིན།", "char"),
        ("The sign 中 means middle.", "13a"),
        ("한국어 문장 입니다", "13a"),
    ],
)
def test_the_tokenizer_follows_the_script(text, tokenizer):
    assert tokenizer_for([text]) == tokenizer


def test_all_of_sacrebleus_tokenizers_are_offered():
    assert set(TOKENIZERS) == {*sacrebleu.BLEU.TOKENIZERS, "moses"}


def test_a_tokenizers_model_that_cannot_be_read_is_explained(monkeypatch, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "flores200sacrebleuspm").write_text("half a download")
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.SACREBLEU_DIR", str(tmp_path))
    with pytest.raises(InputError, match="the tokeniser flores200"):
        bleu_statistics(["a"], [["a"]], False, "flores200")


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
    found = corpus_scores(judge(system, aligner).statistics, METRICS)
    assert found == approx({"hr": 25, "phs": 100, "unknown_words": 25, "hr_reference": 0})
    assert Aligner.train([]).align(["a", "b"], ["b", "c"]) == {(1, 0)}


def toy_aligner(pairs=300):
    return train_aligner(*zip(*toy_pairs("train")[:pairs], strict=True), pairs)


def joined(pairs, count):
    starts = range(0, len(pairs) - count + 1, count)
    return [[" ".join(side[i : i + count]) for i in starts] for side in zip(*pairs, strict=True)]


def rate(aligner, sources, outputs):
    system = SystemOutput(sources, list(map(Translation, outputs)), [])
    return corpus_scores(judge(system, aligner).statistics, METRICS)["hr"]


def test_length_does_not_pass_for_hallucination():
    aligner, pairs = toy_aligner(), toy_pairs("valid")[:96]
    rates = [rate(aligner, *joined(pairs, count)) for count in (1, 4, 12)]
    assert max(rates) - min(rates) < 3


def test_a_long_pair_takes_little_memory_and_keeps_its_links():
    names = [f"name{n}" for n in range(4000)]
    pairs = [*toy_pairs("train")[:50], (" ".join(names), " ".join(names))]
    tracemalloc.start()
    aligner = train_aligner(*zip(*pairs, strict=True), len(pairs))
    links = aligner.align(names, names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert aligner.sentences == 50 and links == {(n, n) for n in range(4000)}
    assert peak < len(names) ** 2  # one byte for each pair of words


PLAIN = st.lists(st.sampled_from(["der", "hund", "the", "dog", "zorro"]), min_size=1, max_size=40)


@given(PLAIN, PLAIN, st.sampled_from([1, 20]))
def test_links_equal_the_rule_written_as_loops(source, target, times):
    aligner, source = toy_aligner(), source * times
    table = dict(zip(aligner.pairs.tolist(), aligner.translation, strict=True))
    expected, shorter = set(), min(len(source), len(target))
    for j, t in enumerate(target):
        known = aligner.target_ids.get(t)
        for i, s in enumerate(source):
            p = 0.5 * (s == t)
            if known is not None and s in aligner.source_ids:
                p = max(p, table.get(aligner.source_ids[s] * len(aligner.target_ids) + known, 0))
            distance = shorter * abs((j + 0.5) / len(target) - (i + 0.5) / len(source))
            chance = 1e-12 if known is None else aligner.unigram[known]
            expected |= {j} if p * math.exp(-distance / shorter**0.25) > 1.2 * chance else set()
    assert {j for _, j in aligner.align(source, target)} == expected


@pytest.mark.parametrize(("strange", "defined"), [(2, True), (3, False)])
@pytest.mark.parametrize("with_references", [True, False])
def test_hr_is_undefined_where_most_references_fail(strange, defined, with_references):
    pairs = [("Steuern stiegen", "taxes rose")] * strange + [("hund", "dog")] * (4 - strange)
    sources, targets = zip(*pairs, strict=True)
    outputs = [Translation(text, seen=[9] * len(text.split())) for text in targets]
    found = judge(SystemOutput(sources, outputs, [targets] * with_references), toy_aligner())
    values = corpus_scores(found.statistics, METRICS)
    assert {"hr", "phs", "hr_prefix"} & values.keys() == (
        {"hr", "phs", "hr_prefix"} if defined else set()
    )
    assert (found.links is not None, "warning" not in found.notes) == (defined, defined)
    assert defined or all(name in found.notes["warning"] for name in ("mbert", "aligner.train"))
    assert values.get("hr_reference") == (25 * strange if with_references else None)


CHINESE = [
    ("the WHO report of 2019", "WHO于2019年发布了报告。"),
    ("we walk in the park", "我们去公园散步。"),
]
SEGMENTED = [("we walk in the park", "我们 明天 去 公园 散步 。")]
LONG = list(zip(*joined(toy_pairs("valid")[:24], 12), strict=True))


@pytest.mark.parametrize(
    ("pairs", "outputs", "unit", "expected"),
    [
        (LONG, [LONG[0][1]] * 2, "word", [64.828675, -60.023622, 38.188976, 98.425197, 29.55917]),
        (
            CHINESE,
            ["WHO发布了这份报告。", "我们去学校散步。"],
            "character",
            [25.911947, 0.552083, 26.785714, 66.071429, 0],
        ),
        (SEGMENTED, ["我们 明天 去 公园 跑步 。"], "word", [53.728497, 0.416667, 20, 40, 0]),
    ],
)
def test_a_trainings_validation_keeps_its_yardstick(pairs, outputs, unit, expected):
    """These figures are simtune 0.1.0's. If one changes, trainings change under their keys."""
    sources, references = zip(*pairs, strict=True)
    aligner = toy_aligner() if pairs is LONG else train_aligner(sources, references, len(pairs))
    delays = [[min(j + 1, 3) for j in range(len(split_units(text, unit)))] for text in outputs]
    timed = [Translation(t, d, d, capped=True) for t, d in zip(outputs, delays, strict=True)]
    found = yardstick(SystemOutput(sources, timed, [references], "word", unit), aligner)
    names = ("bleu", "al", "hr", "hr_prefix", "hr_reference")
    assert [found[name] for name in names] == approx(expected, abs=1e-6)
    assert found["early_end"] == 100 and "capped" not in found


def test_validation_counts_a_thai_character_as_written_with_its_own_piece():
    """Results wait for the next piece, which could be its vowel sign. 0.1.0 did not."""
    output = Translation("กขค", delays=[2, 3, 3], seen=[1, 2, 3])
    system = SystemOutput(["a b c"], [output], [["กขค"]], "word", "character")
    assert yardstick(system, train_aligner(["a b c"], ["กขค"], 1))["al"] == 1


def test_hr_tells_true_sources_from_wrong_ones_on_multi30k_at_any_length():
    real_corpus("multi30k")
    train, valid = (
        [list(read_lines(multi30k_file(split, side))) for side in ("de", "en")]
        for split in ("train", "valid")
    )
    aligner = train_aligner(*train, len(train[0]))
    true, wrong = rate(aligner, *valid), rate(aligner, valid[0][1:] + valid[0][:1], valid[1])
    assert true < 12 and wrong > 65
    assert rate(aligner, *joined(list(zip(*valid, strict=True)), 8)) == approx(true, abs=3)
