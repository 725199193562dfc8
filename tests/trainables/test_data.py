import gzip
import hashlib
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simtune.recipe import Download, InputError
from simtune_trainables.data.batches import BatchStream, pack
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.named import multi30k_file
from simtune_trainables.data.settings import SentencePiece
from simtune_trainables.data.text import (
    decode_lines,
    normalise,
    parallel_sides,
    read_lines,
    rows_of,
    spread,
)
from simtune_trainables.data.tokenizer import EOS, UNK
from simtune_trainables.data.toy import SIZES, toy_pairs
from simtune_trainables.data.units import join_units, split_units, unit_of
from simtune_trainables.data.vocabulary import (
    GivenVocabulary,
    SentencePieceVocabulary,
    Vocabularies,
    learn_pieces,
)
from simtune_trainables.decoding.greedy import Hypothesis
from simtune_trainables.decoding.text import _in_words
from translation.stages import SMALL, TOY, Builder, graph, real_corpus, small_corpus

CLEAN = "Ein Bär läuft.\nZwei Äpfel da\n"
BPE = SentencePiece(size=90)


def parallel_length(paths):
    return len(list(rows_of(parallel_sides(paths))))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        CLEAN + "\n \n",
        unicodedata.normalize("NFD", CLEAN),
        *(
            CLEAN.replace(" ", space)
            for space in ("\xa0", "\u2028", "\r", "\t", "  ", "\x85", "\f")
        ),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, name):
    path, clean = tmp_path / name, tmp_path / "clean"
    path.write_bytes(gzip.compress(content.encode()) if name.endswith("gz") else content.encode())
    clean.write_text(CLEAN, "utf-8")
    assert parallel_length([path, clean]) == 2
    assert list(read_lines(path))[:2] == ["Ein Bär läuft.", "Zwei Äpfel da"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", "gut\nBär\n".encode("latin-1"), r"a:2: not UTF-8.*iconv"),
        ("a", CLEAN.encode("utf-16"), "a:1: not UTF-8"),
        ("a", "abc\n".encode("utf-16-le"), "a:1: not UTF-8"),
        ("a", CLEAN.replace("\n", "\r").encode(), "carriage returns"),
        ("a.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
        ("a.gz", CLEAN.encode(), "cannot be read"),
        ("a", b"\n\n", "is empty"),
    ],
)
def test_a_file_that_cannot_be_read_safely_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        parallel_length([tmp_path / name])


@pytest.mark.parametrize(
    ("other", "length"), [("x\n\nz\n", 3), ("x\ny\n\n", 3), ("x\ny\n", None), ("x\n\n\n\n\n", None)]
)
def test_blank_lines_never_hide_a_missing_one(tmp_path, other, length):
    paths = [tmp_path / "a", tmp_path / "b"]
    paths[0].write_text("a\nb\nc\n")
    paths[1].write_text(other)
    if length:
        assert parallel_length(paths) == length
    else:
        with pytest.raises(InputError, match="unequal length"):
            parallel_length(paths)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\0\ufeff"))))
def test_only_a_line_feed_ends_a_sentence(lines):
    found = list(decode_lines([f"{line}\n".encode() for line in lines], "text"))
    assert found == [normalise(line) for line in lines] == [normalise(line) for line in found]


@given(st.integers(1, 300), st.integers(1, 300))
def test_a_sample_is_full_and_evenly_spread(length, at_most):
    picked = list(map(int, spread(map(str, range(length)), length, at_most)))
    assert len(picked) == min(length, at_most)
    assert np.diff([*picked, length]).max() <= -(-length // at_most)


def test_units():
    assert unit_of(["我爱你。", "Tom 今天买了3本书。"]) == "character"
    assert unit_of(["我 爱 你 。", "汤姆 今天 买 了 三 本 书 。"]) == "word"
    assert unit_of(["He wrote 你好 on the wall."]) == unit_of([]) == "word"
    units = split_units("Tom Lee 买了30本书。", "character")
    assert units == ["Tom", "Lee", "买", "了", "30", "本", "书", "。"]
    assert join_units(units) == "Tom Lee买了30本书。"


def test_toy_is_fixed_disjoint_and_verb_final():
    splits = {name: toy_pairs(name) for name in SIZES}
    assert {name: len(pairs) for name, pairs in splits.items()} == SIZES
    assert len({source for pairs in splits.values() for source, _ in pairs}) == sum(SIZES.values())
    clauses = [(s.split(", ")[1], t) for s, t in splits["test"] if "weil" in s and "kauft." in s]
    assert clauses and all(not target.endswith(("buys.", "bought.")) for _, target in clauses)
    # Stored stages are keyed on the name alone, so a change here needs a new version of `text`.
    assert hashlib.sha256(repr(splits).encode()).hexdigest()[:12] == "f17daaec2ca3"


class Listed(SentencePieceVocabulary):
    """SentencePiece's conventions over pieces that a test spells out."""

    def __init__(self, pieces, unit="word"):
        self.unit, self.pieces = unit, pieces

    def _surfaces(self, line):
        return [piece.replace("▁", "") for piece in self.pieces]

    def _text(self, piece):
        return self.pieces[piece - 4].replace("▁", " ")


def word_delays(target, delays):
    source = Listed(["▁a", "▁b", "b", "▁c", "▁", "d"])
    hypothesis = Hypothesis(
        [*range(4, 3 + len(delays)), EOS], delays, [], np.zeros((len(delays) - 1, 6)), False
    )
    found = _in_words(hypothesis, "a bb c d", Vocabularies(source, target, None, False))
    return found.text, found.delays, found.seen


def test_word_delays_by_hand():
    delays = [1, 2, 3, 4, 4, 7]
    assert word_delays(Listed(["▁A", "a", "▁B", "▁C", "c"]), delays) == (
        "Aa B Cc",
        [2, 3, 4],
        [2, 2, 3],
    )
    # A bare mark starts a word, and a word of nothing is no word.
    assert word_delays(Listed(["A", "▁", "▁", "B", "▁"]), [1, 2, 4, 4, 5, 7]) == (
        "A B",
        [2, 4],
        [1, 3],
    )
    # With @@, and for a character, a unit is known to be complete at its own last piece.
    given = GivenVocabulary(["A@@", "a", "B", "C@@", "c"], "@@", "word")
    assert word_delays(given, delays) == ("Aa B Cc", [2, 2, 3], [2, 2, 3])
    chinese = Listed(["▁你", "好吗", "T", "om", "。"], "character")
    assert word_delays(chinese, delays) == ("你好吗Tom。", [1, 2, 2, 3, 3], [1, 2, 2, 3, 3])


@pytest.fixture(scope="module")
def toy_pieces():
    return learn_pieces([side for pair in toy_pairs("valid") for side in pair], BPE)


@given(st.lists(st.text("aehmnd▁ß😀,", min_size=1), min_size=1))
def test_each_piece_is_charged_to_its_own_word(toy_pieces, words):
    vocabulary = SentencePieceVocabulary(toy_pieces, "word", is_source=True)
    expected = [n for n, word in enumerate(words, 1) for _ in vocabulary.encode(word)]
    assert vocabulary.units_read(" ".join(words)) == [*expected, len(words)]


def test_pieces_give_the_text_back_unchanged():
    line = "“Wait…” ½ ﬁne，ok"
    vocabulary = SentencePieceVocabulary(learn_pieces([line], BPE), "word", False)
    assert vocabulary.decode(vocabulary.encode(line)).text == line
    assert vocabulary.decode(vocabulary.encode("ok Z")).text == "ok ⁇"


def test_an_unspaced_source_never_needs_a_character_that_has_not_arrived():
    lines = ["我爱你。", "你爱Tom Lee吗？", "我爱你们。"] * 20
    vocabulary = SentencePieceVocabulary(learn_pieces(lines, BPE, "character"), "character", True)
    line = "我爱你 Tom Lee 们。"
    pieces, needed = vocabulary.encode(line), vocabulary.units_read(line)
    units = split_units(line, "character")
    assert UNK not in pieces and needed[-1] == 7
    for count in range(1, 8):
        readable = [p for p, need in zip(pieces, needed, strict=False) if need <= count]
        assert vocabulary.encode(" ".join(units[:count])) == readable


def corpus_of(tmp_path, data):
    builder = Builder(tmp_path)
    out = builder.build(graph({"data": data, **SMALL}).model.stage.inputs["corpus"])
    return Corpus(out), Vocabularies.open(out), builder.progress[out][-1].notes


def texts(vocabulary, rows):
    return [vocabulary.decode(row[: row.index(EOS)]).text for row in rows.tolist()]


@pytest.mark.parametrize(
    "subwords",
    [{}, {"joint": False, "target_size": 20}, {"algorithm": "unigram"}, {"type": "given"}],
)
def test_bad_pairs_are_dropped_whole_and_counted(tmp_path, subwords):
    pairs = [("eins zwei", "one two"), ("", "lost"), ("drei " * 40, "long"), ("vier", "four")]
    data = small_corpus(tmp_path, pairs) | {"max_length": 20, "subwords": subwords}
    corpus, vocabularies, notes = corpus_of(tmp_path, data)
    both = np.arange(2)
    assert texts(vocabularies.source, corpus.padded(both, 0)) == ["eins zwei", "vier"]
    assert texts(vocabularies.target, corpus.padded(both, 1)) == ["one two", "four"]
    assert notes["dropped"].startswith("2 of 4 ")
    if "type" not in subwords:
        assert f"from 1000 to {len(vocabularies.source)} pieces" in notes["vocabulary"]
    if "target_size" in subwords:
        assert len(vocabularies.target) == 20


@pytest.mark.parametrize("source", ["abcdefghijklmnop", "一二三四五六七八九十"])
def test_a_vocabulary_too_small_for_the_alphabet_is_explained(tmp_path, source):
    data = small_corpus(tmp_path, [(source, "xyz")]) | {"subwords": {"size": 9}}
    with pytest.raises(InputError, match=r"data\.subwords\.size"):
        corpus_of(tmp_path, data)


@given(st.lists(st.integers(1, 30)), st.integers(1, 60))
def test_packing_keeps_the_order_and_the_limit(sizes, limit):
    runs = [run.tolist() for run in pack(np.arange(len(sizes)), np.array(sizes, dtype=int), limit)]
    assert [index for run in runs for index in run] == list(range(len(sizes)))
    assert all(len(run) == 1 or len(run) * max(sizes[i] for i in run) <= limit for run in runs)


def epoch(stream):
    batches = []
    while (batch := next(stream)) and stream.epoch == 0:
        batches.append(batch)
    return batches


def test_an_epoch_holds_each_pair_once_with_little_padding(tmp_path):
    corpus, vocabularies, _ = corpus_of(tmp_path, TOY)
    batches, vocabulary = epoch(BatchStream(corpus, 400, seed=1)), vocabularies.source
    sources, targets = (
        [text for batch in batches for text in texts(vocabulary, getattr(batch, side))]
        for side in ("source", "target")
    )
    assert sorted(zip(sources, targets, strict=True)) == sorted(toy_pairs("train"))
    masks = [mask for batch in batches for mask in (batch.source_mask, batch.target_mask)]
    assert sum(int(m.sum()) for m in masks) > 0.97 * sum(m.numel() for m in masks)
    assert not next(BatchStream(corpus, 400, seed=2)).source.equal(batches[0].source)


def test_multi30k_is_downloaded_unless_found_and_is_always_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMTUNE_DATA", str(tmp_path))
    download = multi30k_file("valid", "de")
    assert isinstance(download, Download) and download.url.endswith("/raw/val.de.gz")
    (tmp_path / "multi30k").mkdir()
    (tmp_path / "multi30k" / "val.de").write_text("something else\n")
    with pytest.raises(InputError, match="differs from the published"):
        multi30k_file("valid", "de")


def test_a_local_multi30k_has_the_keys_of_a_downloaded_one(monkeypatch):
    real_corpus("multi30k")
    for split, length in (("train", 29_000), ("valid", 1014), ("test", 1000)):
        assert parallel_length([multi30k_file(split, side) for side in ("de", "en")]) == length
    config = {"data": TOY | {"corpus": "multi30k"}}
    local = graph(config).identity
    monkeypatch.delenv("SIMTUNE_DATA")
    assert graph(config).identity == local


def test_words_end_at_unicodes_spaces_and_at_no_other_character():
    others = "\t\n\v\f\r\x85"
    for character in map(chr, range(0x3100)):
        is_space = unicodedata.category(character).startswith("Z") or character in others
        line = f"a{character}b"
        assert split_units(line, "word") == (["a", "b"] if is_space else [line])
