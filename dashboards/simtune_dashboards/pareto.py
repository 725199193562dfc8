"""The Pareto front of a sweep's results, as tables."""

from collections.abc import Sequence

from simtune._shared import with_role
from simtune.comparing.comparability import Comparability, scope
from simtune.comparing.curves import Curve, latency_axis, metrics_of
from simtune.evidence.pareto import pareto_front
from simtune_dashboards.tables import Table, number


def pareto_tables(curves: Sequence[Curve], comparability: Comparability) -> list[Table]:
    """The points that no other beats on quality, latency and hallucination at once."""
    metrics, found = metrics_of(curves), []
    quality, hallucination = (with_role(metrics, role) for role in ("quality", "hallucination"))
    wanted = filter(None, [quality, latency_axis(curves), hallucination])
    names = [name for name in wanted if any(curve.has(name) for curve in curves)]
    labels = [metrics[name].label for name in names]
    signs = [-1 if metrics[name].direction == "max" else 1 for name in names]
    whole = [curve for curve in curves if len(names) > 1 and all(map(curve.has, names))]
    for group in comparability.groups(whole, names):
        shared = set.intersection(*(set(curve.seeds) for curve in group))
        alike = [curve.on_seeds(shared or curve.seeds) for curve in group]
        points = [
            (curve.title_at(point), [curve.mean(point, name) for name in names])
            for curve in alike
            for point in curve.points
        ]
        if len(points) < 2:
            continue
        front = pareto_front([[s * v for s, v in zip(signs, p, strict=True)] for _, p in points])
        rows = [
            [label, *(number([v], metrics[name]) for name, v in zip(names, values, strict=True))]
            for label, values in sorted((points[i] for i in front), key=lambda point: point[1][1])
        ]
        note = f"{len(front)} of {len(points)} results, by their means and regardless of noise."
        note += " The means are over the seeds that all have." * (alike != group)
        title = f"Pareto front over {', '.join(labels)}{scope(group, whole)}"
        found.append(Table(title, ["System", *labels], rows, 1, [note]))
    return found
