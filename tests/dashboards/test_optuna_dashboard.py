"""`optuna-dashboard` opens the `optuna.log` of `report --paper`."""

import optuna_dashboard
from werkzeug.test import Client

from lab import run_here, sweep_of
from papers import report


def test_it_serves_the_study_and_its_trials(tmp_path):
    space = {"boost.weight": {"low": 0.1, "high": 2}, "boost.parts": {"subset": ["a", "b"]}}
    search = {"trials": 3, "objectives": {"quality": "max"}, "space": space}
    record = run_here(sweep_of(search=search), tmp_path)
    report(tmp_path, tmp_path, "lab", "--no-mlflow")
    client = Client(optuna_dashboard.wsgi(str(tmp_path / "paper" / "optuna.log")))
    [study] = client.get("/api/studies").json["study_summaries"]
    assert (study["study_name"], study["directions"]) == ("lab: default", ["maximize"])
    served = client.get(f"/api/studies/{study['study_id']}").json["trials"]
    assert len(served) == 3
    for shown, trial in zip(served, record.trials, strict=True):
        assert (shown["state"], shown["values"]) == ("Complete", [trial.valid["quality"]])
        assert {each["name"]: each["param_external_value"] for each in shown["params"]} == {
            "boost.weight": str(trial.params["boost.weight"]),
            **{f"boost.parts: {part}": str(part in trial.params["boost.parts"]) for part in "ab"},
        }
