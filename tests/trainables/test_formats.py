"""Corpora in the forms that people have them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import tempfile
import unicodedata
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simtune.recipe import InputError
from simtune.sweep.load import Sweep
from simtune_trainables.data.combined import Reading
from simtune_trainables.data.overlap import overlap_stages
from simtune_trainables.data.parallel import ParallelText, text_stage
from simtune_trainables.data.settings import Data
from simtune_trainables.data.splits import Split
from simtune_trainables.data.text import decode_lines, normalise, read_lines, read_sides
from translation.stages import TOY, Builder, real_corpus

PAIRS = [("Ein Bär läuft.", "A bear runs."), ('"Na", sagt B&Q.', '"Well, says B&Q <3'), ("NA", "")]

SIDES = ("source", "target")


def data_with(folder, split, source="de", target="en", **more):
    data = {"source": source, "target": target, "test": split, **more}
    for name in ("train", "valid"):
        sides = {side: write(folder, f"{name}.{side}", f"{name}{side}\n") for side in SIDES}
        data = {name: sides} | data
    return data


def load(folder, *split, **more):
    """The rows and the notes of a test set, checked as a sweep checks it."""
    sweep = Sweep({"trainable": "kd_simt", "config": {"data": data_with(folder, *split, **more)}})
    # As `show --sweep` gives them back, with every default written out.
    settings = Data.model_validate(sweep.model(sweep.cells[0].config).settings["data"])
    builder = Builder(folder)
    text = ParallelText.open(out := builder.build(text_stage(settings.tests["test"], settings)))
    rows = list(zip(*map(text.lines, range(text.references + 1)), strict=True))
    assert len(rows) == text.length
    return rows, builder.progress[out][-1].notes


def write(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder / name)


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def segments(texts, escape=escape):
    return "".join(f'<seg id="{n}">{escape(text)}</seg>\n' for n, text in enumerate(texts, 1))


def sgm(*versions, kind="refset", escape=str):
    documents = (
        f'<doc sysid="r{n}" docid="d">\n<p>\n{segments(texts, escape)}</p>\n</doc>\n'
        for n, texts in enumerate(versions)
    )
    return f'<{kind} setid="s">\n{"".join(documents)}</{kind}>\n'


def xml(sources, **references):
    parts = [f'<src lang="de"><p>{segments(sources)}</p></src>']
    parts += [f'<hyp lang="en" system="S"><p>{segments(["wrong"] * len(sources))}</p></hyp>']
    parts += [
        f'<ref lang="en" translator="{name}"><p>{segments(texts)}</p></ref>'
        for name, texts in references.items()
    ]
    suite = f'<doc id="s" testsuite="t"><src lang="de">{segments(["suite"])}</src></doc>'
    head = "<?xml version='1.0' encoding='utf-8'?>"
    return f'{head}\n<dataset><doc id="d">{"".join(parts)}</doc>{suite}</dataset>\n'


def tmx(pairs, source="de-DE"):
    """With a unit that is no pair, and with the markup that translation tools leave."""
    variant = '<tuv xml:lang="{}"><note>no</note><seg><bpt>&lt;b></bpt>{}</seg></tuv>\n'.format
    units = [variant("EN", escape(t)) + variant(source, f"<hi>{escape(s)}</hi>") for s, t in pairs]
    body = "".join(f"<tu>{unit}</tu>\n" for unit in [*units, variant(source, "alone")])
    return f'<?xml version="1.0"?>\n<!DOCTYPE tmx SYSTEM "t.dtd"><tmx><body>{body}</body></tmx>\n'


def spreadsheet(rows, **options):
    text = io.StringIO()
    csv.writer(text, "excel-tab", **options).writerows(rows)
    return text.getvalue()


DE, EN = zip(*PAIRS, strict=True)
# A reference that is there takes the place of one that is missing.
WITH_XYZ = [(*PAIRS[0], "x"), (*PAIRS[1], "y"), ("NA", "z", "")]
HUGGING_FACE = [{"id": 7, "translation": {"en": en, "de": de}} for de, en in PAIRS]
FORMS = {
    "numbered": ("a.txt", tsv((en, "x", de) for de, en in PAIRS), {"columns": [3, 1]}),
    "named": ("a.tsv", tsv([("German", "English"), *PAIRS]), {"columns": ["german", "English"]}),
    "languages": ("a.tsv", tsv([("de", "en"), *PAIRS]), {}),
    "header": ("a.tsv", tsv([("A", "B"), *PAIRS]), {"columns": [1, 2], "header": True}),
    "quoted": (
        "a.tsv",
        spreadsheet(PAIRS, lineterminator="\n"),
        {"columns": [1, 2], "quoted": True},
    ),
    "nested": ("a.jsonl", jsonl(HUGGING_FACE), {}),
    "flat": ("a.json", jsonl({"s": s, "t": t or None} for s, t in PAIRS), {"columns": ["s", "t"]}),
    "xml": ("a.xml", xml(DE, A=EN), {}),
    "tmx": ("a.tmx", tmx(PAIRS), {}),
    "array": ("a.json", json.dumps(HUGGING_FACE, indent=1, ensure_ascii=False), {}),
    "title, names": ("a.tsv", "My corpus\n\n" + tsv([("de", "en"), *PAIRS]), {}),
    **{
        name: ("a.tsv", above + tsv(PAIRS), {"columns": [1, 2], "header": True})
        for name, above in [
            ("title", "My corpus\n"),
            ("padded title", "My corpus\t\n"),
            ("title, header", "My corpus\t\nGerman\tEnglish\n"),
        ]
    },
}
HABITS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last newline": lambda text: text.removesuffix("\n"),
    "blank lines": lambda text: text + "\n \n",
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "odd spaces": lambda t: (
        t.replace("Ein B", "Ein\xa0B").replace("r l", "r\u2028l").replace("A b", "A\rb")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pairs_however_it_was_saved(tmp_path, form):
    name, content, options = FORMS[form]
    for number, habit in enumerate(HABITS.values()):
        file = write(tmp_path, f"{number}{name}", habit(content))
        assert load(tmp_path, {"file": file, **options})[0] == PAIRS


@pytest.mark.parametrize("quoting", [str, escape])
def test_sgm_with_several_references_in_one_file(tmp_path, quoting):
    for number, habit in enumerate(HABITS.values()):
        source = write(tmp_path, f"{number}.de.sgm", habit(sgm(DE, kind="srcset", escape=quoting)))
        target = write(tmp_path, f"{number}.en.SGM", habit(sgm(EN, "xyz", escape=quoting)))
        rows, _ = load(tmp_path, {"source": source, "target": target})
        assert rows == WITH_XYZ
    with pytest.raises(InputError, match="holds 2 versions"):
        read_lines(Path(target))


def test_parquet(tmp_path):
    pq.write_table(pa.Table.from_pylist(HUGGING_FACE), file := tmp_path / "a.parquet")
    assert load(tmp_path, {"file": str(file)})[0] == PAIRS
    assert load(tmp_path, {"file": str(file)}, "en", "de")[0] == [pair[::-1] for pair in PAIRS]


def test_xml_gives_all_translators_or_those_asked_for(tmp_path):
    file = write(tmp_path, "a.xml", xml(DE, B="xyz", A=EN))
    assert load(tmp_path, {"file": file})[0] == WITH_XYZ
    assert load(tmp_path, {"file": file, "translators": "B"})[0] == list(
        zip(DE, "xyz", strict=True)
    )


COMPRESSORS = {
    "gz": lambda content: gzip.compress(content, mtime=0),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_whole_or_refused(tmp_path, suffix):
    content = COMPRESSORS[suffix](jsonl(HUGGING_FACE).encode())
    assert load(tmp_path, {"file": write(tmp_path, f"a.jsonl.{suffix}", content)})[0] == PAIRS
    for number, damaged in enumerate([content[:-6], b"plain text\n" * 9]):
        with pytest.raises(InputError, match="cannot be read"):
            list(read_lines(Path(write(tmp_path, f"{number}.{suffix}", damaged))))


LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:cd\nsize 45007\n"
NUMBERS = {"columns": [1, 2]}
REFUSED = {
    "stray tab": ("a.tsv", "a\tb\nc\td\te\n", NUMBERS, r"a.tsv:2: 3 columns, where line 1 has 2"),
    "title": ("a.tsv", "My corpus\na\tb\n", NUMBERS, "a.tsv:1: no tab"),
    "header": ("a.tsv", "Source\ten\na\tb\n", NUMBERS, "a.tsv:1: this looks like a header"),
    "no header": ("a.tsv", "a\tb\n", {}, "no column is named de, among a, b"),
    "twice": ("a.tsv", "de\tde\ten\na\tb\tc\n", {}, "more than one column is named de"),
    "far column": ("a.tsv", "a\tb\n", {"columns": [1, 3]}, "no column 3"),
    "column 0": ("a.tsv", "a\tb\n", {"columns": [0, 1]}, "numbers from 1"),
    "same column": ("a.tsv", "a\tb\n", {"columns": [1, 1]}, "once each"),
    "quotes": ("a.tsv", spreadsheet(PAIRS), NUMBERS, "a.tsv:2: these quotes look like"),
    "commas": ("a.tsv", 'a\tb\n"c, d"\te\n', NUMBERS, "a.tsv:2: these quotes look like"),
    "all quoted": ("a.tsv", '"a"\t"b"\n', NUMBERS, "a.tsv:1: these quotes look like"),
    "open quote": ("a.tsv", 'a\t"b\nc"\n', NUMBERS | {"quoted": True}, "a.tsv:1: a quoted cell"),
    "only a header": ("a.tsv", "de\ten\n", {}, "is empty"),
    "latin-1": ("a.tsv", "a\tb\nä\tb\n".encode("latin-1"), NUMBERS, "a.tsv:2: not UTF-8.*iconv"),
    "long line": ("a.tsv", "a\tb\n" + "x" * 2**21, NUMBERS, "a.tsv:2: a line may have 1 MiB"),
    "csv": ("a.csv", "a,b\n", NUMBERS, "save a table as TSV"),
    "archive": ("a.tar.gz", "x", NUMBERS, "unpack it"),
    "array": ("a.json", '[\n{"de": "a",}\n]', {}, "a.json:2: not JSON"),
    "item": ("a.json", '[\n{"de": "a"}\n]', {}, "a.json, item 1: no field en"),
    "list": ("a.jsonl", '["a", "b"]', {}, "a.jsonl, item 1: not an object"),
    "sources": ("a.jsonl", '{"de": ["a", "b"], "en": "c"}', {}, "de is not valid text"),
    "languages": ("a.tsv", "Deutsch\tEnglish text\na\tb\n", NUMBERS, "looks like a header"),
    "labels": ("a.tsv", "Satz\tÜbersetzung\n" + "a.\tb.\n" * 3, NUMBERS, "looks like a header"),
    "padded title": ("a.tsv", "My corpus\t\na\tb\n", NUMBERS, "a.tsv:1: .* or a title"),
    "cut tmx": ("a.tmx", tmx(PAIRS)[:-9], {}, "not valid XML"),
    "other tmx": ("a.tmx", tmx(PAIRS, "fr"), {}, "no unit with both de and en: it has EN, fr"),
    "entities": ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a "b">]><tmx/>', {}, "defines entities"),
    "tmx as xml": ("a.xml", tmx(PAIRS), {}, "rename it to end in .tmx"),
    **{
        f"pointer {name}": (name, LFS, {}, "is a Git LFS pointer")
        for name in ("a.tsv", "a.tsv.gz", "a.parquet", "a.json", "a.tmx", "a.xml")
    },
    "field": ("a.jsonl", '{"de": "", "en": ""}\n{"de": ""}', {}, "a.jsonl:2: no field en"),
    "number": ("a.jsonl", '{"de": 1, "en": "b"}', {}, "de is not valid text"),
    "surrogate": ("a.jsonl", '{"de": "\\ud800", "en": "b"}', {}, "de is not valid text"),
    "option": ("a.jsonl", "{}", {"header": True}, "only a `file` in tsv has this"),
    "parquet": ("a.parquet", "text", {}, "cannot be read as Parquet"),
    "cut xml": ("a.xml", xml(DE, A=EN)[:-20], {}, "not valid XML"),
    "direction": ("a.xml", xml(DE, A=EN).replace('"de"', '"fr"'), {}, "it has fr to en"),
    "gap": ("a.xml", xml(DE, A=EN, B="xy"), {"translators": "B"}, "segment 3 .* no reference"),
    "surplus": ("a.xml", xml(DE, A=EN, B="wxyz"), {}, "translator B has segments that the"),
    "translator": ("a.xml", xml(DE, A=EN), {"translators": "C"}, "no translator C; .* some of A"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_file_that_could_be_misread_is_refused_with_its_place(tmp_path, fault):
    name, content, options, message = REFUSED[fault]
    with pytest.raises(InputError, match=f"config.data.test.*{message}"):
        load(tmp_path, {"file": write(tmp_path, name, content), **options})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.sgm", sgm(EN).replace('id="2"', 'id="9"'), "differ at segment 2 of document d"),
        ("b.sgm", sgm(EN).replace("runs.</seg>", ""), "b.sgm:4: this <seg> is never closed"),
        ("b.sgm", sgm(EN).removesuffix("</refset>\n"), "ends before its set is closed"),
        ("b.sgm", "plain\n", "has no <seg>"),
        ("b.xml", xml(DE, A=EN), "holds both sides, as {file: FILE}"),
        ("b.jsonl", jsonl(HUGGING_FACE), "holds both sides; give it once"),
        ("b.tmx", tmx(PAIRS), "holds both sides; give it once"),
        ("b.txt", tmx(PAIRS), "holds SGM or XML"),
        ("b.txt", sgm(EN), "holds SGM or XML"),
        ("b.txt", LFS, "Git LFS pointer.*git lfs pull"),
    ],
    ids=range(10),
)
def test_sides_that_could_be_misread_are_refused(tmp_path, name, content, message):
    sides = {"source": write(tmp_path, "a.sgm", sgm(DE)), "target": write(tmp_path, name, content)}
    with pytest.raises(InputError, match=message):
        load(tmp_path, sides)


SENTENCE = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"], exclude_characters="\ufeff")
)


@given(st.lists(st.tuples(SENTENCE, SENTENCE), max_size=4))
def test_any_sentences_come_back_from_any_form(pairs):
    pairs = [("a", "b"), *(pair for pair in pairs if "".join(pair).strip())]
    de, en = zip(*pairs, strict=True)
    expected, languages = [list(map(normalise, pair)) for pair in pairs], ("de", "en")
    forms = {
        Reading("tsv", languages, (1, 2), quoted=False): tsv(pairs),
        Reading("tsv", languages, (1, 2), quoted=True): spreadsheet(pairs),
        Reading("jsonl", languages): jsonl({"de": s, "en": t} for s, t in pairs),
        Reading("xml", languages): xml(de, A=en),
        Reading("tmx", languages): tmx(pairs),
        Reading("jsonl", languages, languages): json.dumps([{"de": s, "en": t} for s, t in pairs]),
    }
    with tempfile.TemporaryDirectory() as folder:
        for reading, content in forms.items():
            assert list(reading.rows(Path(write(Path(folder), "a", content)))) == expected
        file = Path(write(Path(folder), "a.sgm", sgm(de, escape=escape)))
        assert list(read_lines(file)) == [row[0] for row in expected]


PIECES = ["\t", "\n", '"', "de", "en", "{", "}", ":", ",", "[", "<", ">", "&", "<doc>", "</doc>"]
PIECES += ["<seg>", "</seg>", "<seg/>", "<refset>", "</refset>", '<src lang="de">', "</src>"]


@given(
    st.lists(st.sampled_from(PIECES)).map("".join),
    st.sampled_from(["tsv", "jsonl", "xml", "tmx", "sgm"]),
)
def test_any_content_is_read_or_refused_by_name(content, kind):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(write(Path(folder), f"odd.{kind}", content))
        try:
            rows = read_lines(path) if kind == "sgm" else Reading(kind, ("de", "en")).rows(path)
            assert all(isinstance(row, str) or len(row) == 2 for row in rows)
        except InputError as error:
            assert str(error).startswith(str(path))


def test_references_may_be_listed_and_may_have_gaps(tmp_path):
    expected = [("a", "A", "x"), ("b", "B", ""), ("c", "z", "")]
    lists = {"a": ["A", "x"], "b": "B", "c": [None, "z"]}
    records = write(tmp_path, "a.jsonl", jsonl({"de": s, "en": t} for s, t in lists.items()))
    assert load(tmp_path, {"file": records})[0] == expected
    targets = [write(tmp_path, "A", "A\nB\n\n"), write(tmp_path, "B", "x\n\nz\n")]
    sides = {"source": write(tmp_path, "s", "a\nb\nc\n"), "target": targets}
    assert load(tmp_path, sides)[0] == expected
    documents = (
        xml("ab", A="AB", B="x").replace("</dataset>", "")
        + xml("c", **{"": "z"}).partition("<dataset>")[2]
    )
    assert load(tmp_path, {"file": write(tmp_path, "a.xml", documents)})[0] == expected


def test_tmx_in_utf_16_and_json_on_one_long_line(tmp_path):
    assert (
        load(tmp_path, {"file": write(tmp_path, "a.tmx", tmx(PAIRS).encode("utf-16"))})[0] == PAIRS
    )
    content = json.dumps([record | {"note": "x" * 2**19} for record in HUGGING_FACE])
    assert load(tmp_path, {"file": write(tmp_path, "a.json", content)})[0] == PAIRS


@pytest.mark.parametrize(
    ("name", "start", "limit"),
    [
        ("a.sgm", "", "128 MiB"),
        ("a.xml", "", "128 MiB"),
        ("a.json", "[", "128 MiB"),
        ("a.tmx", "<tmx>", "16 MiB"),
    ],
)
def test_what_unpacks_to_far_too_much_is_refused_early(tmp_path, name, start, limit):
    """The damage at its end is never reached."""
    content = gzip.compress(start.encode()) + gzip.compress(b" " * 2**20) * 130 + b"damaged"
    file = write(tmp_path, f"{name}.gz", content)
    with pytest.raises(InputError, match=limit):
        load(tmp_path, {"source": file, "target": []} if "sgm" in name else {"file": file})


def test_an_endless_line_on_a_stream_is_not_read_whole():
    stream = io.BytesIO(b"good\n" + b"x" * 2**22)
    with pytest.raises(InputError, match="standard input:2: a line may have 1 MiB"):
        list(decode_lines(stream, "standard input"))
    assert stream.tell() < 2**21


def test_pipes_are_read(tmp_path):
    read, written = os.pipe()
    os.write(written, b"A\nB\n\n")
    os.close(written)
    files = [(Path(write(tmp_path, "s", "a\nb")), "source"), (Path(f"/dev/fd/{read}"), "output")]
    assert read_sides(files) == [["a", "b"], ["A", "B"]]
    os.close(read)


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path):
    sides = {"source": write(tmp_path, "s", "a\nb\n"), "target": write(tmp_path, "t", "A\nB\n")}
    assert len(load(tmp_path, sides)[0]) == 2
    before = (tmp_path / "t").stat()
    os.utime(write(tmp_path, "t", "A B\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="unequal length"):
        load(tmp_path, sides)


def test_test_sentences_that_were_trained_on_are_reported(tmp_path):
    train = {"file": write(tmp_path, "train.tsv", tsv([*PAIRS, ("", "x")]))} | NUMBERS
    rows = [("Neu", "New"), ("Ein  Ba\u0308r läuft.", "A bear walks."), ("", "y"), PAIRS[1]]
    test = {"file": write(tmp_path, "test.tsv", tsv(rows))} | NUMBERS
    data, builder = (
        Data.model_validate(TOY | {"train": train, "test": test, "overlap": "keep"}),
        Builder(tmp_path),
    )

    def notes(name, split):
        [stage] = overlap_stages(name, split, data)
        return builder.progress[builder.build(stage)][-1].notes

    assert notes("valid", data.validation) == {}
    assert notes("news", data.tests["test"])["overlap"].startswith(
        "2 of the 4 sources of news also occur in the training data (lines 2, 4), 1 of them with"
    )


def sides(stem, *endings):
    return {"source": f"{stem}.{endings[0]}.gz", "target": [f"{stem}.{e}.gz" for e in endings[1:]]}


# The counts are those that each corpus's publishers give.
REAL = [
    ("multi30k", sides("train", "de", "en"), 29_000),
    ("multi30k", sides("val", "de", "en"), 1014),
    ("multi30k", sides("test_2016_flickr", "de", "en"), 1000),
    ("wmt", sides("newstest2013", "de", "en"), 3000),
    ("wmt", sides("newstest2015", "de", "en"), 2169),
    ("wmt", sides("newstest2021.de-en", "src.de", "ref.A.en", "ref.B.en"), 1000),
    ("wmt", sides("generaltest2022.zh-en", "src.zh", "ref.A.en", "ref.B.en"), 1875),
    (
        "wmt",
        {
            "source": "newstest2016-fien-src.fi.sgm.gz",
            "target": ["newstest2016-fien-ref.en.sgm.gz"],
        },
        3000,
    ),
    ("wmt", {"file": "newstest2021.is-en.all.xml.gz"}, 1000),
    ("zh-en", sides("newstest2017.zh-en", "zh", "en"), 2001),
    ("zh-en", sides("newstest2018.zh-en", "zh", "en"), 3981),
    ("zh-en", sides("newstest2019.zh-en", "zh", "en"), 2000),
    ("zh-en", sides("newstest2020.zh-en", "zh", "en"), 2000),
    ("ro-en", sides("newstest2016", "ro", "en"), 1999),
    ("ro-en", sides("tatoeba-v2021-03-30", "ro", "en"), 10_019),
    ("tatoeba", {"file": "cmn.txt.gz", "columns": [2, 1]}, 29_155),
]


@pytest.mark.parametrize(("corpus", "split", "length"), REAL, ids=range(len(REAL)))
def test_real_corpora_load_as_they_are(tmp_path, monkeypatch, corpus, split, length):
    monkeypatch.chdir(real_corpus(corpus))
    rows, notes = load(tmp_path, split, source="is")
    assert (len(rows), len(rows[0]), notes) == (length, 1 + len(split.get("target", [1])), {})
    assert all(map(all, rows))
    # Nothing in them is taken for a toolkit's mark.
    assert not Data.model_validate(data_with(tmp_path, split, "is")).facts(Split(**split)).settings


def named(folder, corpus, source):
    data, builder = Data(corpus=corpus, source=source, target="en"), Builder(folder)
    splits = data.training, data.validation, data.tests["test"]
    return [ParallelText.open(builder.build(text_stage(split, data))) for split in splits]


def test_mlqe_pe_by_name(tmp_path):
    real_corpus("mlqe-pe")
    assert [text.length for text in named(tmp_path, "mlqe-pe", "ro")] == [7000, 1000, 1000]


def test_tatoeba_by_name_has_no_sentence_in_two_splits(tmp_path, monkeypatch):
    real_corpus("tatoeba")
    texts = named(tmp_path, "tatoeba", "zh")
    assert sum(text.length for text in texts) == 29_155
    assert all(800 < text.length < 1200 and text.unit(0) == "character" for text in texts[1:])
    for side in (0, 1):
        distinct = [set(text.lines(side)) for text in texts]
        assert len(set.union(*distinct)) == sum(map(len, distinct))
    monkeypatch.delenv("SIMTUNE_DATA")
    with pytest.raises(InputError, match="set SIMTUNE_DATA"):
        load(tmp_path, {"corpus": "tatoeba"}, "zh")


SGM = '<refset><doc docid="d"><seg id="1">{}</seg></doc></refset>'


def test_a_link_is_read_by_its_own_suffix(tmp_path):
    """As in the caches of Hugging Face and DVC, whose files are named by their hashes."""
    (tmp_path / "a.sgm").symlink_to(write(tmp_path, "0f3a", SGM.format("one")))
    sides = {"source": str(tmp_path / "a.sgm"), "target": write(tmp_path, "b", "two")}
    assert load(tmp_path, sides)[0] == [("one", "two")]


def test_sgm_decodes_whole_references_once_and_leaves_bare_ampersands(tmp_path):
    text = "it&#39;s &#xe4; &amp;lt; ?a&copy=1 <![CDATA[b &amp; c]]>"
    path = Path(write(tmp_path, "a.sgm", SGM.format(text)))
    assert list(read_lines(path)) == ["it's ä &lt; ?a&copy=1 b &amp; c"]


def test_blank_lines_at_the_end_cannot_hide_a_missing_line(tmp_path):
    sides = {
        "source": write(tmp_path, "s", "a\nb\nc\n\n"),
        "target": write(tmp_path, "t", "A\nC\n\n"),
    }
    with pytest.raises(InputError, match="unequal length"):
        load(tmp_path, sides)


def test_no_reference_is_taken_or_dropped_by_guessing(tmp_path):
    with pytest.raises(InputError, match="both source and reference"):
        load(tmp_path, {"file": write(tmp_path, "a.jsonl", '{"en": "x"}')}, source="en")
    side = '<{0} lang="{1}"><seg id="1">x</seg></{0}>'.format
    xml = f'<dataset><doc id="d">{side("src", "de")}{side("ref", "en") * 2}</doc></dataset>'
    with pytest.raises(InputError, match="have one translator"):
        load(tmp_path, {"file": write(tmp_path, "a.xml", xml)})


def test_a_mistyped_tilde_is_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="there is no file"):
        load(tmp_path, {"file": "~nobody-at-all/x.tsv"})
