"""Tables and verdicts go by what a recipe declares, and by no name."""

import json
from pathlib import Path

import pytest

from lab import run_here, sweep_of
from papers import four
from simtune.store.formats import upgrade
from simtune.stored import read_sweep
from simtune_dashboards.report.content import Content
from simtune_trainables.metrics.catalogue import ENCODER_METRICS, METRICS

DATA = Path(__file__).parents[1] / "data"


def content(home, *sweeps):
    for sweep in sweeps:
        run_here(sweep, home)
    return Content([read_sweep(sweep["name"], home) for sweep in sweeps], None, None, home)


def renamed(name, config=(), **sections):
    """Each metric has the name of another."""
    evaluate = {"metrics": ["hr", "csd", "al", "phs"]}
    return four(name, config, trainable="papers.recipe:Renamed", evaluate=evaluate, **sections)


def test_metrics_under_other_names_give_the_same_tables_and_figures(tmp_path):
    usual = content(tmp_path / "usual", four("a", seeds=[1, 2]))
    other = content(tmp_path / "other", renamed("a", seeds=[1, 2]))
    tables = [[each for each in c.tables() if "cost" not in each[0]] for c in (usual, other)]
    assert {"verdicts", "pareto", "components"} < {name for name, _ in tables[0]}
    assert tables[0] == tables[1]
    assert [f.lines for f in usual.figures] == [f.lines for f in other.figures]


@pytest.mark.parametrize(
    ("config", "apart"),
    [({"referee": 2}, {"HR"}), ({"strict": True}, {"BLEU"}), ({"unit": "piece"}, {"AL"})],
)
def test_a_judge_an_option_or_a_unit_counts_for_the_metrics_that_declare_it(
    tmp_path, config, apart
):
    found = content(tmp_path, renamed("a"), renamed("b", config))
    labels = [figure.y_label for figure in found.figures]
    doubled = {label for label in labels if labels.count(label) == 2}
    # Every figure has AL as its axis.
    assert doubled == (set(labels) if "AL" in apart else apart)


def test_a_value_that_reads_like_a_grid_point_is_one_value(tmp_path):
    grid = {"rule": [{"type": "fixed", "label": text} for text in ("a,x=1,x=3", "a,x=2,x=3")]}
    variants = {"base": {"only": {"rule.label": "a,x=1,x=3"}}, "on": {"boost.weight": 1}}
    found = content(tmp_path, sweep_of(grid=grid, variants=variants, seeds=[1, 2]))
    assert [c.verdict for c in found.comparisons if c.primary] == ["helped", "not comparable"]


def test_the_first_releases_records_get_what_the_recipes_now_declare():
    path = DATA / "format-1" / "store" / "sweeps" / "kept" / "sweep.json"
    old = json.loads(path.read_text("utf-8"))
    released = {name: metric for name, metric in METRICS.items() if name not in ENCODER_METRICS}
    old["metrics"] = {name: {} for name in released}
    labels = {"point": 'k=3,layers=["a", "b"]', "curve": 'kd/layers=["a", "b"]', "variant": "kd"}
    old["cells"][0] |= labels
    new = upgrade(path, old, 1)
    assert new["cells"][0]["point"] == {"k": "3", "layers": '["a", "b"]'}
    assert new["cells"][0]["place"] == {"layers": '["a", "b"]'}
    assert new["space"] == {"train.lr": {"values": [0.01]}}
    for name, metric in released.items():
        found = new["metrics"][name]
        assert (found["role"], found["component"]) == (metric.role, metric.component), name
        assert (found["tolerance"], found["margin"]) == (metric.tolerance, metric.margin), name
        assert found["guard"] == metric.guard or not metric.direction, name
        for field in ("judges", "ignores", "figures"):
            assert set(getattr(metric, field)) <= set(found[field]), (name, field)
