"""The example policy and loss, which live outside the package, in a sweep on Ray."""

import json
import shutil
from pathlib import Path

from simtune.store.store import Store

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = [
    "config.train={updates: 4, validate_every: 4, valid_sentences: 2}",
    "config.data.max_length=9",
]


def test_plugins_train_are_searched_and_retrain_when_edited(tmp_path, command):
    folder = shutil.copytree(EXAMPLES, tmp_path / "my lab")
    options = [folder / "plugins.yaml", "--home", tmp_path / "home", "--json"]
    options += [word for override in SHORT for word in ("--set", override)]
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
        return json.loads(command("simtune", "plan", *options))["trainings"]

    assert trainings_after_editing("plugins.yaml", "# edited\n") == 0
    assert trainings_after_editing("in_chunks.py", "# edited\n") == 0
    assert trainings_after_editing("attention_match.py") == 2 + 1
    assert trainings_after_editing("in_chunks.py") == 2 + 2


def test_the_docs_show_the_examples_as_they_are():
    page = (EXAMPLES.parent / "docs" / "extending.md").read_text("utf-8")
    for path in EXAMPLES.glob("*.py"):
        assert path.read_text().split('"""\n\n', 1)[1] in page
