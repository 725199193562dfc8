"""Text that is still arriving: a pipe, a stream of many sentences, and `translate --live`."""

import io
import json
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from lab import cli
from simtune import InputError
from simtune_trainables.cli.arriving import arriving_words, line_groups
from simtune_trainables.data.vocabulary import GivenVocabulary, Vocabularies
from simtune_trainables.decoding.sentence_ends import SentenceEnds
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.threads import torch_threads
from simtune_trainables.models.caps import Caps
from simtune_trainables.streaming import StreamingTranslator

KEPT = Path(__file__).parents[1] / "data" / "format-1-wide"
MODEL = KEPT / "models" / "wait_k"
SOURCES = (KEPT / "project" / "test.de").read_text("utf-8").splitlines()[:8]
RAMBLING = " ".join(SOURCES).replace(".", "").split()


class Pipe(io.RawIOBase):
    """Its bytes arrive in these portions."""

    def __init__(self, portions):
        self.portions = list(portions)

    def readable(self):
        return True

    def readinto(self, buffer):
        portion = self.portions.pop(0) if self.portions else b""
        buffer[: len(portion)] = portion
        return len(portion)


def pipe(*portions):
    return io.BufferedReader(Pipe(portions))


def bytewise(text):
    return [bytes([byte]) for byte in text.encode()]


@pytest.fixture
def sent(monkeypatch):
    def run(portions, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe(*portions)))
        return cli("translate", MODEL, *options)

    return run


def batch(translator, lines, latency=None):
    return translate(translator.model, lines, translator.model.latency(latency))


def streamed(translator, words):
    stream = translator.stream()
    return [out for word in words for out in stream.push(word)] + stream.finish()


@pytest.mark.parametrize(
    ("name", "options"),
    [("multipath", {"latency": 9}), ("offline", {}), ("offline", {"test_policy": "hold"})],
)
def test_sentences_pushed_without_a_pause_give_the_text_of_translate(name, options):
    translator = StreamingTranslator(KEPT / "models" / name, **options)
    expected = batch(translator, SOURCES, options.get("latency"))
    assert len({each.text for each in expected}) > 1
    assert streamed(translator, " ".join(SOURCES).split()) == [
        word for each in expected for word in each.text.split()
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["wait_k", "mma", "itst", "hmt"])
def test_words_after_an_early_end_begin_the_next_sentence(name):
    translator, rest, expected = StreamingTranslator(KEPT / "models" / name), RAMBLING[:30], []
    while rest:
        # The delay of the last word is that of the end mark, which shows it to be complete.
        [found] = batch(translator, [" ".join(rest)])
        expected.append(found.text)
        rest = rest[found.delays[-1] :]
    assert len(expected) > 1
    stream = translator.stream()
    assert stream.push(" ".join(RAMBLING[:30]), last=True) == " ".join(expected).split()


@pytest.mark.parametrize("portions", [RAMBLING, [" ".join(RAMBLING)]])
def test_a_sentence_tells_of_the_words_that_it_leaves_out(portions):
    translator = StreamingTranslator(MODEL)
    sentence, [expected] = translator.start(), batch(translator, [" ".join(RAMBLING)])
    with pytest.warns(UserWarning, match="not translated"):
        written = [out for each in portions for out in sentence.push(each)]
    assert written == expected.text.split()
    assert sentence.unread == RAMBLING[expected.delays[-1] :] != []


def test_a_source_that_never_ends_is_cut_before_it_outgrows_the_model():
    translator = StreamingTranslator(KEPT / "models" / "offline")
    model = translator.model
    translator.model = replace(model, usage=replace(model.usage, caps=Caps(2, 12)))
    assert len(model.tokenizer.body("der der", 0)) == 2
    parts = batch(translator, ["der " * 6, "der " * 6, "der " * 2])
    assert streamed(translator, ["der"] * 14) == " ".join(each.text for each in parts).split()


def test_the_caller_overrules_the_punctuation_and_a_refused_word_costs_nothing():
    translator = StreamingTranslator(KEPT / "models" / "offline")
    stream, [both, first] = (
        translator.stream(),
        batch(translator, [" ".join(SOURCES[:2]), SOURCES[0]]),
    )
    assert stream.push(SOURCES[0], last=False) == []
    with pytest.raises(InputError, match="too long"):
        stream.push("hund. " + "x" * 5001)
    assert stream.push(SOURCES[1], last=True) == both.text.split()
    assert stream.push(SOURCES[0]) == first.text.split()
    assert stream.push("”") == stream.finish() == []


def test_which_words_end_a_sentence():
    ends = SentenceEnds("German")
    last = ["rennt.", "Wo?", "„Halt!“", "da.)", ".", "。", "2024.", "है।"]
    others = ["Hund", "Dr.", "(Dr.", "z.B.", "3.", "J.", "3.5", "also...", "nun,", "„"]
    assert list(filter(ends.is_last, last + others)) == last
    assert SentenceEnds("en").is_last("3.")


def test_a_word_runs_on_its_own_threads_and_leaves_the_programs_as_they_were():
    before, seen = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        for options in ({}, {"threads": 2}):
            translator = StreamingTranslator(MODEL, **options)
            for module in translator.model.translator.modules():
                module.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
            translator.stream().push(SOURCES[0])
            assert (set(seen), torch.get_num_threads()) == ({options.get("threads", 1)}, 3)
            seen.clear()

        def other_caller():
            translator.start().push("der")
            seen.append(torch.get_num_threads())

        with torch_threads(1):
            (thread := threading.Thread(target=other_caller)).start()
            thread.join()
        assert seen[-1] == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_pipe_gives_the_lines_that_have_come_and_a_file_all_of_them():
    groups = line_groups(pipe(b"a\nb\nc", b"\xc3", b"\xa4\r\n", b"\nd"), "in")
    assert list(filter(None, groups)) == [["a", "b"], ["cä"], [""], ["d"]]
    assert list(map(len, line_groups(io.BytesIO((b"a" * 999 + b"\n") * 2000), "in"))) == [2000]
    with pytest.raises(InputError, match="in:1: a line may have 1 MiB"):
        list(line_groups(pipe(*[b"a" * 4096] * 300), "in"))


@pytest.mark.parametrize(
    ("unit", "marker", "text", "words"),
    [
        ("word", None, "\ufeffMa\u0308r \t da\r\nx", ["Mär", "da", "x"]),
        ("character", None, "我叫Tom。\n好", ["我", "叫", "Tom", "。", "好"]),
        ("word", "@@", "Hu@@ n@@ d da\nx", ["Hu@@ n@@ d", "da", "x"]),
    ],
)
def test_words_arrive_whole_however_their_bytes_do(unit, marker, text, words):
    side = GivenVocabulary([], marker, unit)
    tokenizer = Vocabularies(side, side, Path(), True)
    for portions in (bytewise(text), [text.encode()]):
        found = list(arriving_words(pipe(*portions), "in", tokenizer))
        assert [word for some, _ in found for word in some] == words
        assert sum(ends for _, ends in found) == 2


def test_live_gives_the_lines_and_the_delays_of_translate(sent):
    text = "\n".join([SOURCES[0], "", *SOURCES[1:4]])
    expected = list(
        map(json.loads, sent([text.encode()], "--json", "--latency", 9).out.splitlines())
    )
    said = sent(bytewise(text), "--live", "--latency", 9)
    assert (said.out.split("\n"), said.err) == ([*(each["text"] for each in expected), ""], "")
    words = sent(bytewise(text), "--live", "--json", "--latency", 9).out.splitlines()
    assert list(map(json.loads, words)) == [
        {"line": line, "word": word, "delay": delay}
        for line, each in enumerate(expected, 1)
        for word, delay in zip(each["text"].split(), each["delays"], strict=True)
    ]


def test_live_names_what_it_cannot_read_and_translates_the_rest(sent):
    first = f"{SOURCES[0]}\n".encode()
    expected = sent([first], "--live").out
    said = sent([b"x" * 5001 + b" " + first + b"\xff\n"], "--live")
    assert (said.status, said.out) == (2, expected)
    assert "standard input:1: left untranslated" in said.err and "input:2: not UTF-8" in said.err
    assert "split into pieces" in sent([b"d@@ er hu@@ nd\n"], "--live").err
    assert "carriage returns alone" in sent([b"der hund\rder ball\r"], "--live").err
    assert "leave --beam out" in sent([], "--live", "--beam", 2).err


def test_a_pipes_earlier_lines_show_the_form_of_the_later_ones(sent):
    pieces = b"der hu ##nd sie ##ht\n"
    plain, alone = (sent([line]).out for line in (b"der hund sieht\n", pieces))
    assert sent([pieces] * 4).out.splitlines()[-1] == plain.strip() != alone.strip()
    said = sent([b"der hund\n", b"der " * 2000 + b"\n"])
    assert said.status == 2 and "standard input:2: left untranslated" in said.err


@pytest.mark.parametrize("live", [False, True])
def test_the_command_answers_while_its_input_is_open(live):
    [expected] = batch(StreamingTranslator(MODEL), SOURCES[:1])
    words = SOURCES[0].split()
    assert expected.delays[0] < len(words)
    question, answer = f"{SOURCES[0]}\n", f"{expected.text}\n"
    if live:
        question, answer = " ".join([*words[: expected.delays[0]], ""]), expected.text.split()[0]
    command = [sys.executable, "-m", "simtune", "translate", MODEL, *["--live"] * live]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (watchdog := threading.Timer(300, process.kill)).start()
        process.stdin.write(question.encode())
        process.stdin.flush()
        heard = process.stdout.read(len(answer.encode()))
        watchdog.cancel()
        process.communicate()
    assert (heard.decode(), process.returncode) == (answer, 0)
