"""Make one MLflow experiment hold exactly the planned runs, sending only what has changed."""

import itertools
import json
import time
from collections.abc import Sequence

from mlflow import MlflowClient
from mlflow.entities import Experiment as Found
from mlflow.entities import Metric, Param, RunTag

from simtune.store.attempts import Point
from simtune.store.store import Store
from simtune.tracking.artifacts import send_files, set_tag
from simtune.tracking.experiments import MARK, Experiment
from simtune.tracking.history import History
from simtune.tracking.keys import keyed
from simtune.tracking.layout import Run
from simtune.tracking.links import DESCRIPTION, missing_links
from simtune.tracking.logged import CONTENT, CURVE, IDENTITY, PARENT, STORE, TAGS, LoggedRun

_MOST_FAILED_UPLOADS = 3


class Mirror:
    """`artifacts` is the root for a new experiment's files. None leaves that to MLflow."""

    def __init__(self, store: Store, client: MlflowClient, artifacts: str | None) -> None:
        self._client, self._store, self._artifacts = client, store, artifacts
        self._history = History(store)
        self._experiment = ""
        self._tags: dict[str, str] = {}
        self._logged: dict[str, LoggedRun] = {}

    def update(self, planned: Experiment) -> str | None:
        """Returns what MLflow refused, which keeps nothing else out. An outage is raised."""
        if not (self._experiment or self._open(planned)):
            return None
        refusal = None
        for run in planned.runs:
            try:
                if run.parent is None or run.parent in self._logged:
                    self._update(run)
            except Exception as error:
                refusal = refusal or describe(error)
                # This raises if the fault is not the run's, so that no outage is met for each.
                self._client.set_experiment_tag(self._experiment, MARK, planned.mark)
        for identity in self._logged.keys() - {run.identity for run in planned.runs}:
            if planned.has_no_room_for(self._logged[identity]):
                self._delete(self._logged.pop(identity))
            elif self._logged[identity].status == "RUNNING":
                self._kill(self._logged[identity])
        for key, value in ({MARK: planned.mark} | planned.tags).items():
            if self._tags.get(key) != value:
                self._client.set_experiment_tag(self._experiment, key, value)
                self._tags[key] = value
        # Last, since files go to another place, which may be out of reach for all of them.
        there = (run for run in planned.runs if run.identity in self._logged)
        failures = filter(None, map(self._send_files, there))
        failed = list(itertools.islice(failures, _MOST_FAILED_UPLOADS))
        if refusal:
            self._experiment, self._logged = "", {}  # the next update must see what has arrived
        return refusal or next(iter(failed), None)

    def _send_files(self, run: Run) -> str | None:
        logged, sweep = self._logged[run.identity], self._logged.get("sweep")
        problem = send_files(self._store, self._client, logged, run)
        if sweep and (description := missing_links(self._experiment, run, logged, sweep)):
            set_tag(self._client, logged, DESCRIPTION, description)
        return problem

    def _open(self, planned: Experiment) -> bool:
        """No experiment is made for no runs."""
        if found := find_experiment(self._client, planned.name, planned.mark, bool(planned.runs)):
            self._experiment, self._tags = found.experiment_id, dict(found.tags)
            self._read_runs()
        elif planned.runs:
            # A deleted experiment keeps its name, and restoring it would bring back all its runs.
            names = (f"{planned.name} ({n})" if n > 1 else planned.name for n in itertools.count(1))
            name = next(name for name in names if not self._client.get_experiment_by_name(name))
            # Without its kind, the UI opens on the view for language-model traces.
            self._tags = {MARK: planned.mark, "mlflow.experimentKind": "custom_model_development"}
            self._experiment = self._client.create_experiment(name, self._artifacts, self._tags)
        return bool(self._experiment)

    def _read_runs(self) -> None:
        doubles, page = [], None
        while page is None or page.token:
            token: str | None = page.token if page else None
            page = self._client.search_runs([self._experiment], page_token=token)
            for run in page:
                info, tags, metrics = run.info, run.data.tags, run.data.metrics
                if IDENTITY in tags and tags.get(STORE, "") == self._store.id:
                    place = (info.run_id, info.status, info.artifact_uri)
                    logged = LoggedRun(*place, tags, info.start_time, metrics, set(metrics))
                    if self._logged.setdefault(tags[IDENTITY], logged) is not logged:
                        doubles.append(logged)
        # A request to create a run is sent again when its answer is lost.
        for logged in doubles:
            self._delete(logged)

    def _update(self, run: Run) -> None:
        logged, parent = self._logged.get(run.identity), self._logged.get(run.parent or "")
        if logged and logged.has_values(run, parent) and not logged.has_too_much(run):
            return
        curve = self._store.attempt(run.curve_of).curve() if run.curve_of else []
        # A resumed training keeps its first point, so another one means that it was rebuilt.
        origin = f"{curve[0].time}" if curve else ""
        sent_origin, _, sent_step = (logged.tags.get(CURVE, "") if logged else "").partition("@")
        if logged and (logged.has_too_much(run) or (origin and sent_origin not in ("", origin))):
            self._delete(self._logged.pop(run.identity))
            logged, sent_step = None, ""
        if logged is None:
            logged = self._logged[run.identity] = self._create(run)

        fresh = [point for point in curve if point.step > int(sent_step or -1)]
        try:
            self._send_values(logged, run, fresh)
        finally:
            self._send_status(logged, run)
        self._send_tags(logged, run, parent, f"{origin}@{fresh[-1].step}" if fresh else None)

    def _send_status(self, logged: LoggedRun, run: Run) -> None:
        """MLflow shows the time from start to end, so the end leaves out all pauses."""
        if run.status != "RUNNING":
            end = logged.started + round(self._history.time(run)[1] * 1000)
            self._client.set_terminated(logged.run_id, run.status, end)
        elif logged.status != "RUNNING":
            self._client.update_run(logged.run_id, "RUNNING")
        logged.status = run.status

    def _send_tags(
        self, logged: LoggedRun, run: Run, parent: LoggedRun | None, curve: str | None
    ) -> None:
        code = self._history.code_version(run)
        tags = run.tags | ({"code_version": code} if code else {})
        for key in set(json.loads(logged.tags.get(TAGS, "[]"))) & logged.tags.keys() - tags.keys():
            self._client.delete_tag(logged.run_id, key)
            del logged.tags[key]
        tags[TAGS] = json.dumps(sorted(tags), ensure_ascii=False)
        tags |= {PARENT: parent.run_id} if parent else {}
        # Last, so that an update that is cut short is sent again.
        tags |= ({CURVE: curve} if curve else {}) | {CONTENT: run.content}
        if changed := [RunTag(k, v) for k, v in tags.items() if logged.tags.get(k) != v]:
            self._client.log_batch(logged.run_id, tags=changed)
        logged.tags |= tags

    def _send_values(self, logged: LoggedRun, run: Run, fresh: Sequence[Point]) -> None:
        names = dict.fromkeys(name for point in fresh for name in point.metrics)
        keys = {name: key for key, name in keyed(((n, n) for n in names), run.metrics).items()}
        metrics = [
            Metric(keys[name], value, int(point.time * 1000), point.step)
            for point in fresh
            for name, value in point.metrics.items()
        ]
        # A step that was trained again has another time, so MLflow would keep both points.
        sent = {
            (key, metric.step)
            for key in logged.unchecked.intersection(keys.values())
            for metric in self._client.get_metric_history(logged.run_id, key)
        }
        metrics = [metric for metric in metrics if (metric.key, metric.step) not in sent]
        values = {k: v for k, v in run.metrics.items() if v not in (None, logged.metrics.get(k))}
        now = int(time.time() * 1000)
        metrics += [Metric(key, value, now, 0) for key, value in values.items()]
        params = [] if CONTENT in logged.tags else [Param(*item) for item in run.params.items()]
        self._client.log_batch(logged.run_id, metrics, params)
        logged.metrics |= values

    def _create(self, run: Run) -> LoggedRun:
        tags = {IDENTITY: run.identity, STORE: self._store.id, "mlflow.source.name": "simtune"}
        start = int((self._history.time(run)[0] or time.time()) * 1000)
        info = self._client.create_run(self._experiment, start, tags, run.name).info
        return LoggedRun(info.run_id, "RUNNING", info.artifact_uri, tags, start)

    def _delete(self, logged: LoggedRun) -> None:
        if logged.status == "RUNNING":
            self._kill(logged)
        self._client.delete_run(logged.run_id)

    def _kill(self, logged: LoggedRun) -> None:
        """How long a run worked that is no longer planned is unknown, so it gets no end."""
        self._client.update_run(logged.run_id, "KILLED")
        logged.status = "KILLED"


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def find_experiment(client: MlflowClient, name: str, mark: str, adopt: bool) -> Found | None:
    """With `adopt`, one of that name will do that is not another sweep's."""
    marked = client.search_experiments(filter_string=f"tags.`{MARK}` = '{mark}'")
    named = client.get_experiment_by_name(name) if adopt and not marked else None
    if named and named.lifecycle_stage == "active" and MARK not in named.tags:
        return named
    return min(marked, key=lambda each: (each.name != name, each.experiment_id), default=None)
