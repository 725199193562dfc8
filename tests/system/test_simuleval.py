"""Text without spaces has one latency: in our table, in the exported log, and through the agent."""

import json

import pytest
from pytest import approx

from lab import cli, run_here
from simtune.stored import result_rows
from translation.stages import small_corpus

PAIRS = [
    ("the WHO wrote a report in 2019", "WHO 于2019年发布了报告。"),
    ("we walk in the park tomorrow", "我们明天去公园散步。"),
    ("he likes his new iPhone", "他喜欢他的新iPhone手机。"),
    ("she does not drink coffee", "她不喜欢喝咖啡。"),
]
NAMES = ("AL", "LAAL", "AP", "DAL")
LATENCIES = "--latency-metrics", *NAMES


@pytest.mark.parametrize("languages", [("en", "zh"), ("zh", "en")])
def test_the_table_the_log_and_the_agent_agree(languages, simuleval, tmp_path):
    pairs = PAIRS if languages[0] == "en" else [pair[::-1] for pair in PAIRS]
    config = {
        "data": small_corpus(tmp_path, pairs) | {"source": languages[0], "target": languages[1]},
        "model": {"preset": "micro", "width": 32, "encoder_layers": 1, "decoder_layers": 1},
        "train": {"updates": 60, "lr": 0.01, "validate_every": 60, "valid_sentences": 1},
        "policy": {"type": "wait_k", "k": 2},
        "kd": {"enabled": False},
    }
    evaluate = {"metrics": ["bleu", "yaal", "atd", *map(str.lower, NAMES)]}
    home = tmp_path / "home"
    record = run_here({"trainable": "kd_simt", "config": config, "evaluate": evaluate}, home)
    [row] = [row for row in result_rows(record) if row["split"] == "test"]
    table = approx([row[name.lower()] for name in NAMES], abs=5.1e-4)  # it rounds to three places
    assert row["bleu"] > 50

    cli("export", row["model"], tmp_path / "model", "--home", home)
    said = cli("export", row["model"], tmp_path / "logs", "--evaluations", "--home", home).out
    [line] = [line for line in said.splitlines() if "logs/test-2" in line]
    command = line.partition("simuleval ")[2]
    rescored = simuleval(*command.split(), *LATENCIES)
    live = simuleval(
        *("--agent-class", "simtune_trainables.simuleval_agent.Agent", "--no-progress-bar"),
        *("--model", tmp_path / "model", "--output", tmp_path / "live"),
        *("--source", tmp_path / "source", "--target", tmp_path / "target", *LATENCIES),
    )
    for figures in (rescored, live):
        assert [figures[name] for name in NAMES] == table
    assert live["BLEU"] == approx(row["bleu"], abs=5.1e-4)
    for folder in ("logs/test-2", "live"):
        log = tmp_path / folder / "instances.log"
        ours = cli("score", "--instances", log, "--json").json()
        assert [ours[name.lower()] for name in NAMES] == table
        assert (ours["yaal"], ours["atd"]) == approx((row["yaal"], row["atd"]), abs=1e-9)
        assert "WHO" in json.loads(log.read_text().splitlines()[0])["prediction"]
