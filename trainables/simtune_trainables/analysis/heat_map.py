"""One sentence's Integrated Gradients as plain data, and a page of such maps."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from simtune._shared import marked, writing_file
from simtune.recipe import InputError
from simtune_trainables.analysis.features import FEATURES
from simtune_trainables.analysis.integrated import integrated_gradients
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.text import output_pieces
from simtune_trainables.limits import MOST_EXPLAINED_CHARACTERS
from simtune_trainables.losses.attribution import shares
from simtune_trainables.models.model import Model
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.policies.settings import Latency

_OUR_PAGE = r'\A<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Attributions of '
_OUR_DATA = r'\A\[\{"source": ".*", "output": ".*", "source_pieces": \['


def describe(
    model: Model,
    line: str,
    translation: str | None,
    latency: Latency,
    beam: int,
    baseline: Baseline,
    steps: int,
) -> dict[str, Any]:
    for side, text in enumerate((line, translation or "")):
        if problem := length_problem(model, text, side, MOST_EXPLAINED_CHARACTERS):
            raise InputError(problem)
    tokenizer, source = model.tokenizer, model.tokenizer.body(line, 0)
    if translation is None:
        [output] = output_pieces(model, [source], latency, beam)
    else:
        output = tokenizer.body(translation, 1)
    framed = tokenizer.framed(source, 0), tokenizer.framed(output, 1)
    found = integrated_gradients(model.translator, *framed, latency, baseline, steps)
    if not found.converged:
        raise InputError(
            f"Integrated Gradients did not converge, and misses its total by "
            f"{found.gaps.mean():.2f} nats a piece; raise --steps, or try another --baseline"
        )
    return {
        "source": line,
        "output": tokenizer.text(output, 1),
        "source_pieces": tokenizer.spell(found.source_pieces, 0),
        "output_pieces": tokenizer.spell(found.output_pieces, 1),
        "source_attributions": found.source.tolist(),
        "source_shares": shares(found.source).tolist(),
        "prefix_attributions": [row[:n] for n, row in enumerate(found.prefix.tolist())],
        "log_probs": found.log_probs.tolist(),
        "completeness_gaps": found.gaps.tolist(),
        **dict(zip(FEATURES, found.features.T.tolist(), strict=True)),
    }


@contextlib.contextmanager
def writing_page(path: Path, model: str, steps: int) -> Iterator[list[dict[str, Any]]]:
    """Gives a list to fill with maps, which then become the page and the JSON file beside it."""
    maps: list[dict[str, Any]] = []
    with (
        writing_file(path, marked(_OUR_PAGE)) as page,
        writing_file(path.with_suffix(".json"), marked(_OUR_DATA)) as data,
    ):
        yield maps
        loader = jinja2.PackageLoader("simtune_trainables", "analysis")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("heat_map.html")
        page.write_text(template.render(maps=maps, model=model, steps=steps), encoding="utf-8")
        data.write_text(json.dumps(maps, ensure_ascii=False), encoding="utf-8")
