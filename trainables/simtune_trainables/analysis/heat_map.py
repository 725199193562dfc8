"""One sentence's Integrated Gradients as plain data, and a page of such maps."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from simtune_trainables.analysis.catalogue import FEATURES
from simtune_trainables.analysis.features import piece_features
from simtune_trainables.analysis.integrated import LARGE_GAP, integrated_gradients
from simtune_trainables.decoding.text import output_pieces
from simtune_trainables.losses.attribution import shares
from simtune_trainables.losses.settings import Baseline
from simtune_trainables.models.any import AnyModel
from simtune_trainables.policies.settings import Latency


def describe(
    model: AnyModel,
    line: str,
    translation: str | None,
    latency: Latency,
    beam: int,
    baseline: Baseline,
    steps: int,
) -> dict[str, Any]:
    coder, source = model.vocabularies, model.vocabularies.body(line, 0)
    if translation is None:
        [output] = output_pieces(model, [source], latency, beam)
    else:
        output = coder.body(translation, 1)
    framed = coder.framed(source, 0), coder.framed(output, 1)
    found = integrated_gradients(model.translator, *framed, latency, baseline, steps)
    return {
        "source": line,
        "output": coder.text(output, 1),
        "source_pieces": coder.spell(found.source_pieces, 0),
        "output_pieces": coder.spell(found.output_pieces, 1),
        "source_attributions": found.source.tolist(),
        "source_shares": shares(found.source).tolist(),
        "prefix_attributions": [row[:n] for n, row in enumerate(found.prefix.tolist())],
        "log_probs": found.log_probs.tolist(),
        "completeness_gaps": found.gaps.tolist(),
        **dict(zip(FEATURES, piece_features(found).T.tolist(), strict=True)),
    }


def large_gaps(maps: Sequence[Mapping[str, Any]]) -> str | None:
    gap = statistics.fmean(gap for each in maps for gap in each["completeness_gaps"])
    if gap <= LARGE_GAP:
        return None
    return (
        f"the attributions miss their total by {gap:.1f} nats a piece; raise --steps, or try "
        "another --baseline"
    )


def write_page(path: Path, maps: Sequence[Mapping[str, Any]], model: str, steps: int) -> None:
    loader = jinja2.PackageLoader("simtune_trainables", "analysis")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("heat_map.html")
    page = template.render(maps=maps, model=model, steps=steps, warning=large_gaps(maps))
    path.write_text(page, encoding="utf-8")
    path.with_suffix(".json").write_text(json.dumps(maps, ensure_ascii=False), encoding="utf-8")
