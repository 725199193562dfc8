"""The example policy and loss, which live outside the package, in a sweep on Ray."""

import json
import shutil
from pathlib import Path

import pytest

import simtune
from lab import cli, run_here
from papers import drawn, report, table
from simtune.store.store import Store
from simtune_trainables.data.toy import toy_pairs
from translation.stages import small_corpus

EXAMPLES = Path(__file__).parents[2] / "examples"


def shortened(folder):
    """Overrides for four updates, and ten sentences in each of two groups of length."""
    pairs = sorted(toy_pairs("train")[:300], key=lambda pair: len(pair[0].split()))
    longer = [pair for pair in pairs if 8 < len(pair[0].split()) <= 12]
    data = small_corpus(folder, pairs[:10] + longer[:10])
    data |= {"corpus": None, "subwords": {"size": 300}}
    train = "{updates: 4, validate_every: 4, valid_sentences: 2}"
    return [f"config.data={json.dumps(data)}", f"config.train={train}", "tracking.uri=off:none"]


def test_plugins_train_are_searched_and_retrain_when_edited(tmp_path, command):
    folder = shutil.copytree(EXAMPLES, tmp_path / "my lab")
    options = [folder / "plugins.yaml", "--home", tmp_path / "home", "--json"]
    options += [word for override in shortened(tmp_path) for word in ("--set", override)]
    rows = json.loads(command("simtune", "run", *options))
    assert [(row["variant"], row["latency"]) for row in rows] == [("kd", None)] * 2 + [
        ("match", None)
    ] * 2
    assert [row["copied"] is None for row in rows] == [True, False] * 2

    store = Store(tmp_path / "home")
    record = store.read_sweep("plugins")
    assert [trial.params for trial in record.trials] == [
        {"kd.losses.match.power": n} for n in (1, 2)
    ]
    first = [store.attempt(trial.attempt).curve()[0].metrics for trial in record.trials]
    assert first[0]["train/losses/match"] > first[1]["train/losses/match"] > 0
    assert len({model.id[-4:] for model in (*record.trials, record.finals[0])}) == 3

    scoring = store.attempt(record.finals[0].rows[0].attempts[0])
    decoded = store.attempt(scoring.about.inputs["decoding"]).out / "translations.jsonl"
    assert json.loads(decoded.read_text().splitlines()[0])["piece_delays"][:2] == [2, 2]

    def trainings_after_editing(name, line="EDITED = True\n"):
        with (folder / name).open("a") as file:
            file.write(line)
        return cli("plan", *options).json()["trainings"]

    assert trainings_after_editing("plugins.yaml", "# edited\n") == 0
    assert trainings_after_editing("in_chunks.py", "# edited\n") == 0
    assert trainings_after_editing("attention_match.py") == 2 + 1
    assert trainings_after_editing("in_chunks.py") == 2 + 2


def test_the_study_gives_the_figures_that_its_walk_through_names(tmp_path):
    record = run_here(EXAMPLES / "study.yaml", tmp_path / "home", shortened(tmp_path))
    assert len({trial.id for trial in record.trials}) == 4
    rows = simtune.results("attention", home=tmp_path / "home")
    models = rows.groupby("variant").model.first()
    assert models["margin"] == models["baseline"] != models["match"]
    assert set(rows[rows.variant == "margin"].latency) == {0.02, 0.05, 0.1}

    report(tmp_path / "home", tmp_path, "attention", "--columns", "bleu", "--no-mlflow")
    assert drawn(tmp_path, "bleu") == {"baseline", "match", "margin", "Larger model (cited)"}
    cited = [row for row in table(tmp_path, "bleu", "figures") if "cited" in row["line"]]
    results = (EXAMPLES.parent / "docs" / "results.md").read_text("utf-8")
    assert len(cited) == 4 and all(f"| {float(row['y']):.2f} |" in results for row in cited)
    squares = table(tmp_path, "bleu-search-map", "figures")
    shown = sorted(float(row["value"] or row["value_apart"]) for row in squares)
    assert shown == pytest.approx(sorted(trial.valid["bleu"] for trial in record.trials))
    assert {row["x"] for row in table(tmp_path, "bleu_by_length", "figures")} == {"1–8", "9–12"}


def test_the_docs_show_the_examples_as_they_are():
    page = (EXAMPLES.parent / "docs" / "extending.md").read_text("utf-8")
    assert (EXAMPLES / "study.yaml").read_text().split("\n", 2)[2] in page
    for path in EXAMPLES.glob("*.py"):
        assert path.read_text().split('"""\n\n', 1)[1] in page
