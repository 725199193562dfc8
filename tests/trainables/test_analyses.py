"""Noise, labels and the analyses, each against an answer that is known beforehand."""

import collections
import random

import numpy as np
import pytest
import sacrebleu
import torch
from pytest import approx

from simtune import InputError
from simtune._shared import read_details
from simtune.recipe import Workspace, read_statistics
from simtune_trainables.analysis.budget import Budget
from simtune_trainables.analysis.detector import cross_validate
from simtune_trainables.analysis.fluency import Fluency
from simtune_trainables.analysis.probe import Probe
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.labels import read_own_labels, stored_labels
from simtune_trainables.data.mlqe import read_mlqe
from simtune_trainables.data.named import mlqe_files
from simtune_trainables.data.noise import Noise, Pair, add_noise
from simtune_trainables.data.tokenizer import UNK
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.translation import Translation, write_decoding
from simtune_trainables.networks.base import Encoded
from simtune_trainables.training.settings import Train
from translation import models
from translation.stages import SMALL, TOY, Builder, graph, real_corpus, small_corpus

SHARES = {"unknown": 0.1, "misaligned": 0.2, "canned": 0.05, "looping": 0.15}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("stages"))


def stage(found, kind):
    return next(t.stage for task in found.tasks for t in task.walk() if t.stage.kind == kind)


def test_each_kind_of_noise_does_what_it_says_to_its_share():
    clean = [Pair([n, n + 1, n + 2], [-n, -n - 1, -n - 2, -n - 3]) for n in range(10, 40_010, 10)]
    others = [pair.target for pair in clean]
    noisy = list(add_noise(clean, Noise(**SHARES, seed=0), others, UNK))
    assert noisy == list(add_noise(clean, Noise(**SHARES, seed=0), others, UNK))
    assert noisy != list(add_noise(clean, Noise(**SHARES, seed=1), others, UNK))
    counts = collections.Counter(pair.noise for pair in noisy)
    assert {kind: counts[kind] / 4000 for kind in SHARES} == approx(SHARES, abs=0.02)
    assert len({tuple(pair.target) for pair in noisy if pair.noise == "canned"}) == 3
    assert {pair.source.index(UNK) for pair in noisy if pair.noise == "unknown"} == {0, 1, 2, 3}
    for before, after in zip(clean, noisy, strict=True):
        assert [piece for piece in after.source if piece != UNK] == before.source
        assert (UNK in after.source) == (after.noise == "unknown")
        if after.noise == "looping":
            assert (
                set(after.target) <= set(before.target)
                and after.target.count(after.target[-1]) >= 4
            )
        elif after.noise is None:
            assert after == before
    assert sum(a.target == b.target for a, b in zip(clean, noisy, strict=True) if b.noise) <= 2


def test_noise_reaches_the_training_pairs_and_no_judge(builder):
    evaluate = {"analyses": ["components"]}
    clean, noisy = (
        graph({"data": TOY | more}, evaluate=evaluate)
        for more in ({}, {"noise": {"unknown": 0.25}})
    )
    for kind in ("aligner", "language_model"):
        assert stage(clean, kind) == stage(noisy, kind)
    corpora = [builder.build(stage(each, "corpus")) for each in (clean, noisy)]
    unknown = [(Corpus(corpus).padded(np.arange(6000), 0) == UNK).sum() for corpus in corpora]
    assert unknown == [0, approx(1500, abs=100)]
    assert len({(c / "vocabulary" / "joint.pieces").read_bytes() for c in corpora}) == 1


def test_mlqe_pe_has_its_published_rows():
    real_corpus("mlqe-pe")
    rows = read_mlqe(*mlqe_files("train"))
    counts = collections.Counter(row.label.hallucinated for row in rows)
    assert (len(rows), counts[True], counts[False]) == (7000, 600, 3006)
    assert (
        rows[0].post_edit.startswith("Only 200 metres later, we arrive")
        and rows[0].label.score == 23
    )
    # Post-edits belong to their rows, and are detokenised as the translations are.
    pairs = [(row.post_edit, row.label.translation) for row in rows]
    unedited = [a == b for a, b in pairs if a.replace(" ", "") == b.replace(" ", "")]
    assert len(unedited) > 500 and sum(unedited) > 0.95 * len(unedited)


def test_mlqe_pe_is_not_scored_on_what_it_trains_on():
    data = {"corpus": "mlqe-pe", "source": "ro", "target": "en"}
    with pytest.raises(InputError, match="7,000 of its 7,000 sources overlap with the training"):
        graph({"data": data | {"test": {"corpus": "mlqe-pe", "split": "train"}}})


def test_a_users_labels(builder, tmp_path):
    data, labels = small_corpus(tmp_path, toy_pairs("test")[:4]), tmp_path / "labels"
    labels.write_bytes(b"\xef\xbb\xbfHallucinated\r\n\r\n 0 \r\nTRUE\r\n\r\n")
    data["test"] = data["test"] | {"labels": str(labels), "translation": data["test"]["target"]}
    text = graph({"data": data}).rows[-1].scores[0].stage.inputs["text"]
    found = stored_labels(builder.build(text))
    assert [label.hallucinated for label in found] == [True, None, False, True]
    assert found[2].translation == toy_pairs("test")[2][1]
    for content, message in (
        ("1\n0\n0.5\n1\n", "labels:3: '0.5' is not a label"),
        ("1\n0\n", "2 lines for 4"),
    ):
        labels.write_text(content)
        with pytest.raises(InputError, match=message):
            read_own_labels(labels, None, 4)


def test_the_detector_finds_a_real_signal_and_cannot_learn_sentences_by_heart():
    rng = np.random.default_rng(0)
    labels, owners = rng.random(300) < 0.3, np.repeat(np.arange(300), 12)
    signal = (labels[owners] + rng.normal(size=3600) * 0.5)[:, None]
    scores, marks = cross_validate(signal, owners, labels)
    # Two unit-variance classes whose means are 2 apart have an AUROC of Φ(√2).
    assert scores["auroc"] == approx(0.921, abs=0.02) and scores["sentence_auroc"] > 0.99
    hits = (marks & labels[owners]).sum()
    assert scores["f1"] == approx(2 * hits / (marks.sum() + labels[owners].sum()))
    fingerprints = rng.normal(size=(300, 4))[owners]
    assert cross_validate(fingerprints, owners, labels)[0]["auroc"] == approx(0.5, abs=0.1)


@pytest.mark.parametrize(("keeps", "low", "high"), [(True, 95, 100.01), (False, 0, 5)])
def test_bleu_ae_tells_an_encoder_that_keeps_its_input_from_a_constant_one(
    builder, keeps, low, high
):
    tokenizer = Vocabularies.open(builder.build(stage(graph({"data": TOY}), "corpus")))
    studied = models.translator({"type": "offline"}, tokenizer=tokenizer, width=48).network.float()

    def encode(source):
        return Encoded([], studied.embeddings(studied.word_vectors(source, 0)) * keeps + 1, source)

    studied.encode = encode
    rng, words = (
        random.Random(0),
        sorted({w for s, _ in toy_pairs("valid") for w in s.split() if w.isalpha()})[:20],
    )
    lines = [" ".join(rng.choices(words, k=rng.randint(4, 6))) for _ in range(3100)]
    budget = Budget(preset="micro", updates=300 if keeps else 60).settings()
    probe = Probe(studied, budget["model"].model_copy(update={"decoder_layers": 1}))
    before = {name: weights.clone() for name, weights in studied.state_dict().items()}
    list(probe.learn(lines[100:], Train(**budget["train"].effective())))
    assert low <= sacrebleu.corpus_bleu(probe.rebuild(lines[:100]), [lines[:100]]).score <= high
    assert all(torch.equal(weights, before[name]) for name, weights in studied.state_dict().items())


def test_s_fluency_ranks_real_sentences_above_shuffled_ones(builder, tmp_path):
    evaluate = {"metrics": ["s_fluency"], "language_model": {"preset": "micro", "updates": 60}}
    folder = builder.build(stage(graph({"data": TOY}, evaluate=evaluate), "language_model"))
    rng, inputs = random.Random(0), {"language_model": folder, "decoding": tmp_path}

    def log_probabilities(sentences):
        write_decoding(tmp_path, map(Translation, sentences), ["word", "word"])
        list(Fluency().build(Workspace(inputs, tmp_path)))
        return read_statistics(tmp_path)["s_fluency"][:, 0]

    real = [target for _, target in toy_pairs("test")[:100]]
    shuffled = [" ".join(rng.sample(words := text.split(), len(words))) for text in real]
    scores = log_probabilities(real)
    assert sum(a > b for a, b in zip(scores, log_probabilities(shuffled), strict=True)) >= 97
    assert scores[7] == approx(log_probabilities(real[7:8])[0], abs=1e-4)


def test_a_plug_in_metric_scores_each_sentence(builder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(str(tmp_path))
    (tmp_path / "lengths.py").write_text(
        "from simtune_trainables.extend import SentenceMetric\n"
        "class Words(SentenceMetric):\n"
        "    def score(self, sources, outputs, references):\n"
        "        pairs = zip(sources, references[0])\n"
        "        return [len(r.split()) if len(s) < 30 else None for s, r in pairs]\n"
    )
    pairs = toy_pairs("test")[:20]
    evaluate = {"metrics": ["bleu"], "sentence_metrics": {"words": "lengths:Words"}}
    scores = (
        graph(SMALL | {"data": small_corpus(tmp_path, pairs)}, evaluate=evaluate).rows[-1].scores
    )
    [progress] = builder.progress[builder.build(scores[1].stage)]
    assert progress.metrics == {
        "words": approx(np.mean([len(t.split()) for s, t in pairs if len(s) < 30]))
    }
    assert read_details(builder.build(scores[0].stage))["reference"] == [
        target for _, target in pairs
    ]
    with pytest.raises(InputError, match=r"sentence_metrics\.bleu.*taken"):
        graph({"data": TOY}, evaluate={"sentence_metrics": {"bleu": "lengths:Words"}})
