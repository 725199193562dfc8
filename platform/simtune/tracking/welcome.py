"""The links that `simtune ui` prints."""

import json
import urllib.parse

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run

from simtune.store.store import Store
from simtune.tracking.attachments import PAGE
from simtune.tracking.experiments import titles
from simtune.tracking.links import FOR_MODELS, artifact_link
from simtune.tracking.logged import REPORTS
from simtune.tracking.mirror import find_experiment
from simtune.tracking.views import VIEW_TAG, VIEWS

_MOST_COMPARED = 200  # a link holds 40 characters for each run

Links = dict[str, dict[str, str]]
"""By experiment and label, what follows the `#/`."""


def sweep_links(store: Store, client: MlflowClient) -> Links:
    """The sweep with the latest work comes first."""
    found = []
    for name, mark in (title for sweep in store.sweep_names() for title in titles(sweep)):
        experiment = find_experiment(client, name, mark, adopt=True)
        if experiment and (latest := client.search_runs([experiment.experiment_id], max_results=1)):
            found.append((-latest[0].info.start_time, name, _links(client, experiment)))
    return {name: links for _, name, links in sorted(found, key=lambda each: each[:2])}


def first_page(links: Links) -> str:
    return next(
        (link for own in links.values() for link in own.values()), f"experiments?{FOR_MODELS}"
    )


def welcome(address: str, links: Links) -> str:
    lines = [f"MLflow is at {address} (Ctrl-C stops it)"]
    for name, own in links.items():
        lines += [f"\n{name}", *(f"  {label:15}{address}#/{link}" for label, link in own.items())]
    return "\n".join(lines)


def _links(client: MlflowClient, experiment: Experiment) -> dict[str, str]:
    """Views that have no run yet come last."""
    number = experiment.experiment_id

    def runs(kind: str, most: int = 1) -> list[Run]:
        order = ["tags.`mlflow.runName`"]
        return list(
            client.search_runs([number], f"tags.kind = '{kind}'", max_results=most, order_by=order)
        )

    links = {
        VIEWS[kind]: f"experiments/{number}/runs?viewStateShareKey={kind}&{FOR_MODELS}"
        for kind in sorted(VIEWS, key=lambda kind: not runs(kind))
        if VIEW_TAG + kind in experiment.tags
    }
    for sweep in runs("sweep"):
        if sweep.data.tags.get(REPORTS):
            links["Report"] = artifact_link(number, sweep.info.run_id, PAGE)
    results = runs("result", _MOST_COMPARED + 1)
    if 1 < len(results) <= _MOST_COMPARED:
        query = {"runs": [run.info.run_id for run in results], "experiments": [number]}
        texts = {key: json.dumps(value, separators=(",", ":")) for key, value in query.items()}
        links["Side by side"] = f"compare-runs?{urllib.parse.urlencode(texts)}&{FOR_MODELS}"
    return links
