"""A sweep's splits, held against each other."""

import base64
import re
import unicodedata

import numpy as np
import pytest
import sacrebleu

from simtune.recipe import InputError
from simtune.sweep.load import Sweep
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.lengths import length_stages
from simtune_trainables.data.overlap import overlap_stages
from simtune_trainables.data.parallel import ParallelText, text_stage
from simtune_trainables.data.settings import Data, ScoredData
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.translation import Translation, read_translations, write_decoding
from simtune_trainables.metrics.stages import stored_system
from translation.stages import SMALL, TOY, Builder, graph, real_corpus

PAIRS = toy_pairs("valid")
TRAIN, VALID, TEST = PAIRS[:60], PAIRS[60:80], PAIRS[80:120]


def files(folder, name, pairs, endings=("a", "b")):
    for index, ending in enumerate(endings):
        (folder / f"{name}.{ending}").write_text("".join(f"{p[index]}\n" for p in pairs), "utf-8")
    return dict(
        zip(("source", "target"), (str(folder / f"{name}.{e}") for e in endings), strict=True)
    )


def section(folder, train=TRAIN, valid=VALID, test=TEST, **more):
    splits = {"train": train, "valid": valid, "test": test}
    own = {k: v if isinstance(v, dict) else files(folder, k, v) for k, v in splits.items()}
    return {"source": "de", "target": "en", **own, **more}


def model(data):
    return graph({"data": data, **SMALL}).model


def rows(folder, data, split):
    data = Data.model_validate(data)
    text = ParallelText.open(Builder(folder).build(text_stage(data.splits[split], data)))
    return list(zip(text.lines(0), text.lines(1), strict=True))


def changed(pairs, old, new, sides=(0, 1)):
    return [tuple(s.replace(old, new) if i in sides else s for i, s in enumerate(p)) for p in pairs]


def tokenized(pairs):
    return changed(changed(pairs, ".", " ."), ",", " ,")


def in_pieces(pairs):
    return changed(pairs, "er ", "e@@ r ")


def swapped(pairs):
    return [pair[::-1] for pair in pairs]


def everywhere(change):
    return {"train": change(TRAIN), "valid": change(VALID), "test": change(TEST)}


def chinese(pairs, space=""):
    """Two characters for each German word."""

    def word(text):
        return "".join(chr(0x4E00 + sum(map(ord, text[start::2]))) for start in (0, 1))

    return [(space.join(map(word, source.split())), target) for source, target in pairs]


def segmented(pairs):
    return chinese(pairs, " ")


REFUSED = {
    "test in training": ({"train": TRAIN + TEST[:3]}, r"test.*3 of its 40 .*lines 1, 2, 3.*drop"),
    "valid in training": ({"train": TRAIN + VALID[5:7]}, "valid.*2 of its 20 sources overlap"),
    "in another form": ({"test": in_pieces(tokenized(TRAIN))}, "60 of its 60 sources overlap"),
    "valid is test": ({"valid": TEST}, "overlap with the validation set"),
    "no drop mends it": ({"valid": TEST, "overlap": "drop"}, "overlap with the validation set"),
    "in a named corpus": ({"train": {"corpus": "toy", "split": "valid"}}, "20 of its 20"),
    "test swapped": ({"test": swapped(TEST)}, "test.*the sides are swapped"),
    "training swapped": ({"train": swapped(TRAIN)}, "valid.*the sides are swapped, here or in"),
    "other reference": (
        {"test": [(a[0], b[0]) for a, b in zip(TEST, PAIRS[120:], strict=False)]},
        "its target is in the language",
    ),
    "one text": ({"train": [(s, s) for s, _ in TRAIN]}, "train.*hold the same text"),
    "scripts": (everywhere(chinese) | {"source": "en", "target": "zh"}, "in the script of"),
    "tokenised": (everywhere(tokenized), "train.*is tokenised.*undo.*keep"),
    "kept unlike": ({"train": tokenized(TRAIN), "tokenized": "keep"}, "is not tokenised, unlike"),
    "whole words": (
        everywhere(in_pieces) | {"test": TEST, "subwords": "given"},
        "test.*but not here",
    ),
    "pieces": ({"test": in_pieces(TEST), "subwords": "given"}, "test.*pieces here alone"),
    "segmented": (
        everywhere(segmented) | {"test": chinese(TEST)},
        "test.*segment all splits alike",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_data_that_would_spoil_the_result_is_refused(tmp_path, fault):
    options, message = REFUSED[fault]
    with pytest.raises(InputError, match=message):
        model(section(tmp_path, **options))


def test_files_that_name_their_language_are_believed(tmp_path):
    named = {
        k: files(tmp_path, f"{k}.de-en", v, ("en", "de")) for k, v in everywhere(swapped).items()
    }
    with pytest.raises(InputError, match=r"by its name, the source train\.de-en\.en"):
        model(section(tmp_path, **named))
    sgm = '<{0} srclang="German" trglang="{1}"><doc><seg id="1">{2}</seg></doc></{0}>'.format

    def with_sgm(language):
        pair = sgm("srcset", language, TEST[0][0]), sgm("refset", language, TEST[0][1])
        return section(tmp_path, test=files(tmp_path, "news", [pair], ("a.sgm", "b.sgm")))

    assert rows(tmp_path, with_sgm("en-GB"), "test") == TEST[:1]
    with pytest.raises(InputError, match="target file gives its language as fr"):
        model(with_sgm("fr"))


def test_what_has_one_right_reading_is_accepted(tmp_path):
    assert len(rows(tmp_path, section(tmp_path, train=TRAIN + TEST[:2]), "train")) == 62
    copies = everywhere(lambda pairs: [(s, s) for s, _ in pairs])
    assert model(section(tmp_path, **copies, target="de"))
    assert ScoredData.model_validate(section(tmp_path, tokenized(TEST), TEST, TEST))
    assert rows(tmp_path, section(tmp_path, test=in_pieces(tokenized(TEST))), "test") == TEST


def test_a_named_split_cannot_be_used_twice_even_before_it_is_downloaded(monkeypatch):
    monkeypatch.delenv("SIMTUNE_DATA", raising=False)
    with pytest.raises(InputError, match="1,014 of its 1,014 sources overlap with the validation"):
        model(TOY | {"corpus": "multi30k", "test": {"corpus": "multi30k", "split": "valid"}})


def test_drop_leaves_out_just_the_scored_sources_and_retrains_only_then(tmp_path):
    leaked = [*TRAIN[:9], (TEST[0][0], "other words."), *VALID[:4], *TRAIN[9:]]
    data = section(tmp_path, leaked, overlap="drop")
    assert rows(tmp_path, data, "train") == TRAIN and rows(tmp_path, data, "valid") == VALID
    key = model(data).key
    assert key != model(data | {"overlap": "keep"}).key
    more = {"a": data["test"], "b": files(tmp_path, "more", PAIRS[120:])}
    assert model(data | {"test": more}).key == key
    assert model(section(tmp_path, overlap="drop")).key == model(section(tmp_path)).key


@pytest.mark.parametrize(
    "names", ["multi30k de en", "multi30k en de", "tatoeba zh en", "mlqe-pe ro en"]
)
def test_the_named_corpora_overlap_too_little_to_be_refused(tmp_path, names):
    corpus, source, target = names.split()
    real_corpus(corpus)
    data, builder = Data(corpus=corpus, source=source, target=target), Builder(tmp_path)
    for key, line in zip(data.splits, data.summary(), strict=True):
        text = ParallelText.open(builder.build(text_stage(data.splits[key], data)))
        assert line.startswith(f"{key}: {text.length:,} ")
    for key in ("valid", "test"):
        [stage] = overlap_stages(key, data.splits[key], data)
        assert stage.settings["refuse"] and (builder.build(stage) / "overlap.json").is_file()


def test_overlap_that_was_not_seen_before_is_refused_by_its_stage(tmp_path):
    given = section(tmp_path, TRAIN + TEST)
    sweep = Sweep({"trainable": "kd_simt", "config": {"data": given}}, read_files=False)
    stage = sweep.model(sweep.cells[0].config).graph.rows[-1].scores[-1].stage
    with pytest.raises(InputError, match="test: 40 of its 40 sources overlap"):
        Builder(tmp_path).build(stage)


def test_only_a_sweep_that_sets_max_length_may_lose_many_pairs(tmp_path):
    def check(long, **more):
        pairs = [(f"{source} " * 60, target) for source, target in TRAIN[:long]] + TRAIN[long:]
        given = section(tmp_path, [*pairs, *[("", "no pair")] * 9], **more)
        task, builder = model(given), Builder(tmp_path)
        for stage in length_stages(task.stage.inputs["corpus"], Data.model_validate(given)):
            builder.build(stage)
        return len(Corpus(builder.build(task.stage.inputs["corpus"])).lengths), task.key

    assert check(3)[0] == 57 and check(3) == check(3, max_length=200)
    with pytest.raises(InputError, match=r"data\.max_length: 4 of 60 training pairs"):
        check(4)
    assert check(4, max_length=200)[0] == 56


def test_given_pieces_of_any_toolkit_become_the_vocabulary(tmp_path):
    def sentencepiece(pairs):
        return [
            tuple("▁" + s.replace(" ", " ▁").replace("@@ ▁", " ") for s in p)
            for p in in_pieces(pairs)
        ]

    data = section(tmp_path, **everywhere(sentencepiece), subwords="given")
    assert rows(tmp_path, data, "train") == in_pieces(TRAIN)
    builder, data = Builder(tmp_path), Data.model_validate(data)
    text = ParallelText.open(builder.build(text_stage(data.validation, data)))
    sources = [(plain.text, len(plain.pieces)) for plain in text.given_source()]
    assert sources == [
        (p[0], len(q[0].split())) for p, q in zip(VALID, in_pieces(VALID), strict=True)
    ]


def test_a_plain_reference_is_not_taken_for_a_models_own_pieces(tmp_path):
    plain_targets = changed(TEST, "er ", "e@@ r ", sides=[0])
    given = section(tmp_path, **everywhere(in_pieces) | {"test": plain_targets}, subwords="given")
    builder, data = Builder(tmp_path), Data.model_validate(given)
    tokenizer = Vocabularies.open(builder.build(model(given).stage.inputs["corpus"]))
    texts = [ParallelText.open(builder.build(text_stage(s, data))) for s in data.splits.values()]
    assert [text.in_pieces_of(tokenizer) for text in texts] == [True, True, False]


def test_one_segmented_file_counts_like_the_others(tmp_path):
    data = section(tmp_path, **everywhere(chinese) | {"test": segmented(TEST)})
    assert rows(tmp_path, data, "test") == chinese(TEST)
    data = section(tmp_path, **everywhere(chinese) | {"train": segmented(TRAIN)}, tokenized="undo")
    assert rows(tmp_path, data, "train") == chinese(TRAIN)


def mostly_latin(pairs):
    return [("Internationalization".join(s[:4]) + s[4:6], t) for s, t in chinese(pairs)]


def raw_references(pairs):
    return [(tokens[0], pair[1]) for tokens, pair in zip(tokenized(pairs), pairs, strict=True)]


RAW_REFERENCES = everywhere(raw_references) | {"train": tokenized(TRAIN), "tokenized": "keep"}
# The keys that the first release gave these trainings, and whether their text is still the same.
KEYS = {
    "plain": ({}, "d499b726", True),
    "a test set in pieces": ({"test": in_pieces(TEST)}, "d499b726", True),
    "given": (everywhere(in_pieces) | {"subwords": "given"}, "e5dcb1d4", True),
    "kept": (everywhere(tokenized) | {"tokenized": "keep"}, "a8b4b5fa", True),
    "kept, raw references": (RAW_REFERENCES, "ee01e4bd", True),
    "overlap": ({"valid": TRAIN, "overlap": "keep"}, "b3e0d51a", True),
    "chinese": (everywhere(chinese), "88cb97ac", True),
    "segmented": (everywhere(segmented), "67469045", True),
    "valid segmented": (everywhere(chinese) | {"valid": segmented(VALID)}, "b37b4244", True),
    "pieces": ({"train": in_pieces(TRAIN)}, "76eda863", False),
    "valid in pieces": ({"valid": in_pieces(VALID)}, "98fa36ee", False),
    "undone": (everywhere(tokenized) | {"tokenized": "undo"}, "a8b4b5fa", False),
    "mostly latin": (everywhere(mostly_latin) | {"overlap": "keep"}, "5b11bc0a", False),
}


@pytest.mark.parametrize("case", KEYS)
def test_a_training_keeps_its_key_just_if_its_text_is_the_same(tmp_path, case):
    options, earlier, same = KEYS[case]
    config = {"data": section(tmp_path, **options), "model.preset": "micro"}
    assert (graph(config).model.key[:8] == earlier) == same


def test_test_sets_take_any_name_without_a_dot(tmp_path):
    data = section(tmp_path)

    def names(*given):
        return [
            row.split
            for row in graph({"data": data | {"test": dict.fromkeys(given, data["test"])}}).rows[1:]
        ]

    decomposed = unicodedata.normalize("NFD", "é")
    assert names("समाचार 21", decomposed, "a/b") == ["समाचार 21", "é", "a/b"]
    assert names(2021) == ["2021"]
    for given, message in [
        (["news.21"], "without one"),
        (["é", decomposed], "given twice"),
        (["a\tb"], "visible text"),
    ]:
        with pytest.raises(InputError, match=message):
            names(*given)


def test_the_summary_counts_pairs_sentences_and_references(tmp_path):
    data = section(tmp_path, valid=VALID[:1])
    tests = {"two": data["test"] | {"target": [data["test"]["target"]] * 2}}
    assert Data.model_validate(data | {"test": tests}).summary() == [
        "train: 60 pairs",
        "valid: 1 sentence",
        "test.two: 40 sentences, 2 references",
    ]


def test_a_tag_stays_on_a_source_and_leaves_a_target(tmp_path):
    data = section(tmp_path, [(f">>eng<< {s}", f"__en__ {t}") for s, t in TRAIN])
    assert rows(tmp_path, data, "train") == [(f">>eng<< {s}", t) for s, t in TRAIN]


def test_escapes_in_segmented_training_text_are_asked_about(tmp_path):
    def quoting(mark):
        return everywhere(lambda pairs: [(f"{mark} {s} {mark}", t) for s, t in segmented(pairs)])

    with pytest.raises(InputError, match="the source is tokenised"):
        model(section(tmp_path, **quoting("&quot;")))
    for choice, mark in (("undo", '"'), ("keep", "&quot;")):
        data = section(tmp_path, **quoting("&quot;"), tokenized=choice)
        assert rows(tmp_path, data, "train") == quoting(mark)["train"]


# Its first row could be a header, and its only comma stands in quotes.
DOUBTFUL = [("Guten Morgen", "Good morning"), *changed(TRAIN, ",", ""), ('"Ja, gut."', "Yes.")]


@pytest.mark.parametrize(
    ("options", "earlier"),
    [
        ({"header": "absent", "quoted": "never"}, "bbc7ade9"),
        ({"header": False, "quoted": "never"}, "6bd9b85b"),
        ({"header": False, "quoted": False}, "46a35bba"),
    ],
)
def test_an_answer_about_a_tsv_retrains_nothing(tmp_path, options, earlier):
    """The keys are the first release's, with the words `absent` and `never` left out."""
    (tmp_path / "a.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in DOUBTFUL), "utf-8")
    split = {"file": str(tmp_path / "a.tsv"), "columns": [1, 2]} | options
    for key, remedy in (("header", "header: absent"), ("quoted", "quoted: never")):
        with pytest.raises(InputError, match=remedy):
            model(section(tmp_path, split | {key: None}))
    data = section(tmp_path, split)
    assert rows(tmp_path, data, "train") == DOUBTFUL
    assert graph({"data": data, "model.preset": "micro"}).model.key[:8] == earlier


def test_kept_tokens_are_undone_for_plain_references(tmp_path):
    def scored(reference):
        test = [("der hund , ja .", reference)]
        data = section(tmp_path, **everywhere(tokenized) | {"test": test}, tokenized="keep")
        data = Data.model_validate(data)
        text = Builder(tmp_path).build(text_stage(data.tests["test"], data))
        return stored_system({"text": text, "decoding": tmp_path})

    # Each output token attends to one source token alone.
    picture = 255 * np.eye(5, dtype=np.uint8)[[0, 1, 1, 3, 3, 4]]
    written = Translation(
        "the dog &apos;s , yes .",
        delays=[2, 2, 3, 4, 5, 5],
        seen=[1, 2, 2, 3, 4, 4],
        reference_log_prob=-9.0,
        attention=base64.b64encode(picture.tobytes()).decode(),
        capped=False,
    )
    write_decoding(tmp_path, [written], ("word", "word"))
    assert scored(written.text).translations == [written]
    system = scored("the dog's, yes.")
    [found] = system.translations
    assert (system.sources, found.text) == (["der hund, ja."], "the dog's, yes.")
    assert (found.delays, found.seen, found.reference_log_prob) == ([2, 3, 3], [1, 2, 3], None)
    assert list(base64.b64decode(found.attention)) == [255, 0, 0, 0, 255, 128, 0, 0, 255]


def test_a_model_of_tokens_is_scored_on_plain_references(tmp_path):
    data = section(tmp_path, **RAW_REFERENCES)
    row, builder = graph({"data": data, **SMALL}).rows[-1], Builder(tmp_path)
    found = builder.metrics(row)
    outputs = read_translations(builder.build(row.scores[0].stage.inputs["decoding"]))
    texts = [re.sub(" (?=[.,])", "", t.text) for t in outputs], [[t for _, t in TEST]]
    assert found["chrf"] == pytest.approx(sacrebleu.corpus_chrf(*texts).score)
    lengths = [sum(len(line.split()) for line in side) for side in (texts[0], texts[1][0])]
    assert found["length_ratio"] == pytest.approx(lengths[0] / lengths[1])
    assert "s_faith" not in found


def test_kept_tokens_refuse_references_in_both_forms(tmp_path):
    data = section(tmp_path, **RAW_REFERENCES)
    other = files(tmp_path, "other", tokenized(TEST))["target"]
    data["test"]["target"] = [data["test"]["target"], other]
    with pytest.raises(InputError, match="target is not tokenised, unlike"):
        model(data)
