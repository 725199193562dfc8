"""The examples in the platform's pages run, and the docs' links lead somewhere."""

import re
from pathlib import Path

from lab import cli, run_here

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language, heading=""):
    text = (DOCS / page).read_text("utf-8")
    return re.search(f"{heading}.*?```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_recipe_of_the_architecture_page_runs(tmp_path):
    (tmp_path / "halving.py").write_text(
        example("architecture.md", "python", "## The recipe contract")
    )
    (tmp_path / "sweep.yaml").write_text(example("architecture.md", "yaml"))
    record = run_here(tmp_path / "sweep.yaml", tmp_path)
    assert [model.valid["error"] for model in record.finals] == [0.5, 0.125]


def test_the_sweep_of_the_sweep_file_page_is_valid(tmp_path):
    (tmp_path / "sweep.yaml").write_text(example("sweep-file.md", "yaml"))
    plan = cli("plan", tmp_path / "sweep.yaml", "--no-data", "--json").json()
    assert "kd/policy=wait_k,policy.k=3" in [cell["name"] for cell in plan["cells"]]
    # Two studies of 12 trials, and five cells with three seeds.
    assert (plan["trainings"], plan["warnings"]) == (2 * 12 + 5 * 3, [])
    assert plan["most_trainings"] == 2 * 12 + 5 * 8


def test_every_link_leads_to_a_file_and_a_heading():
    def prose(page):
        return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", text).lower().replace(" ", "-") for text in headings}

    broken = []
    for page in (*DOCS.parent.glob("*.md"), *DOCS.glob("*.md")):
        for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert broken == []
