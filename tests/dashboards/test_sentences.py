"""Results handed over sentence by sentence, against sacreBLEU and the files that were scored."""

import csv
import io
import json

import pytest
import sacrebleu

import simtune
from lab import cli, run_here, sweep_of


def results(scored, *options):
    return cli("results", "made-up", "--home", scored.home, *options)


def lines(path):
    return path.read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def frame(scored):
    return simtune.results("made-up", home=scored.home, sentences=True)


def test_each_sentence_has_its_text_and_sacrebleus_sentence_score(scored, frame):
    test = frame[frame.split == "test"]
    assert len(test) == len(scored.outputs) * len(scored.sources)
    for (variant, k), outputs in scored.outputs.items():
        own = test[(test.variant == variant) & (test.latency == k)]
        assert list(own.line) == list(range(1, len(outputs) + 1))
        assert list(own.source) == scored.sources
        assert list(own.reference) == scored.references
        assert list(own.output) == outputs
        pairs = zip(outputs, scored.references, strict=True)
        expected = [sacrebleu.sentence_bleu(output, [ref]).score for output, ref in pairs]
        assert list(own.bleu) == pytest.approx(expected)
        # An output has a word for each of its source's, so wait-k lags by exactly k.
        assert list(own.al[1:]) == pytest.approx([k] * (len(outputs) - 1))
        assert own.delays.iloc[1][:3] == [k, k + 1, k + 2]


def test_a_sentence_too_short_for_four_grams_is_not_scored_zero(scored, tmp_path):
    for name, text in {
        "zh": "猫狗\n鱼鸟马牛羊\n",
        "en": "cat dog\nfish bird horse cow sheep\n",
    }.items():
        (tmp_path / name).write_text(text, "utf-8")
    test = {"source": str(tmp_path / "zh"), "target": str(tmp_path / "en")}
    config = {
        "data": scored.sweep["config"]["data"] | {"test": test},
        "outputs": [{"hypothesis": test["target"]}],
    }
    sweep = {"name": "short", "trainable": "outputs", "config": config}
    run_here(sweep | {"evaluate": {"metrics": ["bleu"]}}, tmp_path / "home")
    found = simtune.results("short", home=tmp_path / "home", sentences=True)
    assert list(found.bleu) == pytest.approx([100, 100])


def test_every_metric_of_the_table_is_a_column(scored, frame):
    table = simtune.results("made-up", home=scored.home)
    numbers = set(table.select_dtypes("number").columns)
    assert {"bleu", "hr", "al", "seed"} <= numbers <= set(frame.columns)
    mean = frame[(frame.variant == "better") & (frame.latency == 3)].hr.mean()
    assert mean == pytest.approx(
        table[(table.variant == "better") & (table.latency == 3)].hr.item()
    )


def test_the_command_gives_the_same_rows_as_csv_and_json(scored, frame):
    rows = json.loads(results(scored, "--sentences", "--json").out)
    assert [row["output"] for row in rows] == list(frame.output)
    cells = list(csv.DictReader(io.StringIO(results(scored, "--sentences").out)))
    assert [float(row["bleu"]) for row in cells] == list(frame.bleu)
    assert [json.loads(row["delays"]) for row in cells] == list(frame.delays)
    assert cells[0]["source"] == f"'{scored.sources[0]}"  # it begins like a formula


def test_outputs_are_plain_files_that_score_as_in_the_table(scored, tmp_path):
    folder = tmp_path / "out"
    index = json.loads(results(scored, "--outputs", folder, "--json").out)
    assert lines(folder / "test/source.txt") == scored.sources
    assert lines(folder / "test/reference.txt") == scored.references
    written = {(row["variant"], row["latency"]): lines(folder / row["file"]) for row in index}
    assert written == scored.outputs
    assert len(lines(folder / "systems.csv")) == 1 + len(index)

    files = {"source": "source.txt", "reference": "reference.txt"}
    files |= {"hypothesis": "better.seed1.latency3.txt", "delays": "better.seed1.latency3.delays"}
    options = [word for key, name in files.items() for word in (f"--{key}", folder / "test" / name)]
    again = json.loads(cli("score", *options, "--json").out)
    table = simtune.results("made-up", home=scored.home).set_index(["variant", "latency"])
    for metric in ("bleu", "al"):
        assert again[metric] == pytest.approx(table.loc["better", 3][metric])


def test_an_edited_output_is_not_replaced(scored, tmp_path):
    assert results(scored, "--outputs", tmp_path).status == 0
    assert results(scored, "--outputs", tmp_path).status == 0
    (edited := tmp_path / "test/better.seed1.latency1.txt").write_text("mine")
    refused = results(scored, "--outputs", tmp_path)
    assert (refused.status, edited.read_text()) == (2, "mine")
    assert edited.name in refused.err


def test_the_mean_of_test_sets_stands_for_the_sentences_of_all(tmp_path):
    config = {"tests": ["news", "talks"]}
    sweep = {"name": "four", "trainable": "papers.recipe:Four", "config": config, "seeds": [2]}
    run_here(sweep, tmp_path)

    def rows(split):
        options = ["--home", tmp_path, "--sentences", "--split", split, "--json"]
        found = json.loads(cli("results", "four", *options).out)
        return [(r["split"], r["line"], r["bleu"], r["hr"]) for r in found if r["latency"] == 1]

    talks = [("talks", n, 10 * n, 100 * (n == 2)) for n in (1, 2, 3, 4)]
    assert rows("talks") == talks
    assert rows("test") == [("news", *row[1:]) for row in talks] + talks
    refused = cli("results", "four", "--home", tmp_path, "--outputs", tmp_path / "out")
    assert "keeps no outputs" in refused.err
    assert not (tmp_path / "out").exists()


def test_verdicts_are_those_of_the_command(scored):
    found = simtune.results("made-up", home=scored.home, verdicts=True)
    printed = json.loads(results(scored, "--verdicts", "--json").out)
    assert list(found.verdict) == [row["verdict"] for row in printed]
    better = found[found.primary & (found.system == "better")]
    assert (better.metric.item(), better.difference.item() > 0) == ("bleu", True)


def test_searched_values_are_columns(tmp_path):
    search = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2, 3]}}}
    run_here(sweep_of(search=search), tmp_path)
    trials = simtune.results("lab", home=tmp_path, trials=True)
    assert sorted(trials["params.boost.weight"]) == [1, 2, 3]
    winner = trials[trials.winner]["params.boost.weight"].item()
    assert set(simtune.results("lab", home=tmp_path)["params.boost.weight"]) == {winner}


def test_two_views_at_once_are_refused(scored):
    with pytest.raises(simtune.InputError, match="one at a time"):
        simtune.results("made-up", home=scored.home, sentences=True, verdicts=True)
    assert "leave all but one out" in results(scored, "--sentences", "--trials").err
    assert "leave --format out" in results(scored, "--sentences", "--format", "latex").err
