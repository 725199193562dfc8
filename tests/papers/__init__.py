"""Write a report with its files for a paper, and read those back."""

import csv

from lab import cli


def four(name, config=(), **sections):
    """A sweep of `papers.recipe`, with two variants."""
    return {
        "name": name,
        "trainable": "papers.recipe:Four",
        "config": dict(config),
        "variants": {"base": {}, "new": {"gain": 1}},
        "evaluate": {"metrics": ["bleu", "al", "hr", "csd"]},
    } | sections


def report(home, folder, *arguments):
    files = ["--output", folder / "report.html", "--paper", folder / "paper"]
    outcome = cli("report", "--home", home, *files, *arguments)
    assert (outcome.status, outcome.err) == (0, "")
    return folder


def table(folder, name, part="tables"):
    with (folder / "paper" / part / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def drawn(folder, name):
    """The names of a figure's lines."""
    return {row["line"] for row in table(folder, name, "figures")}
