"""Make one MLflow experiment hold exactly the planned runs, sending only what has changed."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from simtune.store.files import FileRecord, digest
from simtune.store.store import Store
from simtune.tracking.layout import Run, legal_key

IDENTITY = "mlflow.simtune.identity"  # the UI hides tags with this prefix
_ATTACHED = "mlflow.simtune.attached"
_CURVE = "mlflow.simtune.curve"
_CONTENT = "mlflow.simtune.content"
_STORE = "mlflow.simtune.store"
_PARENT = "mlflow.parentRunId"


@dataclass
class _Known:
    """A run as MLflow has it."""

    run_id: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    """Metrics of which an earlier writer may have sent more points than its tag says."""


class Mirror:
    def __init__(
        self, client: MlflowClient, store: Store, name: str, artifacts: str | None
    ) -> None:
        self._client, self._store = client, store
        experiment = client.get_experiment_by_name(name)
        self._tags: dict[str, str] = {} if experiment is None else dict(experiment.tags)
        if experiment is None:
            # Without this tag, the UI opens on its view for language-model traces.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment = client.create_experiment(name, artifacts, kind)
        else:
            self._experiment = experiment.experiment_id
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(self._experiment)
        self._known: dict[str, _Known] = {}
        doubles, page = [], None
        while page is None or page.token:
            page = client.search_runs([self._experiment], page_token=page.token if page else None)
            for run in page:
                identity = run.data.tags.get(IDENTITY)
                if identity and run.data.tags.get(_STORE, "") == store.id:
                    info, data = run.info, run.data
                    known = _Known(
                        info.run_id, info.status, data.tags, data.metrics, set(data.metrics)
                    )
                    if self._known.setdefault(identity, known) is not known:
                        doubles.append(known)
        # A request to create a run is sent again when its answer is lost.
        for known in doubles:
            self._delete(known)

    def update(self, runs: Iterable[Run], complete: bool) -> None:
        """If the runs are `complete`, any others that simtune made are out of date, and go."""
        planned = set()
        for run in runs:
            planned.add(run.identity)
            self._update(run)
        for identity in self._known.keys() - planned:
            if complete:
                self._delete(self._known.pop(identity))
            elif self._known[identity].status == "RUNNING":
                self._set_status(self._known[identity], "KILLED")

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Those of the experiment."""
        for key, value in tags.items():
            if self._tags.get(key) != value:
                self._client.set_experiment_tag(self._experiment, key, value)
                self._tags[key] = value

    def attach(self, identity: str, folder: Path, files: Mapping[str, FileRecord]) -> None:
        """Log a folder's files as a run's artifacts, unless the run has these very files."""
        known = self._known[identity]
        content = digest({name: file.sha256 for name, file in files.items()})
        if files and known.tags.get(_ATTACHED) != content:
            for name in files:
                below = name.rpartition("/")[0] or None
                self._client.log_artifact(known.run_id, str(folder / name), below)
            self._client.set_tag(known.run_id, _ATTACHED, content)
            known.tags[_ATTACHED] = content

    def _update(self, run: Run) -> None:
        known = self._known.get(run.identity)
        parent = {_PARENT: self._known[run.parent].run_id} if run.parent else {}
        tags = run.tags | parent
        content = digest([run.status, tags, run.metrics, run.curve_of, run.documents])
        if (
            known
            and known.tags.get(_CONTENT) == content
            and known.status == run.status != "RUNNING"
        ):
            return
        curve = self._store.attempt(run.curve_of).curve() if run.curve_of else []
        # A resumed training keeps its first point, so another one means that it was rebuilt.
        origin = f"{curve[0].time}" if curve else ""
        logged_origin, _, logged_step = (known.tags.get(_CURVE, "") if known else "").partition("@")
        if known and origin and logged_origin not in ("", origin):
            self._delete(known)
            known, logged_step = None, ""
        if known is None:
            known = self._known[run.identity] = self._create(run, curve[0].time if curve else None)

        fresh = [point for point in curve if point.step > int(logged_step or -1)]
        metrics = [
            Metric(legal_key(name), value, int(point.time * 1000), point.step)
            for point in fresh
            for name, value in point.metrics.items()
        ]
        # A step that was trained again has another time, so MLflow would keep both points.
        doubtful = known.unchecked & {metric.key for metric in metrics}
        history = (
            m for key in doubtful for m in self._client.get_metric_history(known.run_id, key)
        )
        sent = {(metric.key, metric.step) for metric in history}
        metrics = [metric for metric in metrics if (metric.key, metric.step) not in sent]
        now = int(time.time() * 1000)
        metrics += [
            Metric(k, v, now, 0) for k, v in run.metrics.items() if known.metrics.get(k) != v
        ]
        params = [] if _CONTENT in known.tags else [Param(*item) for item in run.params.items()]
        if metrics or params:
            self._client.log_batch(known.run_id, metrics, params)
        known.metrics |= run.metrics
        if known.tags.get(_CONTENT) != content:
            for name, document in run.documents.items():
                self._client.log_dict(known.run_id, document, name)
        self._set_status(known, run.status)
        # Last, so that an update that is cut short is sent again.
        tags |= {_CONTENT: content} | ({_CURVE: f"{origin}@{fresh[-1].step}"} if fresh else {})
        if changed := [RunTag(k, v) for k, v in tags.items() if known.tags.get(k) != v]:
            self._client.log_batch(known.run_id, tags=changed)
        known.tags |= tags

    def _create(self, run: Run, started: float | None) -> _Known:
        tags = {IDENTITY: run.identity, _STORE: self._store.id, "mlflow.source.name": "simtune"}
        start = None if started is None else int(started * 1000)
        created = self._client.create_run(self._experiment, start, tags, run.name)
        return _Known(created.info.run_id, "RUNNING", tags)

    def _delete(self, known: _Known) -> None:
        if known.status == "RUNNING":
            self._set_status(known, "KILLED")
        self._client.delete_run(known.run_id)

    def _set_status(self, known: _Known, status: str) -> None:
        if status != known.status:
            if status == "RUNNING":
                self._client.update_run(known.run_id, status)
            else:
                self._client.set_terminated(known.run_id, status)
            known.status = status
