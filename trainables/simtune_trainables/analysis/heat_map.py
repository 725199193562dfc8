"""One sentence's Integrated Gradients as plain data, and a page of such maps."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import torch

from simtune._shared import marked, writing_file
from simtune.recipe import InputError
from simtune_trainables.analysis.features import FEATURES
from simtune_trainables.analysis.integrated import integrated_gradients
from simtune_trainables.data.parallel import join_pieces
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.units import unsegmented
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.greedy import greedy
from simtune_trainables.decoding.text import output_pieces
from simtune_trainables.limits import MOST_EXPLAINED_CHARACTERS
from simtune_trainables.losses.attribution import shares
from simtune_trainables.models.model import Model
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.policies.settings import Latency

_OUR_PAGE = r'\A<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Attributions of '
_OUR_DATA = r'\A\[\{"source": ".*", "output": ".*", "source_pieces": \['
_LISTS = (
    *("source_pieces", "output_pieces", "source_unknown", "output_unknown", "pieces_read"),
    *("source_attributions", "source_shares", "prefix_attributions", "log_probs"),
    *("completeness_gaps", *FEATURES),
)


def without_map(line: str, error: str | None = None) -> dict[str, Any]:
    """Keeps the place of a blank line, or of one that could not be explained."""
    start = {"source": line[:MOST_EXPLAINED_CHARACTERS], "output": ""}
    return start | {name: [] for name in _LISTS} | {"error": error}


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
    pair = [torch.tensor([side], device=model.translator.device) for side in framed]
    [retraced] = greedy(model.translator, pair[0], latency, given=pair[1])
    return {
        "source": line,
        "output": join_pieces(translation or "", tokenizer.marker) or tokenizer.text(output, 1),
        "source_pieces": tokenizer.spell(found.source_pieces, 0),
        "output_pieces": tokenizer.spell(found.output_pieces, 1),
        "source_unknown": _unknown_texts(tokenizer, found.source_pieces, line, 0),
        "output_unknown": _unknown_texts(tokenizer, found.output_pieces, translation or "", 1),
        "pieces_read": [min(delay, len(found.source_pieces)) for delay in retraced.delays],
        "source_attributions": found.source.tolist(),
        "source_shares": shares(found.source).tolist(),
        "prefix_attributions": [row[:n] for n, row in enumerate(found.prefix.tolist())],
        "log_probs": found.log_probs.tolist(),
        "completeness_gaps": found.gaps.tolist(),
        **dict(zip(FEATURES, found.features.T.tolist(), strict=True)),
        "error": None,
    }


def _unknown_texts(
    tokenizer: Tokenizer, pieces: list[int], line: str, side: int
) -> list[str | None]:
    """For each unknown piece, the text that it stands for, where the line shows that."""
    unknown = (side and tokenizer.unwritable) or tokenizer.unknown

    def is_unknown(text: str) -> bool:
        return unknown in tokenizer.body(text, side)

    if tokenizer.marker:
        readings = [list(filter(is_unknown, line.split()))]
    else:
        # A run of unknown characters is one piece, and some tokenizers drop the spaces within it.
        forms = line, unsegmented(line, tokenizer.units[side])
        groups = (itertools.groupby(form, is_unknown) for form in forms)
        readings = [["".join(run) for lacking, run in each if lacking] for each in groups]
    texts = iter(next((each for each in readings if len(each) == pieces.count(unknown)), ()))
    return [next(texts, None) if piece == unknown else None for piece in pieces]


@contextlib.contextmanager
def writing_page(path: Path, about: Mapping[str, Any]) -> Iterator[list[dict[str, Any]]]:
    """Gives a list to fill with maps, which then become the page and the JSON file beside it."""
    maps: list[dict[str, Any]] = []
    with (
        writing_file(path, marked(_OUR_PAGE)) as page,
        writing_file(path.with_suffix(".json"), marked(_OUR_DATA)) as data,
    ):
        yield maps
        loader = jinja2.PackageLoader("simtune_trainables", "analysis")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("heat_map.html")
        page.write_text(template.render(about, maps=maps), encoding="utf-8")
        data.write_text(json.dumps(maps, ensure_ascii=False), encoding="utf-8")
