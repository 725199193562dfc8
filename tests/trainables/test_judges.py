"""The judges that need a downloaded model: mBERT, and COMET's loading code."""

import os
import subprocess

import pytest
import torch
from pytest import approx

from simtune import InputError
from simtune_trainables.huggingface.hub import download
from simtune_trainables.metrics.comet import Comet, CometSettings
from simtune_trainables.metrics.mbert import EmbeddingAligner, itermax
from simtune_trainables.metrics.settings import MBERT
from translation.stages import Builder, graph, small_corpus

# Saves a COMET model with random weights over a tiny encoder, and prints its own two scores.
_TINY_COMET = """
import pathlib, sys, comet, pytorch_lightning, tokenizers, torch, transformers as hf, yaml
root = pathlib.Path(sys.argv[1]); encoder = root / "encoder"; encoder.mkdir()
pieces = [(piece, 0.0) for piece in ["<s>", "<pad>", "</s>", "<unk>", *"▁acdeghnortu"]]
letters = tokenizers.SentencePieceUnigramTokenizer(pieces)._tokenizer
hf.XLMRobertaTokenizerFast(tokenizer_object=letters).save_pretrained(encoder)
hf.XLMRobertaConfig(vocab_size=32, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
    intermediate_size=16, max_position_embeddings=66).save_pretrained(encoder)
model = comet.models.RegressionMetric(
    pretrained_model=str(encoder), load_pretrained_weights=False, hidden_sizes=[8])
(root / "checkpoints").mkdir()
(root / "hparams.yaml").write_text(yaml.dump({"class_identifier": "regression_metric"}))
torch.save({"state_dict": model.state_dict(), "hyper_parameters": dict(model.hparams),
    "pytorch-lightning_version": pytorch_lightning.__version__}, root / "checkpoints/model.ckpt")
samples = [{"src": "der hund", "mt": mt, "ref": "the dog"} for mt in ("a cat", "the dog dog")]
print(*model.predict(samples, gpus=0, progress_bar=False, num_workers=0).scores)
"""


def test_itermax_adds_a_second_piece_only_where_one_side_is_still_free():
    cosines = torch.tensor([[0.9, 0.8, 0.1], [0.7, 0.2, 0.85]])
    assert itermax(cosines).nonzero().tolist() == [[0, 0], [0, 1], [1, 2]]


@pytest.fixture(scope="module")
def mbert():
    try:
        return EmbeddingAligner(download(MBERT, None), torch.device("cpu"))
    except (InputError, ConnectionError) as error:
        pytest.skip(f"needs {MBERT}: {error}")


def test_mbert_links_translations_and_leaves_an_invention(mbert):
    source = ["Der", "Hund", "schläft", "im", "Garten"]
    outputs = [
        ["The", "dog", "sleeps", "in", "the", "garden"],
        ["Taxes", "rose", "sharply"],
        [],
        source * 120,
    ]
    true, invented, empty, long = mbert.align_all([source] * 4, outputs)
    assert {(1, 1), (2, 2), (4, 5)} <= true and not invented and not empty
    assert long and all(s == t % 5 for s, t in long)
    assert mbert.align_all([source], outputs[:1]) == [true]
    with pytest.raises(InputError, match="over 5,000 pieces"):
        mbert.align_all([source * 1001], outputs[:1])


def test_a_sweep_scores_hr_with_mbert_or_with_a_users_own_links(mbert, tmp_path):
    data = small_corpus(tmp_path, [("Der Hund schläft", "The dog sleeps")] * 2)
    (tmp_path / "out").write_text("The dog sleeps\nTaxes rose sharply\n")
    (tmp_path / "links").write_text("0-0 1-1\n\n")
    builder, rates = Builder(tmp_path), []
    for more in ({}, {"alignments": str(tmp_path / "links")}):
        config = {"data": data, "outputs": {"hypothesis": str(tmp_path / "out"), **more}}
        [row] = graph(config, trainable="outputs", evaluate={"aligner": "mbert"}).rows
        rates.append(builder.metrics(row)["hr"])
    assert rates == approx([(0 + 100) / 2, (100 / 3 + 100) / 2])


@pytest.fixture(scope="module")
def comet(tmp_path_factory):
    """The settings of a tiny model, and the scores that COMET itself gives two outputs."""
    python = os.environ.get("SIMTUNE_COMET_PYTHON") or pytest.skip("needs SIMTUNE_COMET_PYTHON")
    folder = tmp_path_factory.mktemp("comet")
    made = subprocess.run(
        [python, "-c", _TINY_COMET, folder], cwd=folder, capture_output=True, text=True
    )
    assert made.returncode == 0, made.stderr
    settings = CometSettings(model=str(folder / "checkpoints" / "model.ckpt"), python=python)
    return settings, [100 * float(score) for score in made.stdout.split()[-2:]]


def test_comet_loads_a_real_checkpoint_and_keeps_the_order(comet):
    settings, expected = comet
    found = Comet(settings, gpu=False).score(
        ["der hund"] * 2, ["a cat", "the dog dog"], [["the dog"] * 2]
    )
    assert found == approx(expected, abs=1e-3)


def test_a_sweep_scores_with_the_comet_of_another_environment(comet, tmp_path):
    settings, expected = comet
    (tmp_path / "out").write_text("a cat\nthe dog dog\n")
    data = small_corpus(tmp_path, [("der hund", "the dog")] * 2)
    config = {"data": data, "outputs": {"hypothesis": str(tmp_path / "out")}}
    evaluate = {"metrics": ["comet"], "comet": {"model": settings.model, "python": settings.python}}
    [row] = graph(config, trainable="outputs", evaluate=evaluate).rows
    assert Builder(tmp_path).metrics(row)["comet"] == approx(sum(expected) / 2, abs=1e-3)


def test_a_missing_comet_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"COMET failed .*evaluate\.comet\.python"):
        Comet(CometSettings(python=str(tmp_path / "python")), gpu=False).score(["a"], ["b"], [])
