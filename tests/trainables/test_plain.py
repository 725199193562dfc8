"""Text as toolkits leave it."""

import functools
import random
import tempfile
from pathlib import Path

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from simtune.recipe import InputError
from simtune_trainables.data.plain import alike, to_plain
from simtune_trainables.data.settings import SentencePiece
from simtune_trainables.data.text import read_lines
from simtune_trainables.data.units import is_whole_character, script_of, split_units, unit_of
from simtune_trainables.data.vocabulary import learn_pieces
from translation.stages import SMALL, Builder, graph

# None of them loses anything to Moses, as `a+b` would, which it cannot tell from `a + b`.
WORDS = ["the", "umbrella", "didn't", "well-known", "Bär", "(so)", "&", '"yes"', "3.5", "[x]"]
WORDS += ["over,", "नमस्ते", "“it’s so,”", "„ja“", "‘no’", "8:00", "a/b"]
SENTENCES = st.lists(
    st.lists(st.sampled_from(WORDS), max_size=5).map(
        lambda w: " ".join(["Something", *w, "ends."])
    ),
    min_size=3,
    max_size=5,
)


def cut(word, rng):
    """At random places, and always after a long word's third letter."""
    cuts = [i for i in range(1, len(word)) if (i == 3 and len(word) > 6) or rng.random() < 0.2]
    return [word[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def joined_by(glue, start=""):
    return lambda line, rng: " ".join(start + glue.join(cut(word, rng)) for word in line.split())


@functools.cache
def learnt():
    model = learn_pieces([*WORDS, "Something ends."], SentencePiece(size=70))
    return sentencepiece.SentencePieceProcessor(model_proto=model)


def moses(line, rng=None):
    return MosesTokenizer("en").tokenize(line, aggressive_dash_splits=True, return_str=True)


def in_bytes(line, rng):
    return joined_by(" ", "▁")(line, rng).replace("ä", " <0xC3> <0xA4> ")


def case_markup(line, rng):
    return "｟mrk_case_modifier_C｠ s" + joined_by("￭ ")(line, rng)[1:]


FORMS = {
    "subword-nmt": joined_by("@@ "),
    "sentencepiece": lambda line, _: " ".join(learnt().encode(line, out_type=str)),
    "byte fallback": in_bytes,
    "joiner before": joined_by(" ￭"),
    "joiner after, with case": case_markup,
    "spacer": lambda line, rng: joined_by(" ", "▁")(line, rng)[1:],
    "wordpiece": joined_by(" ##"),
    "end marks": lambda line, _: f"{line} </s>",
    "moses": moses,
    "moses, subword-nmt": lambda line, rng: joined_by("@@ ")(moses(line), rng).replace(
        "@@@ -", "@-"
    ),
    "moses, sentencepiece": lambda line, rng: joined_by(" ", "▁")(moses(line), rng),
}


def saved(lines, form, rng):
    if form != "fairseq":
        return [FORMS[form](line, rng) for line in lines]
    blocks = [
        [
            f"S-{n}\t{line}",
            f"T-{n}\t{line}",
            f"H-{n}\t-0.3\tno",
            f"D-{n}\t-0.3\t{line}",
            f"D-{n}\t-9\tworse",
        ]
        for n, line in enumerate(lines)
    ]
    rng.shuffle(blocks)
    return ["| INFO | loading", *(line for block in blocks for line in block), "Generate test"]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=15)
@given(lines=SENTENCES, rng=st.integers(0, 99).map(random.Random))
def test_every_form_gives_the_plain_text_and_its_words(form, lines, rng):
    for line, tokens, plain in zip(
        lines, split := saved(lines, form, rng), to_plain(split), strict=True
    ):
        assert (plain.text, len(plain.pieces)) == (line, len(tokens.split()))
        words = ["".join(plain.pieces[i] for i in each) for each in plain.pieces_of("word")]
        assert words == line.split()
        assert plain.marked("++").replace("++ ", "") == line


def run(folder, files, builder):
    """The training pairs as a model gets them, and the scores of an output."""
    folder.mkdir()
    for name, lines in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    data = {"source": "de", "target": "en", "overlap": "keep", "tokenized": "undo"}
    for split in ("train", "valid", "test"):
        data[split] = {side: str(folder / side) for side in ("source", "target")}
    corpus = builder.build(graph({"data": data, **SMALL}).model.stage.inputs["corpus"])
    config = {"data": data, "outputs": {"hypothesis": str(folder / "output")}}
    [row] = graph(config, trainable="outputs", evaluate={"metrics": ["bleu", "chrf"]}).rows
    return [(corpus / name).read_bytes() for name in ("source.bin", "target.bin")], builder.metrics(
        row
    )


@pytest.mark.parametrize("form", [*FORMS, "fairseq"])
@settings(max_examples=3)
@given(lines=SENTENCES, seed=st.integers(0, 99), others=st.tuples(*[st.sampled_from([*FORMS])] * 2))
def test_a_corpus_and_an_output_in_any_forms_give_the_plain_results(form, lines, seed, others):
    rng = random.Random(seed)
    files = {
        "source": [line.replace("ends", "endet") for line in lines],
        "target": lines,
        "output": [line.replace("ends", "is over") for line in lines],
    }
    forms = rng.sample([form, *others], 3)
    marked = {name: saved(files[name], own, rng) for name, own in zip(files, forms, strict=True)}
    with tempfile.TemporaryDirectory() as folder:
        builder = Builder(Path(folder))
        expected = run(Path(folder, "plain"), files, builder)
        assert 0 < expected[1]["chrf"] < 100
        assert run(Path(folder, "marked"), marked, builder) == expected


HOLDERS = ["@@", "@@ -1,3 +1,3 @@", "me@@home", "@@name", "AT&amp;T", "&amp;", "it&apos;s", "&#91;"]
HOLDERS += [
    "_",
    "_a _b",
    "a_b",
    "## Title",
    "▁▂▃",
    "</s> here",
    ". . . so",
    "H-1B",
    "D-2 visa",
]


@given(st.lists(st.lists(st.sampled_from(HOLDERS + WORDS), min_size=1, max_size=4), min_size=1))
def test_plain_text_that_merely_holds_such_marks_is_left_alone(sentences):
    lines = [" ".join([*words, "is text."]) for words in sentences]
    assert [plain.text for plain in to_plain(lines)] == lines


@pytest.mark.parametrize(
    "line", ["The mark foo@@ bar stays.", "So does ▁this one.", "A lone stop ."]
)
def test_one_line_does_not_make_a_form(line):
    lines = [line, "This is plain.", "And so is this."]
    assert [plain.text for plain in to_plain(lines)] == lines


def test_tokens_map_to_words_and_characters_by_hand():
    [plain] = to_plain(["▁a b ▁ 3 ▁c . </s>"])
    assert plain.text == "ab 3 c."
    assert [list(each) for each in plain.pieces_of("word")] == [[0, 1], [3], [4, 5]]
    assert [list(each) for each in plain.units_of("word")] == [[0], [0], [1], [1], [2], [2], [2]]
    unit, [[output], [reference]] = alike([to_plain(["我们 用 WHO 的"]), to_plain(["我们用的"])])
    assert (unit, output.text, reference.text) == ("character", "我们用WHO的", "我们用的")
    assert [list(each) for each in output.units_of(unit)] == [[0, 1], [2], [3], [4]]


def test_tokens_are_kept_on_request_and_undone_by_their_language():
    line = "l&apos; hom@@ me dort , n&apos; est-ce pas ."
    assert to_plain([line], keep_tokens=True)[0].text == line.replace("@@ ", "")
    assert to_plain([line])[0].text == "l'homme dort, n'est-ce pas."
    assert to_plain(["나는 학교에 간다 ."])[0].text == "나는 학교에 간다."


@pytest.mark.parametrize(
    ("content", "role", "message"),
    [
        ("H-0\t-1\ta\nH-2\t-1\tb\n", "output", "has no line H-1"),
        ("H-0\t-1\ta\nS-1\tb\n", "output", "has no line H-1"),
        ("H-0\t-1\ta\n", "reference", "has no T- line"),
        ("T-0\ta <<unk>>\n", "reference", "wrote <unk>"),
    ],
)
def test_fairseqs_lines_are_refused_where_something_is_lost(tmp_path, content, role, message):
    (tmp_path / "out").write_text(content)
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path / "out", role)


@pytest.mark.parametrize(
    ("script", "unit", "units"),
    [
        ("Han", "character", "iPhone| 15| Pro|于|2023|年|9|月|上|市"),
        ("Japanese", "character", "Windows| 11|の|新|機|能"),
        ("Thai", "character", "ฉั|น|ใ|ช้|Linux"),
        ("Lao", "character", "ຂ້|ອ|ຍ"),
        ("Khmer", "character", "ខ្|ញុំ|ទៅ"),
        ("Myanmar", "character", "မြ|န်|မာ"),
        ("Tibetan", "syllable", "ང་|བོད་|པ་|ཡིན|།|2024"),
        ("Javanese", "syllable", "ꦲ|ꦏꦸ|ꦩ|ꦔ|ꦤ꧀"),
        ("Yi", "syllable", "ꆈ|ꌠ|ꉙ"),
    ],
)
def test_scripts_without_spaces(script, unit, units):
    line = units.replace("|", "")
    assert (script_of([line]), unit_of([line])) == (script, unit)
    assert split_units(line, unit) == [each.strip() for each in units.split("|")]
    assert script_of([units.replace("|", " ")]) == script


def test_what_is_no_unit_of_its_own():
    assert script_of(["We say 你好 to them.", "Привет"]) is None
    assert to_plain(["ខ្ញុំ\u200bទៅ\u200bផ្សារ"])[0].text == "ខ្ញុំទៅផ្សារ"
    # A vowel may still follow a Thai letter, so it cannot be given out yet.
    assert is_whole_character("我") and is_whole_character("བོད་") and not is_whole_character("ก")


@pytest.mark.parametrize(
    ("tokens", "plain"),
    [
        ("वह आया । यह अच्छा है ॥", "वह आया। यह अच्छा है॥"),
        ("هل تريد القهوة ، أم الشاي ؟", "هل تريد القهوة، أم الشاي؟"),
        ("می \u200c خواهم ؛ وہ آیا ۔", "می\u200cخواهم؛ وہ آیا۔"),
        ("ሰላም ነው ።", "ሰላም ነው።"),
        ("Նա եկավ ։", "Նա եկավ։"),
        ("Ça va ? Oui : très bien !", "Ça va ? Oui : très bien !"),
        ("I do n't -LRB- know -RRB- .", "I don't (know)."),
        ("他 说 &quot; 好 &quot; ， 用 Wi @-@ Fi 。", '他 说 " 好 " ， 用 Wi-Fi 。'),
        ("他说 &quot; 好的我们明天再见", "他说 &quot; 好的我们明天再见"),
        ("他 写 了 &amp; 这个 符号 。", "他 写 了 &amp; 这个 符号 。"),
        ("Der ĠB Ã¤ r Ġsagt Ġæ Ī ĳ Ġhier.", "Der Bär sagt 我 hier."),
        ("Mort San Ġiljan ma' Ġanni.", "Mort San Ġiljan ma' Ġanni."),
    ],
)
def test_the_stops_escapes_and_bytes_of_any_script(tokens, plain):
    assert to_plain([tokens])[0].text == plain == to_plain([plain])[0].text


@pytest.mark.parametrize(
    "frame",
    [
        *("<s> {}", "{} <eos>", "[CLS] {} [SEP]", "__en__ {}", "[en_XX] {}", "<2en> {}"),
        *("</s> eng_Latn {}</s>", "{} </s> en_XX"),
    ],
)
def test_marks_and_tags_around_a_sentence_are_removed(frame):
    lines = ["A dog runs.", "It is late."]
    found = to_plain(list(map(frame.format, lines)), keep_tags=False)
    assert [plain.text for plain in found] == lines


@pytest.mark.parametrize("copies", [1, 50])
def test_hashtags_are_no_pieces(copies):
    lines = ["love it ##fun", "great day ##sun", *["plain one."] * 8] * copies
    assert [plain.text for plain in to_plain(lines)] == lines


def test_two_lines_in_twenty_show_pieces():
    found = to_plain(["An ora@@ nge hat."] * 2 + ["A hat."] * 18)
    assert found[0].text == "An orange hat."
