"""The report as a first-time reader meets it: on a screen, on a phone, on paper and in a paper.

The sweep has three seeds, two test sets, a trial that diverged, an offline system, and Chinese
in its names and sentences.
"""

import html
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from plotly.offline import get_plotlyjs
from pytest import approx
from scipy import stats

from lab import cli, run_here, sweep_of
from papers import drawn, four, report, table
from papers.browsing import output_of, scroll_through, visiting
from simtune import InputError
from simtune.stored import read_sweep
from simtune_dashboards import formats
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.drawing import draw
from simtune_dashboards.report.figures import Style
from simtune_dashboards.report.fonts import Fonts
from simtune_dashboards.report.page import render_page
from simtune_dashboards.tables import Table
from simtune_trainables.data.units import split_units

OURS = "知识蒸馏"
SWEEP = {
    "name": "字幕",
    "trainable": "papers.subtitles:Subtitles",
    "config": {},
    "variants": {
        "base": {"gain": 0},
        "kd": {"as": OURS},
        "offline": {"gain": 0, "offline": True},
    },
    "search": {"sampler": "grid", "space": {"gain": {"values": [1, 2, 9, 0.5]}}},
    "seeds": [1, 2, 3],
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    run_here(SWEEP, home := tmp_path_factory.mktemp("home"))
    return home


@pytest.fixture(scope="module")
def made(home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return report(home, folder, "字幕", "--no-mlflow", "--columns", "hr, bleu")


@pytest.fixture(scope="module")
def page(browser, made):
    with visiting(browser, made, viewport={"width": 1280, "height": 720}) as page:
        yield page


def test_the_first_screen_has_the_question_the_answer_the_amount_and_the_next_step(page):
    # The winner gains 2·2 + 2·seed / 10: 4.2, 4.4 and 4.6.
    low, high = stats.ttest_1samp([4.2, 4.4, 4.6], 0).confidence_interval()
    for text in (
        f"Do {OURS} and offline reach a higher BLEU than base at equal latency?",
        "Corpus: it is synthetic",
        f"Yes: {OURS} helped, against base.",
        "Not known: offline and base cannot be compared",
        "+4.40 better",
        f"{low:+.2f} to {high:+.2f} (95%)",
        "simtune report with --paper DIR",
        "Hallucination rate (HR). The percent of output words",
        "the output trails its source. Lower is better.",
    ):
        expect(page.locator("#summary").get_by_text(text)).to_be_in_viewport(ratio=1)
    plot = page.locator("#summary .plot")
    expect(plot).to_be_in_viewport(ratio=1)
    expect(plot.locator(".legendtext")).to_have_text(["base", OURS, "offline"])
    expect(plot.locator(".xtitle")).to_have_text("Average lagging (AL)")
    assert plot.evaluate("plot => plot.layout.xaxis.range[1]") < 4  # offline has an AL of 40


def test_a_public_page_has_the_tables_and_figures_but_no_sentence(browser, home, page, tmp_path):
    file = tmp_path / "report.html"
    options = ["--public", "--columns", "hr, bleu", "--output", file]
    assert cli("report", "字幕", "--home", home, *options).status == 0
    assert file.stat().st_size < len(get_plotlyjs()) / 10
    expect(page.locator("article").first).to_contain_text("猫吃鱼")
    with visiting(browser, tmp_path) as public:
        assert "猫吃鱼" not in public.content() and not public.locator("script.sentences").count()
        for part in ("table", ".verdict", "#figures figcaption"):
            shown = public.locator(part).all_text_contents()
            assert shown and shown == page.locator(part).all_text_contents()
        widths = public.locator("figure img").evaluate_all("all => all.map(i => i.naturalWidth)")
        assert len(widths) == public.locator("figure").count() > 2 and all(widths)
        public.select_option("#latency", index=0)
        expect(public.locator(".at-latency").first).to_be_visible()


CRASH = {"fault": {"kind": "crash", "step": 1, "from_weight": 2}}
GRID = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2]}}}
TWO = {"base": {"boost.enabled": False}, "new": {}}


@pytest.mark.parametrize(
    ("sections", "split", "texts"),
    [
        ({}, None, ["How well does lab do?", "Quality: 105.00.", "list both under"]),
        ({"config": CRASH, "search": GRID}, None, ["the flask broke", "What to do next"]),
        ({"variants": TWO, "search": GRID, "seeds": [1, 2]}, "valid", ["on a test set."]),
    ],
)
def test_a_first_screen_without_a_verdict_says_why(tmp_path, sections, split, texts):
    content = Content([run_here(sweep_of(**sections), tmp_path)], split, None, tmp_path)
    first = render_page(content).partition("</section>")[0]
    assert [text for text in texts if text not in first] == []


def test_the_winner_stands_out_and_three_trials_give_no_importances(page):
    search = page.locator("#search")
    expect(search.locator("p.winner")).to_contain_text("with gain=2.")
    expect(search.locator("tr.winner")).to_contain_text("gain=2")
    expect(search).to_contain_text(re.compile("Trial . of kd: .*损失 is not finite"))
    expect(search).to_contain_text("need 10 finished trials, and this search has 3")
    expect(search.locator("figcaption")).to_have_text(["History"])
    search.locator(".plot").scroll_into_view_if_needed()
    expect(search.locator(".legendtext").last).to_have_text("Winner")
    # The mean of n, 2·2, the mean of k, and 2 / 10.
    assert search.locator(".plot").evaluate("plot => plot.data.at(-1).y") == approx([11.7])


def test_another_test_set_keeps_the_systems_and_the_map_has_a_key(page):
    page.select_option("[name=first]", f"{OURS} at setting 3")
    page.select_option("[name=second]", "offline")
    expect(page.locator("article").first).to_contain_text("新闻猫吃鱼0")
    page.select_option("[name=set]", "talks")
    card = page.locator("article").first
    expect(card).to_contain_text("talks猫吃鱼0")
    expect(card.locator(".system > .tag")).to_have_text(
        [f"{OURS} at setting 3 · HR 25", "offline · HR 25"]
    )
    card.locator("summary").first.click()
    expect(card.locator(".key")).to_contain_text(re.compile("Attention from 0 to 1.*had been read"))


def test_it_prints_every_plot_also_one_that_was_never_in_sight(page, tmp_path):
    page.evaluate("scrollTo(0, 0)")
    page.reload()
    expect(page.locator("#search .plot .main-svg")).to_have_count(0)
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = output_of("pdftotext", "-raw", tmp_path / "page.pdf", "-").decode().splitlines()
    # These stand alone on a line only under an axis.
    axes = [text.count(title) for title in ("Average lagging (AL)", "Place", "Trial")]
    assert axes == [3, 1, 1] and page.locator(".plot").count() == 5
    assert any("winner, pareto" in line for line in text)  # from a table that was folded


def test_after_back_the_pickers_match_what_is_shown(page):
    page.select_option("#latency", label="2.5")
    page.select_option("[name=order]", "best")
    page.fill("[name=text]", "鱼3")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("article").first).to_be_attached()
    picked = page.locator("#latency option:checked").text_content()
    expect(page.locator(".at-latency:visible h3")).to_have_text(f"Ablation at AL {picked}")
    expect(page.locator("article")).to_have_count(1 if page.input_value("[name=text]") else 12)


def test_nothing_sticks_out_of_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    for plot in scroll_through(page):
        assert plot.locator(".bglayer").first.evaluate("e => e.ownerSVGElement.clientWidth") <= 390
        assert plot.locator(".nsewdrag").first.bounding_box()["width"] > 250
    page.locator("article summary").first.click()
    page.get_by_text("Every trial").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("article .system").first.bounding_box()["width"] > 350


def test_section_links_work_in_a_sandboxed_frame(browser, made, tmp_path):
    text = (made / "report.html").read_text("utf-8").replace(get_plotlyjs(), "")  # for speed
    outer = f'<iframe sandbox="allow-scripts" height="600" srcdoc="{html.escape(text)}"></iframe>'
    (tmp_path / "outer.html").write_text(outer, "utf-8-sig")
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "outer.html").as_uri())
    frame = page.frame_locator("iframe")
    expect(frame.locator("article").first).to_be_attached(timeout=60_000)
    frame.get_by_role("link", name="Cost").click()
    expect(frame.locator("#cost h2")).to_be_in_viewport()
    page.close()


def test_an_analysis_has_intervals(made):
    rows = table(made, "insertions-字幕-test")
    # The standard error of the mean of 0 to 11, and less for the mean of two test sets.
    for test, sets in (("talks", 1), ("mean", 2)):
        row = next(row for row in rows if row["Test set"] == test)
        reach = 1.96 * np.std(range(12)) / (12 * sets) ** 0.5
        found = [float(row[f"Robustness{part}"]) for part in (" low", "", " high")]
        assert found == approx([55.5 - reach, 55.5, 55.5 + reach], abs=0.15)
    low, high = stats.ttest_1samp([51, 52, 53], 0).confidence_interval()
    assert float(table(made, "shift", "figures")[0]["margin"]) == approx((high - low) / 2)
    assert "Robustness" in {row["Metric"] for row in table(made, "exploratory")}


def test_tables_have_the_chosen_columns_and_the_display_names(made, home):
    rows = table(made, "ablation")
    assert list(rows[0]) == ["System", "AL", "AL SD", "HR", "HR SD", "BLEU", "BLEU SD"]
    assert [row["System"] for row in rows] == ["base", OURS, "offline"]
    row = table(made, "字幕-talks")[2]
    assert (row["Variant"], row["BLEU"], row["BLEU SD"]) == (OURS, "10.90", "0.20")
    assert "AL" not in row
    refused = cli("report", "字幕", "--home", home, "--columns", "blue", "--output", made / "x")
    assert refused.status == 2 and "did you mean bleu?" in refused.err


def test_a_display_name_builds_nothing_and_leaves_the_json_alone(home):
    variants = SWEEP["variants"] | {"base": {"gain": 0, "as": "Base"}, "kd": {"as": "KD"}}
    assert run_here(SWEEP | {"name": "renamed", "variants": variants}, home).built == {}
    rows = cli("results", "renamed", "--verdicts", "--json", "--home", home).json()
    assert [(row["system"], row["against"]) for row in rows[:1]] == [("kd", "base")]
    assert rows[0]["sentence"].startswith("KD helped, against Base")
    assert rows[1]["setting"] == "latency 1"


@pytest.mark.parametrize(
    ("shown", "message"),
    [("base", "base is shown under"), (["a"], "expected text"), ("", "visible")],
)
def test_a_display_name_is_text_that_no_other_variant_has(tmp_path, shown, message):
    with pytest.raises(InputError, match=f"variants.new.as.*{message}"):
        run_here(four("a", variants={"base": {}, "new": {"as": shown}}), tmp_path)


def test_the_index_names_three_files_a_caption_and_the_signatures(made):
    text = (made / "paper" / "index.md").read_text("utf-8")
    first = re.findall("`(.*?)`", text.split("## ")[1])
    assert first == ["figures/bleu.pdf", "tables/ablation.tex", "tables/verdicts.tex"]
    files = {f"{p.parent.name}/{p.name}" for p in made.glob("paper/*/*") if p.suffix in ".pdf.tex"}
    assert set(re.findall(r"- `(.*?)`", text)) == files
    assert r"\caption{BLEU against average lagging (AL). A higher BLEU is better." in text
    methods = " ".join(text.split("## Methods")[1].split())
    for fact in ("3 seeds", "“新闻” (12 sentences)", "nrefs:1|tok:13a", "4 trials", "at equal AL"):
        assert fact in methods


def test_a_pdf_is_one_column_wide_and_shows_its_chinese_legend(made):
    if Fonts([OURS]).legible(OURS) != OURS:
        pytest.skip("needs a Chinese font")
    path = made / "paper" / "figures" / "bleu.pdf"
    assert re.search(rb"Page size: +237.6 x", output_of("pdfinfo", path))
    assert b"Type 3" not in output_of("pdffonts", path)
    words = output_of("pdftotext", "-bbox", path, "-").decode()
    box = r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">%s<'
    before, after = (
        [4 * float(n) for n in re.search(box % w, words).groups()] for w in ("base", "offline")
    )
    picture = Image.open(io.BytesIO(output_of("pdftoppm", "-png", "-r", "288", path)))
    between = np.array(
        picture.convert("RGB").crop((before[2] + 4, before[1], after[0] - 4, after[3]))
    )
    # The signs of the lines have colours, so only letters are dark.
    assert (between.max(axis=-1) < 90).any(axis=0).sum() > 60


def test_long_names_make_a_figure_higher_and_never_wider(home):
    [figure, *_] = Content([read_sweep("字幕", home)], None, None, home).figures
    lines = [replace(line, name="a-long-name/policy=wait_k," * 4) for line in figure.lines]
    canvas = draw(replace(figure, lines=lines), Fonts([]))
    canvas.draw_without_rendering()
    legend, axes = (part.get_window_extent() for part in (canvas.legends[0], canvas.axes[0]))
    assert 0 <= legend.x0 < legend.x1 <= canvas.bbox.x1 and legend.y1 < axes.y0
    assert axes.height > 1.5 * canvas.dpi and canvas.get_figwidth() == 3.3


def test_a_band_ends_where_its_metric_does_and_an_offline_system_has_no_latency(home, made):
    figure = Content([read_sweep("字幕", home)], None, None, home).figures[1]
    base, _, offline = figure.lines
    assert (
        base.y[0] - base.margins[0] < 0 and base.band[0] == [0, 0] and "cut off" in figure.caption
    )
    assert offline.x is None and table(made, "hr", "figures")[-1]["x"] == ""


def test_systems_differ_in_more_than_colour_and_a_marker_stands_around_one_on_its_spot(home):
    figures = Content([read_sweep("字幕", home)], None, None, home).figures
    bleu, hr = ([size for _, size in figure.sized_lines()] for figure in figures)
    assert bleu == [1, 1, 1] and hr[1] > 1.5 * hr[0]  # all have the same HR
    styles = [Style.of(index) for index in range(30)]
    assert len({(style.colour, style.dash) for style in styles}) == 30
    assert len({style.dash for style in styles[:4]}) == 4


def test_every_number_in_a_csv_is_a_number():
    rows = [["-x", "-1.50 ± 0.20", "-3.41 to +0.83", "-2 (-3 to -1)"], ["y", "–", "–", "-4"]]
    assert formats.table_to_csv(Table("", ["Name", "A", "B", "C"], rows, 1, [])).splitlines() == [
        "Name,A,A SD,B low,B high,C,C low,C high",
        "'-x,-1.50,0.20,-3.41,+0.83,-2,-3,-1",
        "y,,,,,-4,,",
    ]


def test_two_sweeps_get_a_sentence_and_empty_outputs_are_no_gain(browser, scored, tmp_path):
    """`mute` is `better`, but says nothing where the baseline does worst. `whole` is offline."""
    files, texts = scored.sweep["variants"]["better"]["outputs"][0], scored.outputs["baseline", 1]
    worst = {n for n, text in enumerate(texts) if text.count("unicorn") > 4}
    lines = {
        part: Path(files[part]).read_text("utf-8").splitlines() for part in ("hypothesis", "delays")
    }
    mute, whole = {"latency": 1}, {"hypothesis": files["hypothesis"], "delays": str(tmp_path / "w")}
    for part, own in lines.items():
        (tmp_path / part).write_text(
            "".join(f"{x * (n not in worst)}\n" for n, x in enumerate(own))
        )
        mute[part] = str(tmp_path / part)
    lengths = [len(split_units(source, "character")) for source in scored.sources]
    waits = (f"{n} " * len(x.split()) for n, x in zip(lengths, lines["delays"], strict=True))
    (tmp_path / "w").write_text("\n".join(waits))
    variants = {"mute": {"outputs": [mute]}, "whole": {"outputs": [whole], "as": "Offline"}}
    run_here(scored.sweep | {"name": "quiet", "variants": variants}, scored.home)
    report(scored.home, tmp_path, "made-up", "quiet", "--no-mlflow")
    assert {"quiet: mute", "Offline"} < drawn(tmp_path, "hr")
    assert [row["x"] for row in table(tmp_path, "hr", "figures") if row["line"] == "Offline"] == [
        ""
    ]
    with visiting(browser, tmp_path) as page:
        expect(page.locator("#summary")).to_contain_text(
            "quiet: mute looks better than made-up: baseline in BLEU. This is exploratory, since "
            "the two are from different sweeps."
        )
        expect(page.locator("#marks")).to_contain_text(re.compile(r"errs .* it marks 0\.\d% of"))
        page.select_option("[name=second]", "quiet: mute at setting 1")
        page.select_option("[name=order]", "gain")
        shown = {int(each.get_attribute("data-line")) - 1 for each in page.locator("article").all()}
        assert worst and len(shown) == 20 and shown.isdisjoint(worst)
