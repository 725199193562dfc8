"""A split's own `limit` and `capitals`: what the model gets, and what stays as it was given."""

import json

import pytest

from simtune import InputError
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.toy import toy_pairs
from translation.stages import TOY, Builder, graph, small_corpus


def stage_of(built, kind, split="test"):
    [row] = [row for row in built.rows if row.split == split]
    return next(task.stage for task in row.scores if kind in task.stage.inputs).inputs[kind]


def rows_of(folder, stage):
    return list(ParallelText.open(Builder(folder).build(stage)).rows())


def scored_rows(folder, **test):
    return rows_of(folder, stage_of(graph({"data": TOY | {"test": test}}), "text"))


def written(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)


def test_a_limit_scores_nested_subsets_with_their_own_references_and_labels(tmp_path):
    pairs = toy_pairs("test")
    whole = [(source, target, f"{target} {n}") for n, (source, target) in enumerate(pairs)]
    sides = [
        written(tmp_path / f"side{n}", side) for n, side in enumerate(zip(*whole, strict=True))
    ]
    labels = written(tmp_path / "labels", [int(n % 3 == 0) for n in range(len(whole))])
    test = {"source": sides[0], "target": sides[1:], "labels": labels}
    few, more = (scored_rows(tmp_path, **test, limit=limit) for limit in (20, 90))
    assert (len(few), len(more)) == (20, 90) and {*few} < {*more}
    lines = [whole.index(row) for row in more]
    assert lines == sorted(lines) and lines[-1] > 200
    stage = stage_of(graph({"data": TOY | {"test": test | {"limit": 90}}}), "text")
    kept = stored_labels(Builder(tmp_path).build(stage))
    assert [label.hallucinated for label in kept] == [n % 3 == 0 for n in lines]


def test_a_limit_trains_nothing_again_and_one_that_cuts_nothing_scores_nothing_again():
    plain, cut, wide = (
        graph({"data": TOY | {"valid": {"corpus": "toy"} | own}})
        for own in ({}, {"limit": 50}, {"limit": 200})
    )
    assert plain.model.key == cut.model.key
    keys = [[task.key for task in each.rows[0].scores] for each in (plain, cut, wide)]
    assert keys[0] == keys[2] and not {*keys[0]} & {*keys[1]}


def test_an_aligner_learns_from_all_of_a_named_text_whatever_the_training_s_limit(tmp_path):
    def aligner(limit, **given):
        evaluate = {"metrics": ["hr"], "aligner": {"type": "ibm2"} | given}
        return stage_of(graph({"data": TOY | {"limit": limit}}, evaluate=evaluate), "aligner")

    named = [aligner(limit, train={"corpus": "toy"}) for limit in (40, 70)]
    assert named[0] == named[1] == aligner(None) != aligner(40)
    assert len(rows_of(tmp_path, named[0].inputs["text"])) == len(toy_pairs("train"))
    assert len(rows_of(tmp_path, aligner(40).inputs["text"])) == 40


@pytest.mark.parametrize("share", [0.3, 1])
def test_capitals_change_that_share_of_the_source_s_words_and_nothing_else(tmp_path, share):
    given, rows = toy_pairs("test"), scored_rows(tmp_path, corpus="toy", capitals=share)
    assert [(s.lower(), t) for s, t in rows] == [(s.lower(), t) for s, t in given]
    words = [word for source, _ in rows for word in source.split() if word.isalpha()]
    assert sum(map(str.isupper, words)) / len(words) == pytest.approx(share, abs=0.03)
    assert {*scored_rows(tmp_path, corpus="toy", capitals=share, limit=30)} < {*rows}


def test_capitals_leave_a_language_tag_alone_and_refuse_a_script_that_has_none(tmp_path):
    def capitalized(sources):
        data = small_corpus(tmp_path, [(source, "a dog runs") for source in sources])
        data["test"] = data["test"] | {"capitals": 1}
        return [row[0] for row in rows_of(tmp_path, stage_of(graph({"data": data}), "text"))]

    assert capitalized([">>eng<< ein Hund", ">>eng<< er läuft"])[1] == ">>eng<< ER LÄUFT"
    with pytest.raises(InputError, match="has no small letters"):
        capitalized(["1 2 3", "4 5 6"])


def test_a_model_learns_and_validates_on_capitals_but_its_judge_does_not(tmp_path):
    loud = {"corpus": "toy", "capitals": 1}
    plain, changed = graph({"data": TOY}), graph({"data": TOY | {"train": loud, "valid": loud}})
    inputs = changed.model.stage.inputs
    for text in (inputs["corpus"].inputs["text"], inputs["valid"]):
        assert all(source.isupper() for source, _ in rows_of(tmp_path, text))
    assert stage_of(plain, "aligner") == stage_of(changed, "aligner")


def test_a_sentence_encoder_judges_by_the_same_lines_without_their_capitals(tmp_path):
    test, evaluate = {"corpus": "toy", "limit": 30}, {"metrics": ["hallucination_risk"]}
    built = graph({"data": TOY | {"test": test | {"capitals": 1}}}, evaluate=evaluate)
    [row] = [row for row in built.rows if row.split == "test"]
    judges = [task.stage.inputs for task in row.scores if "encoder" in task.stage.inputs]
    assert len(judges) == 2
    for inputs in judges:
        judged, translated = (
            rows_of(tmp_path, each["text"]) for each in (inputs, inputs["decoding"].inputs)
        )
        assert len(judged) == 30 and {*judged} < {*toy_pairs("test")}
        assert translated == [(source.upper(), target) for source, target in judged]


def test_neither_key_hides_an_overlap_with_the_training_text(tmp_path):
    data = small_corpus(tmp_path, toy_pairs("test")[:40])
    data["test"] = data["test"] | {"capitals": 1, "limit": 5}
    [row] = [row for row in graph({"data": data}).rows if row.split == "test"]
    [overlap] = [task.stage for task in row.scores if task.stage.kind == "overlap"]
    found = json.loads((Builder(tmp_path).build(overlap) / "overlap.json").read_text())
    assert found["sources"] == [*range(1, 41)]


@pytest.mark.parametrize(
    ("data", "sections", "message"),
    [
        ({"train": {"corpus": "toy", "limit": 9}}, {}, r"data\.train\.limit.*use data\.limit"),
        ({"valid": {"limit": 9}}, {}, r"data\.valid.*give the text beside `limit`"),
        ({"test": {"corpus": "toy", "limit": 0}}, {}, r"data\.test\.limit"),
        ({"test": {"corpus": "toy", "capitals": 50}}, {}, r"data\.test\.capitals"),
        (
            {"test": {"corpus": "toy", "capitals": 1}, "subwords": "given"},
            {},
            r"data\.test\.capitals.*your own pieces",
        ),
        (
            {},
            {"evaluate": {"aligner": {"train": {"corpus": "toy", "limit": 9}}}},
            r"aligner\.train\.limit.*given text",
        ),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_at_its_key(data, sections, message):
    with pytest.raises(InputError, match=message):
        graph({"data": TOY | data}, **sections)


def test_groups_and_given_outputs_are_for_the_whole_text(tmp_path):
    lines, test = written(tmp_path / "lines", ["one"] * 300), {"corpus": "toy", "limit": 9}
    with pytest.raises(InputError, match=r"data\.test\.limit.*groups describe the whole"):
        graph({"data": TOY | {"test": test | {"groups": {"topic": lines}}}})
    config = {"data": TOY | {"test": test}, "outputs": [{"hypothesis": lines}]}
    with pytest.raises(InputError, match=r"data\.test\.limit.*text as it is"):
        graph(config, trainable="outputs")
