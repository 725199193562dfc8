"""The page of `simtune attribute`, and the data behind it."""

import json
import shutil
import subprocess
from pathlib import Path

import matplotlib.image
import pytest
from playwright.sync_api import sync_playwright

from lab import cli

MODELS = Path(__file__).parents[1] / "data" / "format-1-wide" / "models"
LINES = ["", "der hund Ж<Я sieht den 中 ball.", "", "der hund"]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    page = tmp_path_factory.mktemp("map") / "map.html"
    assert cli("attribute", MODELS / "wait_k", *LINES, "--latency", 2, "--output", page).status == 0
    return page, json.loads(page.with_suffix(".json").read_text("utf-8"))


def test_a_blank_line_keeps_its_place(drawn):
    maps = drawn[1]
    assert [each["source"] for each in maps] == LINES
    assert list(maps[0]) == list(maps[1]) and maps[0]["output_pieces"] == []


def test_wait_k_reads_one_more_piece_for_each_and_the_others_get_nothing(drawn):
    found = drawn[1][1]
    rows, columns = len(found["output_pieces"]), len(found["source_pieces"])
    assert found["pieces_read"] == [min(2 + row, columns) for row in range(rows)]
    for read, values in zip(found["pieces_read"], found["source_attributions"], strict=True):
        assert any(values[:read]) and not any(values[read:])


@pytest.mark.parametrize("name", ["hmt", "t5"])
def test_unknown_pieces_show_their_text_on_both_sides(name, tmp_path):
    (tmp_path / "given").write_text("the Щ dog", "utf-8")
    given = "--hypothesis", tmp_path / "given", "--json"
    [found] = cli("attribute", MODELS / name, "der ЖЯ hund 中", *given).json()
    assert list(filter(None, found["source_unknown"])) == ["ЖЯ", "中"]
    assert list(filter(None, found["output_unknown"])) == ["Щ"] and found["output"] == "the Щ dog"
    assert len(found["pieces_read"]) == len(found["output_pieces"])


@pytest.mark.parametrize("name", ["map.png", "map.pdf", "map.json"])
def test_a_page_is_not_written_under_the_name_of_another_format(name, tmp_path):
    said = cli("attribute", MODELS / "wait_k", "der hund", "--output", tmp_path / name)
    assert said.status == 2 and "end its name in .html" in said.err and not list(tmp_path.iterdir())


def test_the_page_marks_what_was_unread_and_prints_in_colour(drawn, tmp_path):
    file, maps = drawn
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.goto(file.as_uri())
        assert "wait_k at latency k = 2" in page.locator("#latency").inner_text()
        assert page.locator("#sentence-2 thead .unknown").all_inner_texts() == ["Ж<Я", "中"]
        assert "der hund" in page.locator("#sentence-4").inner_text()
        hatched = page.locator("#sentence-2 tbody tr").evaluate_all(
            "rows => rows.map(row => [...row.cells].filter("
            "cell => getComputedStyle(cell).backgroundImage != 'none').length)"
        )
        assert hatched == [len(maps[1]["source_pieces"]) - n for n in maps[1]["pieces_read"]]
        page.pdf(path=tmp_path / "map.pdf", print_background=False)
    pdftoppm = shutil.which("pdftoppm") or pytest.skip("needs pdftoppm")
    subprocess.run([pdftoppm, "-singlefile", "-png", "-r", "50", "map.pdf", "map"], cwd=tmp_path)
    pixels = matplotlib.image.imread(tmp_path / "map.png")
    assert (pixels[..., 2] - pixels[..., 0] > 0.2).sum() > 100
