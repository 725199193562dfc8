"""From `simtune run` through the pages of `simtune ui`, in real Chromium.

The sweep has two seeds, two test sets, a trial that diverged, and Chinese names and sentences.
"""

import json
import re
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from lab import cli

SWEEP = {
    "name": "字幕",
    "trainable": "papers.subtitles:Layered",
    "config": {},
    "variants": {"base": {"gain": 0, "layers": ["top"]}, "蒸馏": {}},
    "search": {
        "sampler": "grid",
        "space": {
            "gain": {"values": [2, 9, 1]},
            "layers": {"values": [["embeddings", "lower", "middle", "top"]]},
        },
    },
    "seeds": [1, 2],
    "evaluate": {"metrics": ["bleu", "al", "hr", "csd"]},
}
BLUE, ORANGE = "rgb(0, 114, 178)", "rgb(213, 94, 0)"


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    """The first that `simtune ui` prints."""
    home = tmp_path_factory.mktemp("home")
    (home / "sweep.yaml").write_text(json.dumps(SWEEP))
    done = cli("run", home / "sweep.yaml", "--no-ray", "--home", home)
    assert done.status == 0 and "MLflow" not in done.err, done.err
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "simtune", "ui", "--home", home, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as ui:
        try:
            yield next(found[0] for line in ui.stdout if (found := re.search(r"http\S+", line)))
        finally:
            ui.terminate()


@pytest.fixture(scope="module")
def page(browser, address):
    """One for all tests, since MLflow's pages take seconds to load. It may ask no other server."""
    context, elsewhere = browser.new_context(viewport={"width": 1600, "height": 1000}), []
    context.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    others = re.compile(f"^(?!{re.escape(address.partition('?')[0])})http")
    context.route(others, lambda route: elsewhere.append(route.request.url) or route.abort())
    page = context.new_page()
    page.goto(address)
    yield page
    context.close()
    assert elsewhere == []


def go(page, link):
    page.evaluate("link => { location.hash = link }", link)


def view(page, kind, mode="TABLE"):
    go(page, f"#/experiments/1/runs?viewStateShareKey={kind}&compareRunsMode={mode}")


def column(page, name):
    return page.locator(f'.ag-cell[col-id="{name}"]')


def cell(page, row, name):
    return page.locator(f'.ag-row[row-index="{row}"]').locator(column(page, name))


def test_the_first_address_opens_the_results_which_survive_back_and_a_reload(page):
    def shows(rows, first):
        expect(column(page, "metrics.`bleu`")).to_have_count(rows)
        expect(cell(page, 0, "metrics.`bleu`")).to_have_text(re.compile(rf"^{first}(0+1)?$"))

    # BLEU is the mean of 0 to 11, plus k, plus twice the gain and a tenth of it for each seed.
    shows(8, "6.5")
    expect(cell(page, 0, "metrics.`csd`")).to_have_text("0.0625")
    expect(cell(page, 0, "tags.`csd_scale`")).to_have_text("×1 here, ×1000 in reports")
    page.get_by_role("link", name="base seed 1 latency 1").click()
    expect(page.get_by_role("link", name="Translations")).to_be_in_viewport()
    page.go_back()
    shows(8, "6.5")
    search = page.locator("input[value=\"tags.kind = 'result'\"]")
    search.fill("tags.kind = 'result' and params.variant = '蒸馏'")
    page.keyboard.press("Enter")
    shows(4, "10.7")
    page.reload()
    shows(4, "10.7")


def test_one_click_leads_from_a_result_to_its_translations_or_to_the_report(page):
    view(page, "result")
    page.get_by_role("link", name="蒸馏 seed 2 latency 3").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Translations").click()
    row = opened.value.get_by_role("row").filter(has_text="talks猫吃鱼2")
    expect(row).to_have_text(re.compile(r"the cat eats fish\s*talks\s*3"))
    expect(opened.value.get_by_text("新闻猫吃鱼11")).to_be_visible()
    opened.value.close()

    # A new tab for each would load MLflow's pages anew.
    report, table = (
        page.get_by_role("link", name=name, exact=True).get_attribute("href")
        for name in ("Report", "All results")
    )
    go(page, table)
    expect(page.get_by_role("columnheader", name="CSD×1000").first).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name="Translations")).to_be_visible()
    go(page, report)
    preview = page.frame_locator("iframe.mlflow-html-iframe")
    expect(preview.locator("h1")).to_contain_text("蒸馏")
    preview.get_by_role("link", name="Sentences", exact=True).click()
    expect(preview.locator("#explorer h2")).to_be_in_viewport()
    expect(preview.locator("#sentences")).to_contain_text("猫")


def test_the_trials_begin_with_the_winner_and_its_whole_layers(page):
    view(page, "trial")
    expect(cell(page, 0, "tags.`winner`")).to_have_text("true")
    expect(cell(page, 0, "params.`gain`")).to_have_text("2.0")
    layers = cell(page, 0, "params.`layers`")
    expect(layers).to_have_text("embeddings,lower,middle,top")
    expect(layers).to_be_in_viewport(ratio=0.99)
    whole = (
        "cell => [cell, ...cell.querySelectorAll('*')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert layers.evaluate(whole)
    assert sorted(column(page, "tags.`state`").all_inner_texts()) == ["diverged", "done", "done"]


def test_a_variant_has_one_colour_in_every_view(page):
    for kind, suffix in (("trial", "trial 0"), ("model", "seed 2"), ("result", "seed 1 latency 3")):
        view(page, kind)
        row = page.locator(".ag-row").filter(
            has=page.get_by_role("link", name=f"蒸馏 {suffix}", exact=True)
        )
        expect(row.locator("label:has(input[type=color])")).to_have_css("background-color", ORANGE)
    view(page, "result", "CHART")
    expect(page.get_by_text("csd is ×1 here, ×1000 in reports")).to_be_visible()
    points = page.locator(".scatterlayer .point")
    expect(points).to_have_count(3 * 8)
    fills = points.evaluate_all("points => points.map(point => point.style.fill)")
    assert sorted(fills) == [BLUE] * 12 + [ORANGE] * 12
