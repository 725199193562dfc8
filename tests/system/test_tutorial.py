"""The tutorial's own commands, made small, on two files of a user's."""

import re
import shlex
from pathlib import Path

from lab import cli
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.streaming import StreamingTranslator

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text("utf-8")
SMALLER = {"init": ["--minutes", 0.001], "run": ["--no-ray"], "report": ["--no-mlflow"]}


def test_five_commands_give_a_verdict_a_figure_and_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIMTUNE_HOME", str(tmp_path / "home"))
    pairs = toy_pairs("train")[:240]
    for name, side in zip(("train.cs", "train.en"), zip(*pairs, strict=True), strict=True):
        Path(name).write_text("\n".join(side), "utf-8")
    install, *commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    assert install == "make install" and len(commands) == 4
    said = {}
    for program, name, *arguments in map(shlex.split, commands):
        outcome = cli(name, *arguments, *SMALLER.get(name, ()))
        assert (program, outcome.status) == (".venv/bin/simtune", 0), outcome.err
        said[name] = outcome.out
    assert re.search(r"kd changes HR by [+-]\d.* interval .*3 seeds", " ".join(said["run"].split()))
    named = re.findall(r"`((?:mine[.-]|paper/|my-model)[\w./-]*)`", PAGE)
    assert [name for name in named if not Path(name).exists()] == []
    [figure] = {name for name in named if name.endswith(".pdf")}
    assert Path(figure).read_bytes().startswith(b"%PDF")
    sentence = StreamingTranslator("my-model").start()
    sentence.push(pairs[0][0].split()[0], last=True)
    assert sentence.finished
