"""The report in real Chromium, and its files in LaTeX, Optuna and MLflow."""

import base64
import contextlib
import gzip
import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import optuna
import pytest
import sacrebleu
from mlflow import MlflowClient
from optuna.storages.journal import JournalFileBackend
from playwright.sync_api import expect
from pytest import approx

from lab import cli, run_here, sweep_of
from papers import drawn, report, table
from papers.browsing import program, scroll_through, visiting
from simtune.comparing.curves import curves_of
from simtune.comparing.sentences import Sentences
from simtune.stored import read_sweep
from simtune_dashboards.report.explorer import explorer_data

BUTTONS = ["Download", "Zoom", "Pan", "Zoom", "Zoom", "Reset"]
SEARCH = {
    "trials": 10,
    "objectives": {"quality": "max", "cost": "min"},
    "space": {
        "boost.weight": {"low": 0.1, "high": 2, "log": True},
        "train.rate": {"low": 1, "high": 2},
        "boost.parts": {"subset": ["a", "b"]},
    },
}


@pytest.fixture(scope="module")
def made(scored, tmp_path_factory):
    return report(scored.home, tmp_path_factory.mktemp("report"), "made-up", "--latency", 2)


@contextlib.contextmanager
def opened(browser, folder):
    """With every plot drawn. Fails if one has another button."""
    with visiting(browser, folder) as page:
        for plot in scroll_through(page):
            expect((buttons := plot.locator(".modebar-btn")).first).to_be_attached()
            assert [
                each.get_attribute("data-title").split()[0] for each in buttons.all()
            ] == BUTTONS
        yield page


def test_the_page_draws_its_figures_and_keeps_text_as_text(browser, made, scored):
    with opened(browser, made) as page:
        legend = page.locator("#figures .plot").first.locator(".legendtext")
        shown = ["".join(text.split()) for text in legend.all_text_contents()]
        assert shown == ["baseline", "better", "".join(scored.odd.split())]  # it is wrapped
        expect(page.locator("#verdicts")).to_contain_text(f"{scored.odd} has the very same models")
        page.fill("[name=text]", "</SCRIPT>")
        expect(page.locator("article")).to_have_count(1)
        expect(page.locator("article")).to_contain_text(scored.references[0])
        assert page.locator("main b").count() == 0
        expect(page.locator(".at-latency:visible h3")).to_have_text("Ablation at AL 2")
        page.select_option("#latency", label="2.5")
        expect(page.locator(".at-latency:visible h3")).to_have_text("Ablation at AL 2.5")


def test_the_explorer_sorts_filters_marks_and_draws(browser, made, scored):
    outputs = scored.outputs["baseline", 1]
    rates = [100 * text.split().count("unicorn") / len(text.split()) for text in outputs[1:]]
    with opened(browser, made) as page:

        def shown():
            return [
                float(each.get_attribute("data-score"))
                for each in page.locator(".system:first-child").all()
            ]

        expect(page.locator("#count")).to_have_text("120 of 120 sentences")
        assert shown() == sorted(shown(), reverse=True) and shown()[0] == approx(
            max(rates), abs=0.05
        )
        # Line 1 ends in awkward text that its source lacks, so it has other marks too.
        marks = page.locator("article:not([data-line='1']) .output mark")
        assert set(marks.all_text_contents()) == {"unicorn"}
        page.fill("[name=low]", "30")
        page.fill("[name=high]", "45")
        page.select_option("[name=order]", "best")
        page.click("#more")
        assert shown() == sorted(shown())
        lines = {int(each.get_attribute("data-line")) for each in page.locator("article").all()}
        assert lines - {1} == {n for n, rate in enumerate(rates, 2) if 30 <= rate <= 45}
        for name in ("low", "high"):
            page.fill(f"[name={name}]", "")
        page.select_option("[name=second]", f"{scored.odd} at setting 1")
        page.check("[name=differing]")
        expect(page.locator("#count")).to_have_text("0 of 120 sentences")
        page.uncheck("[name=differing]")
        page.fill("[name=text]", scored.sources[5])
        expect(page.locator(".output")).to_have_text([outputs[5]] * 2)
        page.locator("article summary").first.click()
        corners = page.locator(".map polyline").get_attribute("points").split()
        columns = [int(corner.split(",")[0]) for corner in corners]
        assert [(x - columns[0]) // 18 for x in columns[1::2]] == list(
            range(1, len(scored.sources[5]) + 1)
        )
        assert page.locator(".map text").all_text_contents() == [
            *scored.sources[5],
            *outputs[5].split(),
        ]


def test_a_large_explorer_keeps_the_worst_and_says_so(scored, monkeypatch):
    monkeypatch.setattr("simtune_dashboards.report.explorer.MOST_BYTES", 4000)
    curves = curves_of([read_sweep("made-up", scored.home)])
    [packed] = explorer_data(curves, Sentences(scored.home))
    data = json.loads(gzip.decompress(base64.b64decode(packed)))
    assert len(packed) <= 4000 and f"holds {len(data['lines'])} of the 120" in data["note"]
    for system, outputs in zip(data["systems"], scored.outputs.values(), strict=True):
        # The first output has more than unicorns that its source lacks.
        rates = [100 * text.split().count("unicorn") / len(text.split()) for text in outputs]
        scores = zip(data["lines"], system["scores"]["hr"], strict=True)
        held = {line: hr for line, hr in scores if line}
        assert held == approx({line: rates[line] for line in held}, abs=0.051)
        assert max(held.values()) == approx(max(rates[1:]), abs=0.05)


def test_the_ablation_table_interpolates_and_the_front_leaves_out_what_is_beaten(made, scored):
    rows = cli("results", "made-up", "--json", "--home", scored.home).json()
    for line, name in zip(table(made, "ablation"), ("baseline", "better"), strict=False):
        lags = [row["al"] for row in rows if row["variant"] == name]
        bleus = [
            sacrebleu.corpus_bleu(scored.outputs[name, k], [scored.references]).score
            for k in (1, 3)
        ]
        assert (line["AL"], float(line["BLEU"])) == (
            "2.00",
            approx(np.interp(2, lags, bleus), abs=0.005),
        )
    assert [line["System"] for line in table(made, "pareto")] == [
        "better at setting 1",
        "better at setting 3",
    ]


def test_the_latex_compiles_and_names_stay_text_in_every_file(made, scored, tmp_path):
    tables = made / "paper" / "tables"
    assert table(made, "ablation")[2]["System"] == scored.odd
    assert r"\</script\>\<b\>x\</b\> =SUM(A1) 50% \& a_b" in (tables / "ablation.md").read_text(
        "utf-8"
    )
    assert r"=SUM(A1) 50\% \& a\_b" in (tables / "ablation.tex").read_text("utf-8")
    figures = made / "paper" / "figures"
    assert ElementTree.parse(figures / "hr.svg").getroot().tag.endswith("svg")
    body = "\n\n".join(rf"\input{{{path}}}" for path in sorted(tables.glob("*.tex")))
    body += rf"\includegraphics{{{figures / 'bleu.pdf'}}}"
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{body}\n\\end{{document}}\n")
    done = subprocess.run(
        [program("pdflatex"), "-halt-on-error", "paper.tex"],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout[-2000:]


def test_the_sweeps_mlflow_run_carries_the_report_its_tables_and_its_figures(made, scored):
    client = MlflowClient(f"sqlite:///{scored.home / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("made-up").experiment_id
    [run] = client.search_runs([experiment], "tags.kind = 'sweep'")
    paths = {
        a.path
        for part in (None, "tables", "figures")
        for a in client.list_artifacts(run.info.run_id, part)
    }
    assert {"report.html", "tables/verdicts.tex", "figures/bleu.pdf"} <= paths


def test_another_sweep_joins_as_a_row_unless_it_was_judged_otherwise(scored, tmp_path):
    theirs = {"mine": scored.sweep["variants"]["better"]}
    run_here(
        scored.sweep
        | {"name": "theirs", "variants": theirs, "evaluate": {"bleu": {"lowercase": True}}},
        scored.home,
    )
    report(scored.home, tmp_path, "made-up", "theirs", "--no-mlflow")
    assert table(tmp_path, "ablation")[-1]["System"] == "theirs: mine"
    found = {
        (r["System"], r["Metric"]): r
        for r in table(tmp_path, "exploratory")
        if "setting" not in r["At"]
    }
    assert found["theirs: mine", "HR"]["Difference"] == found["made-up: better", "HR"]["Difference"]
    assert found["theirs: mine", "BLEU"]["Verdict"] == "not comparable"
    ours, *_, mine = table(tmp_path, "ablation")
    assert (ours["BLEU (2)"], mine["BLEU (1)"]) == ("", "") and ours["HR"] and mine["HR"]
    assert drawn(tmp_path, "bleu-2") == {"theirs: mine"} and "theirs: mine" in drawn(tmp_path, "hr")
    assert "theirs: mine" not in drawn(tmp_path, "bleu")


def test_a_search_is_plotted_costed_and_written_out_for_optuna(browser, tmp_path):
    fault = {"fault": {"stage": "training", "kind": "crash", "step": 1, "times": 1}}
    record = run_here(sweep_of(config=fault, search=SEARCH), tmp_path)
    report(tmp_path, tmp_path, "lab", "--no-mlflow")
    with opened(browser, tmp_path) as page:
        quality, cost, *captions = page.locator("#search figcaption").all_text_contents()
        assert quality.startswith("Quality of the search trials for lab, by their layers")
        assert cost.startswith("Cost of the search trials for lab, by their layers")
        assert captions == ["History", "Pareto front", "Importance", "boost.weight and train.rate"]
        expect(page.locator("#cost")).to_contain_text(
            re.compile("training failed 11×: .*the flask broke")
        )
    storage = optuna.storages.JournalStorage(
        JournalFileBackend(str(tmp_path / "paper" / "optuna.log"))
    )
    trials = optuna.load_study(study_name="lab: default", storage=storage).trials
    assert [
        (t.params["boost.weight"], t.params["boost.parts: a"], t.values[0]) for t in trials
    ] == [
        (t.params["boost.weight"], "a" in t.params["boost.parts"], t.valid["quality"])
        for t in record.trials
    ]
    with_b = [t.valid["quality"] for t in record.trials if "b" in t.params["boost.parts"]]
    assert float(table(tmp_path, "lab-the-effect-of-each-layer")[1]["Quality with"]) == approx(
        np.mean(with_b), abs=0.005
    )
    costs = {
        line["Stage"]: (line["Attempts"], line["Failed"])
        for line in table(tmp_path, "lab-cost-and-failures")
    }
    assert (costs["training"], costs["pretraining"]) == (("22", "11"), ("2", "0"))
