"""Heat maps and figures of layers. `lab.recipe` says how each expected number comes about."""

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from lab import run_here, sweep_of
from papers import four, report, table
from papers.browsing import scroll_through, visiting
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.fonts import Fonts
from simtune_dashboards.report.map_drawing import draw_map

WEIGHTS_AND_RATES = {"boost.weight": [2, 0.5, 1], "train": {"rate": [1, 2]}}
QUALITY = {"metrics": ["quality", "lag"], "latency": [1, 3]}
ODD = "<b>x</b> $a_b$ 猫"


def content(home, sweep, latency=None, columns=(), **options):
    return Content([run_here(sweep, home, **options)], None, latency, home, columns)


def seen(heat_map):
    """Each square's number if that compares, and otherwise its state."""
    return [
        [square.state if square.comparable is None else square.comparable for square in row]
        for row in heat_map.squares
    ]


def quality(weight, rate, lag, seed=1, offset=100):
    return seed + 4 * (rate + weight) + lag + offset


def test_a_grid_is_mapped_at_one_latency_for_each_variant_that_it_changes(tmp_path):
    variants = {
        "plain": {"boost.enabled": False},
        "boosted": {"as": "Boosted"},
        "some": {"boost.parts": ["b"], "only": {"boost.weight": [0.5, 1]}},
    }
    sweep = sweep_of(grid=WEIGHTS_AND_RATES, variants=variants, evaluate=QUALITY, seeds=[1, 2])
    found = content(tmp_path, sweep, latency=2.5)
    boosted, some = found.maps.of_finals
    assert (boosted.rows.values, boosted.columns.values) == (["0.5", "1", "2"], ["1", "2"])
    assert seen(boosted) == [[quality(w, r, 2.5, 1.5) for r in (1, 2)] for w in (0.5, 1, 2)]
    assert seen(some) == [*seen(boosted)[1:], ["not tried"] * 2]
    assert boosted.caption.startswith(
        "Quality of Boosted, by boost.weight and train.rate, at Lag 2.5, on the test set “test”."
    )
    assert "mean of 2 seeds" in boosted.caption and found.main_figure in (boosted, some)


def test_a_system_at_another_latency_gets_no_colour(tmp_path):
    fixed = [
        {"type": "fixed", "wait": wait, "label": label} for wait, label in ((2, "a"), (9, "b"))
    ]
    sweep = sweep_of(
        grid={"rule": [{"type": "free"}, *fixed], "train.rate": [1, 2]},
        evaluate={"metrics": ["quality"], "latency": [1, 3]},  # the latency is not even reported
    )
    [own] = content(tmp_path, sweep).maps.of_finals
    assert own.rows.values == ["free", "fixed, label=a", "fixed, label=b"]
    assert seen(own) == [*[[quality(0, 1, 2), quality(0, 2, 2)]] * 2, ["other latency"] * 2]
    assert own.squares[2][0].texts == ["(114.00)", "Lag 9.00"] and own.ends == (107, 111)
    [own] = content(tmp_path, sweep | {"evaluate": QUALITY}, latency=9).maps.of_finals
    assert [row[0] for row in seen(own)] == ["other latency", "other latency", 114]


def test_an_axis_of_latency_is_a_curve_and_a_third_axis_gives_slices(tmp_path):
    grid = WEIGHTS_AND_RATES | {"rule.wait": [1, 5], "test_policy.bonus": [0, 10]}
    sweep = sweep_of(config={"rule": "fixed"}, grid=grid, evaluate=QUALITY)
    first, second = content(tmp_path, sweep, latency=2).maps.of_finals
    assert seen(first) == [[quality(w, r, 2) for r in (1, 2)] for w in (0.5, 1, 2)]
    assert np.subtract(seen(second), seen(first)) == approx(10)
    assert "with test_policy.bonus=10" in second.caption and first.ends == second.ends


def test_systems_that_were_judged_apart_share_no_scale(tmp_path):
    sweep = four("judged", grid={"gain": [0, 1], "referee": [1, 2]}, variants=None)
    maps = content(tmp_path, sweep).maps.of_finals
    assert [(each.name, seen(each)) for each in maps] == [
        ("bleu-map", [[25, 25], [29, 29]]),
        ("hr-map", [[25, "judged apart"]] * 2),
        ("hr-map", [["judged apart", 25]] * 2),
    ]
    assert [each.name for each in content(tmp_path, sweep, None, ["csd"]).maps.of_finals] == [
        "csd-map"
    ]


def test_lost_and_extra_seeds_flatter_no_square(tmp_path):
    record = run_here(sweep_of(grid=WEIGHTS_AND_RATES, seeds=[1, 2, 3]), tmp_path)
    names = [cell.name for cell in record.cells]
    states = {(names[0], 1): "diverged", (names[2], 3): "running", (names[3], 1): "waiting"}
    states |= {(names[1], seed): "failed" for seed in (1, 2, 3)}
    finals = [
        model.model_copy(update={"state": states.get((model.cell, model.seed), "done")})
        for model in record.finals
    ]
    [own] = Content(
        [record.model_copy(update={"finals": finals})], None, None, tmp_path
    ).maps.of_finals
    assert seen(own) == [
        [quality(0.5, 1, 0, 1.5), "unfinished"],
        [quality(1, 1, 0, 1.5), quality(1, 2, 0, 1.5)],
        ["seeds lost", "failed"],
    ]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """The first trials set the bar for the pruner. A weight of 6 diverges, or is refused."""
    home = tmp_path_factory.mktemp("searched")
    start = [{"boost.weight": w, "train.rate": r} for w, r in ((1, 6), (2, 6), (3, 1), (2, 1))]
    search = {
        "sampler": "grid",
        "pruner": "median",
        "start": start,
        "constraints": {"cost": {"max": 2}},
        "space": {"boost.weight": {"values": [1, 2, 3, 6]}, "train.rate": {"values": [1, 6]}},
        "parallel": 1,
    }
    config = {"fault": {"kind": "diverge", "from_weight": 6, "step": 1}}
    record = run_here(sweep_of(config=config, search=search), home)
    return home, Content([record], None, None, home)


def test_a_search_shows_what_became_of_each_point(searched):
    [own] = searched[1].maps.of_searches
    assert seen(own) == [
        ["pruned", quality(1, 6, 0, offset=0)],
        [quality(2, 1, 0, offset=0), quality(2, 6, 0, offset=0)],
        ["infeasible", "infeasible"],
        ["diverged", "not tried"],
    ]
    assert [(r, c) for r, c, square in own.each() if square.winner] == [(1, 1)]
    assert "on the validation set “valid”" in own.caption


def test_only_a_square_that_compares_has_a_colour_on_paper(searched):
    [own] = searched[1].maps.of_searches
    axes = draw_map(own, Fonts([])).axes[0]
    fills = [patch.get_facecolor()[:3] for patch in axes.patches]
    assert [n for n, fill in enumerate(fills) if fill != (1, 1, 1)] == [1, 2, 3]
    assert sum(fills[2]) < sum(fills[3])  # the worst is the darkest, and far from white
    assert [text.get_text() for text in axes.texts] == [
        *("pruned", "29.00", "13.00", "★33.00"),
        *("(17.00)\ninfeasible", "(37.00)\ninfeasible", "diverged", "not tried"),
    ]


def test_the_page_and_the_papers_files_have_the_maps(browser, tmp_path):
    space = {
        "boost.parts": {"subset": ["a", "b"], "empty": True},
        "train.rate": {"values": [1, 2]},
        "rule.label": {"values": [ODD, "=y"]},
    }
    config = {"boost.weight": 1, "rule": "fixed"}
    run_here(sweep_of(config=config, search={"sampler": "grid", "space": space}), tmp_path)
    report(tmp_path, tmp_path, "lab", "--no-mlflow")
    squares = table(tmp_path, "quality-search-map", "figures")
    # Each square has its best trial, which is the one with both parts.
    assert [
        (r["params.train.rate"], r["params.rule.label"], float(r["value"])) for r in squares
    ] == [
        (str(rate), label, quality(3, rate, 1, offset=0))
        for rate in (1, 2)
        for label in (ODD, "'=y")
    ]
    rows = table(tmp_path, "quality-search-layers", "figures")
    assert [(row["boost.parts"], float(row["value"])) for row in rows] == [
        (parts, quality(worth, 2, 1, offset=0))
        for parts, worth in (("a b", 3), ("b", 2), ("a", 1), ("", 0))
    ]
    index = (tmp_path / "paper" / "index.md").read_text("utf-8")
    for stem in ("quality-search-map", "quality-search-layers"):
        assert f"figures/{stem}.pdf" in index
        assert (tmp_path / "paper" / "figures" / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
    with visiting(browser, tmp_path) as page:
        list(scroll_through(page))
        heat_map, layers = page.locator("#search .plot").all()[:2]
        expect(heat_map.locator(".textpoint")).to_have_text(["18.00"] * 2 + ["★22.00", "22.00"])
        assert "<b>x</b>" in "".join(heat_map.locator(".xtick").all_text_contents())
        expect(layers.locator(".textpoint")).to_have_text(["★22.00", "18.00", "14.00", "10.00"])


def test_encoder_and_decoder_stand_apart(tmp_path):
    variants = {"none": {}, "both": {"boost.weight": 2}, "decoder": {"boost.weight": 1}}
    record = run_here(sweep_of(variants=variants), tmp_path)
    chosen = {"none": ("", ""), "both": ("13", "3"), "decoder": ("", "23")}

    def drawn(sets):
        def layers(model):
            parts = zip(("Encoder", "Decoder"), sets[model.variant], strict=True)
            return {part: {n: n in own for n in "123"} for part, own in parts}

        finals = [model.model_copy(update={"layers": layers(model)}) for model in record.finals]
        return Content([record.model_copy(update={"finals": finals})], None, None, tmp_path).maps

    [figure] = drawn(chosen).of_finals
    assert figure.parts == {"Encoder": ["1", "3"], "Decoder": ["2", "3"]}
    assert [(row.name, row.square.value) for row in figure.rows] == [
        ("both", 113),
        ("decoder", 109),
        ("none", 105),
    ]
    panels = draw_map(figure, Fonts([])).axes[:2]
    filled = [[int(dot.get_markerfacecolor() == "black") for dot in p.lines] for p in panels]
    assert filled == [[1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 0]]
    assert drawn(chosen | {"decoder": chosen["both"]}).of_finals == []  # nothing to choose from
