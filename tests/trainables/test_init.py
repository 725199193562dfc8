"""`simtune init`, and the subset of the training pairs that it may ask for."""

from pathlib import Path

import pytest

from lab import cli
from simtune import InputError
from simtune.search.layout import Layout
from simtune.sweep.load import Sweep
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.kd_simt.starter import Starter
from translation.stages import Builder, graph

TOY = {"corpus": "toy", "source": "de", "target": "en"}
PAIRS = toy_pairs("train")[:300]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(pairs, names=("train.de", "train.en")):
    for name, side in zip(names, zip(*pairs, strict=True), strict=True):
        Path(name).write_text("".join(f"{line}\n" for line in side), "utf-8")
    return names


def built_pairs(stage):
    text = ParallelText.open(Builder(Path.cwd()).build(stage))
    return list(zip(text.lines(0), text.lines(1), strict=True))


def first_model(file):
    sweep = Sweep(file)
    assert Layout(sweep).warnings == []
    return sweep.model(sweep.cells[0].config)


def test_no_pair_that_is_set_aside_is_trained_on_and_none_is_lost():
    Path("sweeps").mkdir()
    files = write([*PAIRS, *PAIRS, ("", "No source.")], ("a: #1.de", "it's {b}.en"))
    assert cli("init", "sweeps/mine.yaml", "--train", *files).status == 0
    model, aside = first_model("sweeps/mine.yaml"), {}
    for split in ("valid", "test"):
        own = model.settings["data"][split]
        own = own.get("test", own)
        sides = (Path(path).read_text().splitlines() for path in (own["source"], *own["target"]))
        aside[split] = list(zip(*sides, strict=True))
    trained = built_pairs(model.graph.model.stage.inputs["train"])
    assert (len(aside["valid"]), len(aside["test"])) == (30, 60)
    scored = {source for pairs in aside.values() for source, _ in pairs}
    assert len(scored) == 90 and scored.isdisjoint(source for source, _ in trained)
    assert {*trained, *aside["valid"], *aside["test"]} == {*PAIRS, ("", "No source.")}


def test_a_given_test_set_is_used_and_kept_out_of_validation():
    test = write(PAIRS[:200], ("news.de", "news.en"))
    assert cli("init", "mine.yaml", "--train", *write(PAIRS), "--test", *test).status == 0
    assert first_model("mine.yaml").settings["data"]["test"]["test"]["source"].endswith("news.de")
    sources = Path("mine-data/valid.source").read_text().splitlines()
    assert len(sources) == 15 and {*sources} <= {source for source, _ in PAIRS[200:]}


def test_a_named_corpus_and_tokenised_text_run_as_they_are():
    cli("init", "toy.yaml", "--corpus", "toy")
    assert first_model("toy.yaml").settings["data"].items() >= TOY.items()
    files = write([tuple(f"{s[:-1]} , {s[-1]}" for s in pair) for pair in PAIRS], ("src", "tgt"))
    assert "tokenised" in cli("init", "own.yaml", "--train", *files, "--languages", "de", "en").out
    assert first_model("own.yaml").settings["data"]["tokenized"] == "undo"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("new.yaml", "either --train"),
        ("new.yaml --corpus multi30", "did you mean multi30k"),
        ("new.yaml --corpus toy --languages cs en", "toy has de and en"),
        ("new.yaml --corpus toy --minutes 0", "above 0"),
        ("new.yaml --train lost.de train.en", "no regular file lost.de"),
        ("new.yaml --train few.de train.en", "unequal length"),
        ("new.yaml --train few.de few.en", "too few different sentences"),
        ("new.yaml --train few.en train.en", "--languages cs en"),
        ("new.yaml --train train.de train.en --test few.en few.de", "--test: "),
        ("old.yaml --train train.de train.en", "may hold work of yours"),
        ("few.de --train train.de train.en", "ends in .yaml"),
    ],
)
def test_a_refusal_gives_the_remedy_and_writes_nothing(arguments, expected):
    write(PAIRS), write(PAIRS[:50], ("few.de", "few.en")), Path("old.yaml").write_text("name: old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli("init", *arguments.split())
    assert outcome.status == 2 and expected in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_more_time_cores_or_a_card_give_more_training_unless_the_corpus_is_small():
    def sized(minutes=30, cores=2, gpu=False, pairs=10**6, alphabet=90):
        Path("s.yaml").write_text(Starter(minutes, cores, gpu, pairs, alphabet).text(TOY))
        sweep = Sweep("s.yaml", read_files=False)
        settings = sweep.model(sweep.cells[0].config).settings
        assert bool(sweep.file.resources.gpu) == gpu
        assert settings["data"]["subwords"]["size"] > alphabet
        assert settings["data"].get("limit", 0) < pairs
        return settings["model"]["width"], settings["train"]["updates"]

    assert sized(minutes=1) < sized() < sized(cores=4) < sized(gpu=True) < sized(600, gpu=True)
    assert Starter(1, 2, False, 10**6, 90).notes and not Starter(30, 2, False, 10**6, 90).notes
    assert sized(minutes=600, pairs=300, alphabet=3000) < sized()


def test_a_limit_gives_nested_random_subsets_in_the_corpus_s_order():
    def limited(limit):
        return built_pairs(graph({"data": TOY | {"limit": limit}}).model.stage.inputs["train"])

    whole, few, more = toy_pairs("train"), limited(100), limited(1000)
    assert (len(few), len(more)) == (100, 1000) and {*few} < {*more} and few == limited(100)
    rest = iter(whole)
    assert all(pair in rest for pair in more)
    assert 400 < len({*more} & {*whole[:3000]}) < 600


def test_a_limit_that_leaves_out_nothing_keeps_the_model_and_never_cuts_a_test_set():
    keys = [graph({"data": TOY | own}).model.key for own in ({}, {"limit": 6000}, {"limit": 5999})]
    assert keys[0] == keys[1] != keys[2]
    scored = {"limit": 9, "overlap": "keep", "test": {"corpus": "toy", "split": "train"}}
    with pytest.raises(InputError, match="the training text is scored too"):
        graph({"data": TOY | scored})
