"""The order in which ready stages start."""

from simtune.recipe import Stage
from simtune.scheduling.reuse import Reuse
from simtune.scheduling.states import StageStates
from simtune.store.attempts import AttemptRecord, Manifest
from simtune.store.keys import Task
from simtune.store.records import Ledger
from simtune.store.store import Store
from simtune.sweep.resources import Resources


def task(name, *inputs):
    stage = Stage("step", 1, "unused:build", training=name.startswith("train"))
    return Task(name, stage, {}, {item.key: item for item in inputs})


def started(states):
    order = []
    while entry := states.start_next(lambda need: True):
        order.append(entry.task.key)
        inputs = {name: attempt.ref for name, attempt in entry.input_attempts.items()}
        fields = {"kind": "step", "key": "", "version": 1, "started": 0, "training": False}
        about = AttemptRecord(settings={}, inputs=inputs, environment={}, **fields)
        entry.attempt.storage.write_record(entry.attempt.folder / "attempt.json", about)
        manifest = Manifest(files={}, metrics={}, notes={}, finished=0, points=0)
        entry.attempt.storage.write_record(entry.attempt.folder / "manifest.json", manifest)
        states.finish(entry)
    return order


def test_a_judge_that_all_rows_need_does_not_wait_behind_their_trainings(tmp_path):
    states, text = StageStates(Reuse(Store(tmp_path), Ledger()), Resources()), task("text")
    trainings, judge = [task(f"train{n}", text) for n in (1, 2)], task("judge", text)
    states.queue.want("models", map(states.entry, trainings))
    states.queue.want(
        "rows", [states.entry(task(f"score{t.key[-1]}", t, judge)) for t in trainings]
    )
    assert started(states) == ["text", "judge", "train1", "score1", "train2", "score2"]


def test_a_searchs_training_goes_before_all_that_no_search_waits_for(tmp_path):
    states = StageStates(Reuse(Store(tmp_path), Ledger()), Resources())
    states.queue.want("final", [states.entry(task("train_final")), states.entry(task("judge"))])
    states.queue.want("search", [states.entry(task("train_trial"))], urgent=True)
    assert started(states) == ["train_trial", "judge", "train_final"]
