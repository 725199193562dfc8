"""`similarity` and `hallucination_risk`: with MiniLM, and with tiny encoders of random weights."""

import base64
import gzip
import importlib.util
import json
import math
import re
import shutil

import numpy as np
import pytest
import torch
import transformers
from playwright.sync_api import expect, sync_playwright
from pytest import approx
from safetensors.torch import load_file, save_file

from lab import cli, run_here, write_sweep
from simtune import InputError
from simtune.comparing.comparability import Comparability
from simtune.comparing.curves import curves_of
from simtune.comparing.sentences import Sentences
from simtune.recipe import read_statistics
from simtune.stored import scorings
from simtune_dashboards.report.explorer import explorer_data
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.huggingface.encoder import Encoder
from simtune_trainables.huggingface.hub import download
from simtune_trainables.metrics.risk import CONSTANTS, LABSE, MINILM, features, risks
from simtune_trainables.metrics.system import SystemOutput
from translation.stages import SMALL, TOY, graph, small_corpus

CPU = torch.device("cpu")
PAIRS = [
    ("Der Hund schläft im Garten.", "The dog sleeps in the garden."),
    ("Morgen fahren wir nach Berlin.", "Tomorrow we go to Berlin."),
    ("Das Wetter ist heute schön.", "The weather is nice today."),
    ("Ich trinke gern Kaffee.", "I like to drink coffee."),
    ("Sie liest ein Buch.", "She reads a book."),
]
FAULTY = [
    "The dog sleeps in the garden.",
    "Taxes rose sharply last year.",
    "The weather is nice nice nice nice nice today.",
    "",
    "...",
]
BOTH = {"metrics": ["bleu", "hallucination_risk"]}


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)


def sweep_in(folder, name, model, **evaluate):
    outputs = {"faulty": FAULTY, "right": [target for _, target in PAIRS]}
    variants = {n: {"outputs": {"hypothesis": write(folder / n, o)}} for n, o in outputs.items()}
    return {
        "name": name,
        "trainable": "outputs",
        "config": {"data": small_corpus(folder, PAIRS)},
        "variants": variants,
        "evaluate": BOTH | {"similarity": {"model": str(model)}} | evaluate,
    }


def by_sentence(row, home, name):
    [found] = (read_statistics(s.out)[name] for s in scorings(row, home) if name in s.metrics)
    return found[:, 0].tolist()


def write_encoder(folder, seed=0):
    """It reads 8 pieces at once, and knows each small letter."""
    letters = "abcdefghijklmnopqrstuvwxyz."
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    transformers.BertTokenizer({piece: n for n, piece in enumerate(pieces)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    torch.manual_seed(seed)
    config = transformers.BertConfig(vocab_size=len(pieces), num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    parts = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    (folder / "1_Pooling").mkdir()
    for name, content in {
        "modules.json": parts,
        "sentence_bert_config.json": {"max_seq_length": 10},
        "1_Pooling/config.json": {"word_embedding_dimension": 16, "pooling_mode_mean_tokens": True},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture
def tiny(tmp_path):
    return write_encoder(tmp_path / "tiny")


@pytest.fixture(scope="module")
def minilm():
    try:
        return download(MINILM, None)
    except (InputError, ConnectionError) as error:
        pytest.skip(f"needs {MINILM}: {error}")


@pytest.fixture(scope="module")
def judged(minilm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    sweep = sweep_in(folder, "judged", MINILM, primary="hallucination_risk")
    sweep["evaluate"]["metrics"] = ["bleu", "hr"]
    record = run_here(sweep, folder / "home")
    assert record.state == "done", record.cells
    yield record, folder
    shutil.rmtree(folder)


def test_a_sweep_gives_the_cosines_of_plain_transformers_and_their_risks(judged, minilm):
    record, folder = judged
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm)
    network = transformers.AutoModel.from_pretrained(minilm)

    def vector(text):
        return network(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(dim=1)

    pairs = zip(PAIRS[:3], FAULTY, strict=False)
    cosines = [torch.cosine_similarity(vector(s), vector(o)).item() for (s, _), o in pairs]
    [row] = record.finals[0].rows
    found = by_sentence(row, folder / "home", "similarity")
    assert found == approx([*(100 * cosine for cosine in cosines), 0, 0], abs=1e-3)
    # "the" recurs in 6 words. The loop has 4 repeats in 9 words, and 3 in 8 bigrams.
    values, own = np.column_stack([cosines, [1 / 6, 0, 4 / 9], [0, 0, 3 / 8]]), CONSTANTS[MINILM]
    expected = [*(100 / (1 + np.exp(-own.bias - values @ own.weights))), 100, 100]
    found = by_sentence(row, folder / "home", "hallucination_risk")
    assert found == approx(expected, abs=1e-2)
    assert found[0] < 10 and min(found[1:]) > 50
    assert row.metrics["hallucination_risk"] == approx(np.mean(expected), abs=1e-2)
    assert row.notes["encoder"] == f"{MINILM} at {minilm.name}"
    assert (record.built["encoder"], record.built["embedding"]) == (1, 1)


def test_score_needs_no_references_and_agrees_with_the_sweep(judged):
    record, folder = judged
    files = ["--source", folder / "source", "--hypothesis", folder / "faulty"]
    outcome = cli("score", *files, "--similarity", MINILM.partition("/")[2], "--json")
    [row], found = record.finals[0].rows, outcome.json()
    assert (outcome.err, found["encoder"]) == ("", row.notes["encoder"])
    for name in ("similarity", "hallucination_risk"):
        expected = by_sentence(row, folder / "home", name)
        assert [each[name] for each in found["sentences"]] == approx(expected, abs=1e-3)


def test_the_explorer_opens_on_the_primary_metric_and_sorts_by_each(judged):
    record, folder = judged
    home, page_file, [row] = folder / "home", folder / "report.html", record.finals[0].rows
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    assert cli("report", "judged", "--home", home, "--output", page_file, "--no-mlflow").status == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.goto(page_file.as_uri())
        expect(page.locator("article")).to_have_count(5, timeout=60_000)

        def lines():
            return [int(a.get_attribute("data-line")) - 1 for a in page.locator("article").all()]

        risk, similarity = (by_sentence(row, home, n) for n in ("hallucination_risk", "similarity"))
        assert lines() == sorted(range(5), key=lambda line: -risk[line])
        page.select_option("[name=metric]", "similarity")
        assert lines() == sorted(range(5), key=similarity.__getitem__)
        page.select_option("[name=order]", "gain")
        assert lines()[-2:] == [2, 0]


def test_a_large_explorer_keeps_the_least_similar(judged, monkeypatch):
    record, folder = judged
    curves = curves_of([record.model_copy(update={"primary": "similarity"})])[:1]
    sentences = Sentences(folder / "home")
    [whole] = explorer_data(curves, sentences)
    monkeypatch.setattr("simtune_dashboards.report.explorer.MOST_BYTES", len(whole) - 1)
    data = json.loads(gzip.decompress(base64.b64decode(explorer_data(curves, sentences)[0])))
    values = by_sentence(record.finals[0].rows[0], folder / "home", "similarity")
    assert "worst by Similarity" in data["note"]
    assert set(np.argsort(values, kind="stable")[: len(data["lines"]) // 2]) <= set(data["lines"])


def test_repeats_count_beyond_the_sources():
    assert features(50, ["No,", "no,", "no!"], ["Nein."]) == approx([0.5, 2 / 3, 1 / 2])
    assert features(50, ["No,", "no,", "no!"], ["Nein,"] * 4) == [0.5, 0, 0]


def test_risk_finds_a_loop_without_spaces_and_declines_to_count_letters():
    def found(output):
        system = SystemOutput(["the dog sleeps"], [Translation(output)], [], "word", "character")
        return risks(system, [80], CONSTANTS[LABSE].fingerprint)

    own = CONSTANTS[LABSE]
    for output, shares in {"狗在睡觉。": (0, 0), "狗在睡觉睡觉睡觉。": (4 / 8, 3 / 7)}.items():
        logit = own.bias + np.dot(own.weights, [0.8, *shares])
        assert found(output) == ([approx(100 / (1 + math.exp(-logit)))], {})
    values, notes = found("สุนัขกำลังนอนหลับ")
    assert values == [None] and "Thai" in notes["warning"]


def test_a_long_sentence_is_read_to_its_end(tiny):
    encoder = Encoder(tiny)
    assert encoder.windows("abcd efgh") == ["abcd efgh"]
    assert encoder.windows("abc def ghi jkl") == ["abc def", "ghi jkl"]
    for text in ("a" * 50, "狗" * 50, "a b c " + "d" * 30 + " e"):
        windows = encoder.windows(text)
        assert "".join(windows).replace(" ", "") == text.replace(" ", "")
        assert all(len(window.replace(" ", "")) <= 8 for window in windows)
    long, other, *halves = encoder.embed(
        ["abc def ghi jkl", "abc def ghi xyz", "abc def", "ghi jkl"], CPU
    )
    assert long == approx(sum(halves) / np.linalg.norm(sum(halves)), abs=1e-6)
    assert long @ other < 0.999


def test_another_encoder_gets_no_risk_and_is_not_compared(tiny, tmp_path):
    home, other = tmp_path / "home", write_encoder(tmp_path / "other", seed=1)
    copy = shutil.copytree(tiny, tmp_path / "copy")
    records = [run_here(sweep_in(tmp_path, f.name, f), home) for f in (tiny, copy, other)]
    [row] = records[0].finals[0].rows
    assert row.metrics["similarity"] > 0 and row.metrics["hallucination_risk"] is None
    assert "has constants only for" in row.notes["warning"]
    assert not records[1].built
    first, same, different = (curves_of([record])[0] for record in records)
    obstacle = Comparability(home).obstacle
    assert obstacle(first, same, "similarity") is obstacle(first, different, "bleu") is None
    assert "judges" in obstacle(first, different, "similarity")


def test_a_worker_loads_the_encoder_once_and_embeds_each_source_once(tiny, tmp_path, monkeypatch):
    calls, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda *given: calls.append(given) or embed(*given))
    run_here(sweep_in(tmp_path, "once", tiny), tmp_path / "home")
    users = [id(encoder) for encoder, texts, _ in calls if {*texts} & {*PAIRS[1], FAULTY[2]}]
    assert len(users) == 3 and len(set(users)) == 1
    assert sum(PAIRS[1][0] in texts for _, texts, _ in calls) == 1


def test_score_warns_of_an_unknown_script_and_skips_blank_pairs(tiny, tmp_path):
    source = write(tmp_path / "source", ["狗在花园里睡觉", "", ""])
    output = write(tmp_path / "output", ["the dog sleeps", "", "thank you"])
    outcome = cli(
        "score", "--source", source, "--hypothesis", output, "--similarity", tiny, "--json"
    )
    assert [each["similarity"] for each in outcome.json()["sentences"][1:]] == [None, 0]
    assert "lacks 100% of the pieces of the sources" in outcome.err
    assert "warning: hallucination_risk has constants only" in outcome.err


def test_an_incomplete_encoder_is_refused(tiny):
    weights = load_file(tiny / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, tiny / "model.safetensors")
    with pytest.raises(InputError, match="lacks the weights"):
        Encoder(tiny)
    (tiny / "modules.json").unlink()
    with pytest.raises(InputError, match="no sentence encoder"):
        Encoder(tiny)


def keys(config, **sections):
    tasks = (each for task in graph(config, **sections).tasks for each in task.walk())
    return {task.key: task.stage.kind for task in tasks}


@pytest.mark.parametrize("recipe", ["kd_simt", "attribution", "outputs"])
def test_only_a_sweep_that_asks_gets_an_encoder(recipe, tmp_path):
    trained = {"data": TOY, **SMALL}
    config = {
        "kd_simt": trained,
        "attribution": {"data": TOY, "base": {"kd_simt": trained}},
        "outputs": {
            "data": small_corpus(tmp_path, PAIRS),
            "outputs": {"hypothesis": write(tmp_path / "out", FAULTY)},
        },
    }[recipe]
    plain = keys(config, trainable=recipe)
    assert "encoder" not in plain.values()
    assert keys(config, trainable=recipe, evaluate={"similarity": {"model": MINILM}}) == plain
    every = {"metrics": [], "round_trip": {"huggingface": "lab/reverse"}}
    assert "encoder" not in keys(config, trainable=recipe, evaluate=every).values()
    asked = keys(config, trainable=recipe, evaluate={"primary": "hallucination_risk"})
    added = {kind for key, kind in asked.items() if key not in plain}
    assert plain.items() < asked.items() and added == {"encoder", "embedding", "scoring"}


def test_the_key_holds_the_name_the_revision_and_a_folders_parts(tiny):
    def key(**similarity):
        found = keys({"data": TOY}, evaluate={"metrics": ["similarity"], "similarity": similarity})
        return next(key for key, kind in found.items() if kind == "encoder")

    assert key() == key(model="LaBSE")
    found = {key(), key(model=MINILM), key(revision="v1"), key(model=str(tiny))}
    (tiny / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert len({*found, key(model=str(tiny))}) == 5


@pytest.mark.parametrize(
    ("similarity", "missing", "message"),
    [
        ({}, "sentence_transformers", r"pip install '\.\[huggingface\]'"),
        ({"model": "lab/encoder"}, None, "has constants only for .* this is lab/encoder"),
        ({"model": "./absent"}, None, "there is no folder"),
        ({"model": "."}, None, "no sentence encoder"),
        ({"model": ".", "revision": "v1"}, None, "only for a model on the hub"),
    ],
)
def test_plan_refuses_an_objective_that_it_could_not_score(
    similarity, missing, message, tmp_path, monkeypatch
):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *a: None if name == missing else find(name, *a)
    )
    search = {
        "trials": 2,
        "objectives": {"hallucination_risk": "min", "bleu": "max"},
        "space": {"kd.opd_weight": {"low": 0.1, "high": 1}},
    }
    sections = {"config": {"data": TOY}, "search": search, "evaluate": {"similarity": similarity}}
    outcome = cli("plan", write_sweep(tmp_path, trainable="kd_simt", **sections))
    assert outcome.status == 2 and re.search(rf"evaluate\.similarity.*{message}", outcome.err)
