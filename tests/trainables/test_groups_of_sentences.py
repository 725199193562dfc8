"""Files of groups, groups by length, anticipation and further kinds of BLEU, without a store."""

import gzip
import re

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sacremoses import MosesTokenizer

from lab import cli
from simtune import InputError
from simtune._shared import corpus_scores
from simtune.sweep.load import Sweep
from simtune_trainables.analysis.length import by_length
from simtune_trainables.data.groups import read_groups
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.anticipation import anticipated, anticipation_statistics
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.quality import bleu, bleu_statistics
from simtune_trainables.metrics.system import SystemOutput
from translation.stages import SMALL, TOY, Builder, graph, small_corpus

PAIRS = [("der hund malt.", "the dog paints."), ("die frau sieht es.", "the woman sees it.")]
quick = settings(max_examples=60, deadline=None, derandomize=True)


def keys(keyed):
    return {t.key: t.stage.kind for task in keyed.tasks for t in task.walk()}


def added(before, after):
    """The kinds of the stages that the second graph has besides all those of the first."""
    old, new = keys(before), keys(after)
    assert old.keys() <= new.keys()
    return sorted(new[key] for key in new.keys() - old.keys())


@pytest.fixture
def data(tmp_path):
    (tmp_path / "domains").write_text("news\ntalks\n")
    return small_corpus(tmp_path, PAIRS)


def with_groups(data, groups, split="test"):
    return data | {split: data[split] | {"groups": groups}}


@pytest.mark.parametrize("trainable", ["kd_simt", "attribution"])
@pytest.mark.parametrize("overlap", ["keep", "drop"])
def test_groups_change_no_other_stage(tmp_path, trainable, overlap):
    """Also where the test set is the training text, which `overlap: drop` treats in its own way."""
    (tmp_path / "groups").write_text("a\nb\n" * 3000)
    test = {"corpus": "toy", "split": "train"}

    def keyed(own, **evaluate):
        data = TOY | {"test": own, "overlap": overlap}
        config = {"data": data} | (
            SMALL if trainable == "kd_simt" else {"base": {"kd_simt": SMALL}}
        )
        sweep = Sweep({"trainable": trainable, "config": config, "evaluate": evaluate})
        return sweep.model(sweep.cells[-1].config).graph

    grouped = keyed(test | {"groups": {"half": str(tmp_path / "groups")}}, analyses="length")
    assert added(keyed(test), grouped) == ["groups", "groups"]
    assert [row.scores for row in grouped.rows if row.split == "valid"] and not any(
        task.stage.kind == "groups" for task in grouped.rows[0].scores
    )


def test_a_further_bleu_or_anticipation_changes_no_other_stage():
    config, asked = {"data": TOY, **SMALL}, {"metrics": ["bleu", "hr"]}
    plain = graph(config, evaluate=asked)
    kinds = asked | {"bleu_kinds": {"lc": {"lowercase": True}}}
    assert added(plain, graph(config, evaluate=kinds)) == ["scoring"]  # on the test set alone
    named = kinds | {"metrics": ["bleu", "hr", "bleu_lc", "anticipation"]}
    assert added(plain, graph(config, evaluate=named)) == ["scoring"] * 4


def test_a_test_set_may_still_be_named_groups(data, tmp_path):
    own = with_groups(data, str(tmp_path / "domains"))["test"]
    for sets in ({"groups": own}, {"groups": own, "other": data["test"]}):
        rows = graph({"data": data | {"test": sets}, **SMALL}).rows
        assert [row.split for row in rows] == ["valid", *sets]
        assert "groups" in [task.stage.kind for task in rows[1].scores]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"news\n", "has 1 lines for 2 sentences"),
        (b"domain\nnews\ntalks\n", "has 3 lines for 2 sentences"),
        (b"news\tdoc1\nnews\tdoc2\n", ":1: this line has several columns"),
        (b"\n\n", "names 0 groups"),
        (b"news\nta\x1blks\n", ":2: a name must be one line of visible text"),
        (b"news\ncaf\xe9\n", ":2: not UTF-8"),
    ],
)
def test_a_bad_file_of_groups_is_refused_with_its_place(data, tmp_path, text, message):
    (tmp_path / "domains").write_bytes(text)
    with pytest.raises(InputError, match=rf"data\.test\.groups\.domain.*{message}"):
        graph({"data": with_groups(data, {"domain": str(tmp_path / "domains")}), **SMALL})


def test_bad_settings_are_refused_with_their_key(data, tmp_path):
    file = str(tmp_path / "domains")
    unreferenced = data | {"test": data["test"] | {"target": []}}
    by_reference = {"analyses": ["length"], "length": {"side": "reference"}}
    for own, evaluate, message in [
        (with_groups(data, file, "valid"), {}, "valid.groups.*only a test set"),
        (with_groups(data, {"length": file}), {}, "groups.length.*choose another"),
        (with_groups(data, {"a b": file}), {}, "letters, digits and _"),
        (with_groups(data, [file, file]), {}, "a name for each"),
        (with_groups(data, {"domain": "missing"}), {}, "groups.domain.*there is no file"),
        (TOY | {"test": {"groups": {"domain": file}}}, {}, "give the test set beside its groups"),
        (data, {"length": {"edges": [10, 10]}}, "length.edges.*larger than the one before"),
        (data, {"length": {"edges": [0]}}, "length.edges.*greater than 0"),
        (unreferenced, by_reference, "no reference to measure"),
        (data, {"bleu_kinds": {"known": {}}}, "bleu_kinds.known.*bleu_known for something else"),
        (data, {"bleu_kinds": {"signature": {}}}, "bleu_signature for something else"),
        (data, {"bleu_kinds": {"x": {"tokenize": "mose"}}}, "bleu_kinds.x.tokenize.*moses"),
    ]:
        with pytest.raises(InputError, match=message):
            graph({"data": own, **SMALL}, evaluate=evaluate)


def test_a_file_of_sentences_is_not_taken_for_groups(tmp_path):
    (tmp_path / "text").write_text("".join(f"sentence {n}\n" for n in range(101)))
    with pytest.raises(InputError, match="names 101 groups, and there may be 1 to 100"):
        read_groups(tmp_path / "text", "domain", 101)


@quick
@given(st.lists(st.sampled_from(["news", "été 2", "新闻", "0", None]), min_size=1).filter(any))
def test_groups_read_alike_however_the_file_was_saved(tmp_path_factory, labels):
    folder, lines = tmp_path_factory.mktemp("groups"), [label or "" for label in labels]
    (folder / "plain").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    saved = "\ufeff" + "".join(f" {line}\t\r\n" for line in lines).replace("é", "e\u0301") + "\r\n"
    (folder / "saved.gz").write_bytes(gzip.compress(saved.encode()))
    plain, other = (read_groups(folder / name, "g", len(labels)) for name in ("plain", "saved.gz"))
    assert plain == other and list(plain.labels) == labels


@quick
@given(st.lists(st.integers(0, 30)), st.sets(st.integers(1, 25), min_size=1))
def test_a_length_is_in_the_group_that_its_name_gives(lengths, edges):
    found = by_length(lengths, sorted(edges), "source words")
    for length, label in zip(lengths, found.labels, strict=True):
        if length == 0:
            assert label is None
            continue
        ends = list(map(int, re.findall(r"\d+", label)))
        assert ends[0] <= length and (label.endswith("+") or length <= ends[-1])
        assert ends[0] - 1 in {0, *edges} and not edges & set(range(ends[0], length))
    starts = [int(re.match(r"\d+", group)[0]) for group in found.groups]
    assert starts == sorted(set(starts)) and set(found.groups) == set(found.labels) - {None}


def test_a_source_without_spaces_is_as_long_as_its_characters(tmp_path):
    data = small_corpus(
        tmp_path, [("我爱你。", "I love you."), ("他们明天都会来。", "They all come.")]
    )
    evaluate = {"analyses": ["length"], "length": {"edges": 4}}
    scores = graph({"data": data | {"source": "zh"}, **SMALL}, evaluate=evaluate).rows[-1].scores
    [stage] = (task.stage for task in scores if task.stage.kind == "groups")
    about = (Builder(tmp_path).build(stage) / "groups.json").read_text()
    assert "length in source characters" in about and '"5+"' in about


class Dictionary:
    """An aligner that links each word to the same word in capitals."""

    def align_all(self, sources, targets):
        return [
            {(s, t) for s, a in enumerate(own) for t, b in enumerate(words) if a.upper() == b}
            for own, words in zip(sources, targets, strict=True)
        ]


def test_anticipation_by_hand():
    sources = ["a b c d", "a b c d e", "a b"]
    references = ["A D B C !", "E A B C D", "B A"]
    # The second output is short, so its reference's last words count from 3, 4 and 5 read words.
    seen = [[1, 2, 3, 4, 4], [1, 2], []]
    outputs = [Translation(" ".join("x" * len(own)), own, own) for own in seen]
    statistics, notes = anticipation_statistics(
        SystemOutput(sources, outputs, [references]), Dictionary()
    )
    assert statistics["anticipation"].tolist() == [[100, 4], [100, 5], [0, 0]]
    assert corpus_scores(statistics, METRICS) == {"anticipation": approx(200 / 9)}
    assert "warning" not in notes


def test_anticipation_is_undefined_without_references_delays_or_a_fit_aligner():
    timed = [Translation("x", [1], [1])]
    for system in (
        SystemOutput(["a b"], timed, []),
        SystemOutput(["a"], [Translation("x")], [["A"]]),
    ):
        assert anticipation_statistics(system, Dictionary()) == ({}, {})
    statistics, notes = anticipation_statistics(
        SystemOutput(["a b"], timed, [["X Y"]]), Dictionary()
    )
    assert corpus_scores(statistics, METRICS) == {}
    assert "takes 100% of the references for hallucinations" in notes["warning"]


@quick
@given(st.permutations(range(8)), st.integers(1, 9), st.integers(1, 12))
def test_wait_k_anticipates_each_word_whose_source_is_k_or_more_ahead(order, k, written):
    seen = [min(k + n, len(order)) for n in range(written)]
    links = {(s, t) for t, s in enumerate(order)}
    expected = [t for t, s in enumerate(order) if s - t >= k]
    assert anticipated(["w"] * len(order), links, seen) == expected


def test_score_gives_several_kinds_of_bleu_and_anticipation(tmp_path):
    texts = {
        "source": ["Berlin Paris Rom Wien.", "Oslo Bern Riga Kiew Prag!"],
        "hypothesis": ["Berlin paris rom wien.", "oslo bern Riga kiew prag."],
        "reference": ["berlin paris rom wien.", "oslo bern riga kiew prag."],
        "delays": ["1 2 3 4", "1 2 2 4 5"],
    }
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    asked = "score", "--trust-sides", *(f"--{name}={tmp_path / name}" for name in texts)
    kinds = "--bleu-kind", "papers=moses,lowercase", "--bleu-kind", "char=char"
    aligner = "--align-on", tmp_path / "source", tmp_path / "reference"
    found = cli(*asked, *kinds, *aligner, "--json").json()
    outputs, references = texts["hypothesis"], texts["reference"]
    tokens = [
        [MosesTokenizer("en").tokenize(line, return_str=True).lower() for line in lines]
        for lines in (outputs, references)
    ]
    assert [found[name] for name in ("bleu", "bleu_papers", "bleu_char")] == approx(
        [
            sacrebleu.corpus_bleu(outputs, [references]).score,
            sacrebleu.corpus_bleu(tokens[0], tokens[1:], tokenize="none").score,
            sacrebleu.corpus_bleu(outputs, [references], tokenize="char").score,
        ]
    )
    assert "case:lc|eff:no|tok:moses-en" in found["signatures"]["bleu_papers"]
    own = sacrebleu.sentence_bleu(outputs[0], references[:1], tokenize="char").score
    assert found["sentences"][0]["bleu_char"] == approx(own)
    assert found["anticipation"] == approx(100 / 9)  # riga, of nine words
    names = [line.split()[0] for line in cli(*asked, *kinds).out.splitlines()]
    assert names[:4] == ["bleu", "bleu_papers", "bleu_char", "chrf"]
    for bad in ("moses", "a=zh,char", "a=mose", "=zh", "char=zh"):
        refused = cli(*asked, *kinds, "--bleu-kind", bad)
        assert refused.status == 2 and f"--bleu-kind {bad}: " in refused.err


_SENTENCES = st.lists(st.sampled_from("abc"), max_size=7).map(" ".join)


@settings(quick, max_examples=150)
@given(st.lists(st.tuples(_SENTENCES, _SENTENCES), min_size=1, max_size=4))
def test_the_bleu_of_resamples_is_sacrebleus(pairs):
    outputs, references = map(list, zip(*pairs, strict=True))
    rows = np.array(bleu_statistics(outputs, [references], False, "13a")[0], dtype=float)
    expected = sacrebleu.corpus_bleu(outputs, [references]).score if rows.any() else np.nan
    assert bleu.many(rows.sum(axis=0, keepdims=True))[0] == approx(expected, nan_ok=True)
