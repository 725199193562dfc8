"""Each family against transformers' own forward pass, labels and generation."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from simtune import InputError
from simtune_trainables.analysis.integrated import integrated_gradients
from simtune_trainables.attribution.training import FineTuningStage
from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.decoding.greedy import forced
from simtune_trainables.decoding.text import translate
from simtune_trainables.huggingface.tokenizer import SHIFT
from simtune_trainables.losses.attribution import AttributedPass
from simtune_trainables.metrics.entropy import entropy_statistics
from simtune_trainables.models.model import open_model
from simtune_trainables.policies.base import Lesson
from simtune_trainables.training.export import export_model
from translation.pretrained import FAMILIES, NAMED, write_model
from translation.stages import Builder, graph, small_corpus

PAIRS = [("der hund.", "the dog."), ("die frau hier", "the woman here, often"), ("hat", "has")]
CODES = {"m2m100": ("de", "en"), "nllb": ("deu_Latn", "eng_Latn")}
CODES |= dict.fromkeys(("mbart", "mbart50"), ("de_DE", "en_XX"))
ALL = [*FAMILIES, "marian-separate"]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("pretrained")
    builder, data = Builder(root), small_corpus(root, PAIRS)
    bases = {family: write_model(family, root) for family in ALL}

    def stages(family, updates=0, base=(), **more):
        config = {"data": data, "base": bases[family] | dict(base), "train.updates": updates} | more
        return graph(config, trainable="attribution", variants={"a": {}})

    def build(*arguments, **more):
        return builder.build(stages(*arguments, **more).model.stage)

    build.bases, build.stages, build.builder = bases, stages, builder
    return build


def own_batch(model, pairs=PAIRS):
    return Batch(*(pad([model.tokenizer.encode(p[s], s) for p in pairs]) for s in (0, 1)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_equals_that_of_transformers_on_its_own_tokens(lab, family):
    folder = lab.bases[family]["huggingface"]
    languages = dict(zip(("src_lang", "tgt_lang"), CODES.get(family, ()), strict=False))
    tokenizer = AutoTokenizer.from_pretrained(folder, **languages)
    peer, model = AutoModelForSeq2SeqLM.from_pretrained(folder), open_model(lab(family), CPU)
    expected = 0
    for source, target in PAIRS:
        text = NAMED.get(family, {}).get("prefix", "") + source
        inputs = tokenizer([text], text_target=[target], return_tensors="pt")
        assert [p - SHIFT for p in model.tokenizer.encode(source, 0)] == inputs.input_ids[
            0
        ].tolist()
        losses = -peer(**inputs).logits[0].log_softmax(-1).gather(1, inputs.labels.T)
        # The first mBART's labels end in the language, which no decoding ever writes.
        expected += losses[: -1 if family == "mbart" else None].sum().item()
    outcome = model.translator.train_pass(batch := own_batch(model), Lesson())
    assert outcome.losses["ce"].value.item() == approx(expected, rel=1e-5)
    # A user's loss finds each piece under the batch's own id.
    picked = outcome.passes[0].log_probs.gather(1, batch.target_pieces[:, None])
    assert -picked.sum().item() == approx(expected, rel=1e-5)


@pytest.mark.parametrize("family", ALL)
def test_the_smoothed_loss_and_its_gradients_equal_those_of_transformers(lab, family):
    translator = (model := open_model(lab(family), CPU)).translator.double()
    peer, batch = translator.network.model, own_batch(model, PAIRS[1:2])
    source, target = batch.source - SHIFT, batch.target - SHIFT
    start = torch.tensor([[peer.generation_config.decoder_start_token_id]])
    logits = peer(source, decoder_input_ids=torch.cat([start, target[:, :-1]], dim=1)).logits
    theirs = torch.nn.functional.cross_entropy(
        logits[0], target[0], reduction="sum", label_smoothing=0.1
    )
    ours = translator.train_pass(batch, Lesson(label_smoothing=0.1)).losses["ce"].value
    trained = [weights for weights in peer.parameters() if weights.requires_grad]
    torch.testing.assert_close(
        *([loss, *torch.autograd.grad(loss, trained)] for loss in (ours, theirs))
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_through_embeddings_equal_logits_through_ids(lab, family):
    translator = (model := open_model(lab(family), CPU)).translator
    network = translator.network
    batch, vectors = own_batch(model), {}
    with network.editing(lambda side, given: vectors.setdefault(side, given)):
        [expected] = translator.train_pass(batch, Lesson()).passes
    blank = Batch(*(s.where(s == 0, model.tokenizer.unknown) for s in (batch.source, batch.target)))
    with network.editing(lambda side, given: vectors[side]):
        [found] = translator.train_pass(blank, Lesson()).passes
    assert torch.equal(found.log_probs, expected.log_probs)
    assert not torch.allclose(
        translator.train_pass(blank, Lesson()).passes[0].log_probs, found.log_probs
    )
    rows = torch.tensor([0, 7])
    assert torch.allclose(found.at(rows), expected.log_probs[rows], atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_prefixes_and_language_tokens_take_no_part_in_attributions(lab, family):
    translator = (model := open_model(lab(family), CPU)).translator.double()
    network = translator.network
    tokenizer, batch = model.tokenizer, own_batch(model)
    measured = AttributedPass.run(translator, batch, Lesson(), "auto", trains=True)
    found = measured.attributions(torch.full((3,), 1))
    for row, (source, target) in enumerate(PAIRS):
        attributed = batch.source[row][found[row] != 0].tolist()
        assert attributed == [*tokenizer.body(source, 0), tokenizer.wrapped.eos_token_id + SHIFT]
        assert network.counted_steps(batch)[row].sum() == len(tokenizer.body(target, 1)) + 1
    measured.entropy_sums(1).sum().backward()
    gradients = torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])
    assert gradients.isfinite().all() and gradients.abs().max() > 0
    pair = tokenizer.encode("der hund.", 0), tokenizer.encode("the dog.", 1)
    explanation = integrated_gradients(translator, *pair, None, "padding", 512)
    assert explanation.gaps.median() < 0.02 * explanation.differences.abs().median()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fine_tuned_export_translates_alike_in_transformers(lab, family, tmp_path):
    tuned = lab(family, 2, **{"train.warmup": 1, "train.lr": 0.01, "train.validate_every": 2})
    export_model(str(tuned), tmp_path)
    peer, tokenizer = (
        kind.from_pretrained(tmp_path) for kind in (AutoModelForSeq2SeqLM, AutoTokenizer)
    )
    before = AutoModelForSeq2SeqLM.from_pretrained(lab.bases[family]["huggingface"])
    assert not torch.equal(peer.lm_head.weight, before.lm_head.weight)
    model, lines = open_model(tmp_path, CPU), [source for source, _ in PAIRS]
    for line, ours in zip(lines, translate(model, [*lines, ""], None), strict=False):
        inputs = tokenizer([NAMED.get(family, {}).get("prefix", "") + line], return_tensors="pt")
        cap = 2 * inputs.input_ids.shape[1] + 10 + model.translator.network.forced_steps
        [written], given = (
            peer.generate(**inputs, max_new_tokens=cap),
            1 + model.translator.network.forced_steps,
        )
        if family in CODES:
            assert "en" in tokenizer.convert_ids_to_tokens(written[given - 1].item())
        text = tokenizer.decode(written[given:], skip_special_tokens=True)
        assert ours.text.replace("⁇", "").split() == text.split()
        assert ("⁇" in ours.text) == (tokenizer.unk_token_id in written[given:])
        assert ours.delays == [len(line.split())] * len(ours.text.split())
        assert ours.capped == (tokenizer.eos_token_id not in written[given:])
    together = [t.text for t in translate(model, lines, None, beam=3)]
    assert together == [translate(model, [line], None, beam=3)[0].text for line in lines]


@pytest.mark.parametrize(
    ("family", "base", "message"),
    [
        ("nllb", {"source_code": None}, "source_code: .* such as deu_Latn"),
        ("m2m100", {"target_code": "xx"}, "target_code: .* no one language named xx"),
        ("t5", {"prefix": None}, "prefix: this model names no task from de to en"),
        ("marian", {"source_code": "de"}, "has no language tokens"),
        ("m2m100", {"source_code": "en", "target_code": "de"}, "translates en to de, and here"),
        ("nllb", {"source_code": "eng_Latn", "target_code": "deu_Latn"}, "of that direction"),
    ],
)
def test_a_model_that_would_be_addressed_wrongly_is_refused(lab, family, base, message):
    with pytest.raises(InputError, match=message):
        lab(family, base=base)


def test_a_folder_with_missing_weights_or_of_another_family_is_refused(lab, tmp_path):
    folder = shutil.copytree(lab.bases["t5"]["huggingface"], tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.final_layer_norm.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks the weights encoder\.final_layer_norm"):
        lab("t5", base={"huggingface": str(folder)})
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(InputError, match="this is a gpt2 model"):
        lab("t5", base={"huggingface": str(folder), "prefix": ""})


def data_with(folder, **splits):
    """The `data` section, with other pairs in some splits."""
    data = small_corpus(folder, PAIRS)
    for name, pairs in splits.items():
        (folder / name).mkdir()
        data[name] = small_corpus(folder / name, pairs)[name]
    return data


def test_a_tokenizer_or_a_task_of_the_other_direction_is_refused(lab, tmp_path):
    backwards = data_with(tmp_path) | {"source": "en", "target": "de"}
    with pytest.raises(InputError, match=r"translates de to en, and here .* en to de"):
        lab("marian", data=backwards)
    folder = shutil.copytree(lab.bases["t5"]["huggingface"], tmp_path / "t5")
    tasks = {"task_specific_params": {"translation_de_to_en": {"prefix": "der mann: "}}}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | tasks))
    with pytest.raises(InputError, match=r"translates de to en, and here .* en to de"):
        lab("t5", base={"huggingface": str(folder)}, data=backwards)


@pytest.mark.parametrize("family", ALL)
def test_the_stored_model_is_the_one_that_was_trained(lab, family):
    train = {"train.lr": 0.05, "train.valid_sentences": 1, "attribution.weight": 0}
    stage = lab.stages(family, 1, **train).model.stage
    workspace = lab.builder.workspace(stage)
    trained = open_model(workspace.inputs["base"], CPU)
    FineTuningStage(**stage.settings).trainer(workspace, trained).update()
    trained.save(workspace.out)
    trained.translator.eval()
    stored, base = (open_model(f, CPU) for f in (workspace.out, workspace.inputs["base"]))
    found = [forced(model.translator, own_batch(model), None) for model in (trained, stored, base)]
    assert torch.equal(found[0], found[1]) and not torch.allclose(found[0], found[2])


def test_only_fine_tunings_that_may_be_marians_have_a_new_version(lab):
    def version(family, **base):
        return lab.stages(family, 1, base).model.stage.version

    assert [version(family) for family in FAMILIES] == [2, 1, 1, 1, 1, 1]
    assert version("marian", huggingface=None, model=str(lab("marian"))) == 2
    assert version("marian", huggingface=None, model=str(lab("mbart"))) == 1
    names = "Helsinki-NLP/opus-mt-de-en", "lab/ours", "google-t5/t5-small", "facebook/m2m100_418M"
    assert [version("marian", huggingface=name) for name in names] == [2, 2, 1, 1]


@pytest.mark.parametrize("family", ALL)
def test_each_side_reads_back_as_written_and_an_unknown_piece_leaves_a_mark(lab, family):
    model = open_model(lab(family), CPU)
    tokenizer, line = model.tokenizer, "the woman, hier der hund."
    for side in (0, 1):
        assert tokenizer.text(tokenizer.body(line, side), side) == line
        assert "".join(tokenizer.spell(tokenizer.body(line, side), side)).strip() == line
    pieces = tokenizer.body("þe dog wiþ a hund", 1)
    assert tokenizer.text(pieces, 1) == "⁇e dog wi⁇ a hund"
    assert tokenizer.for_validation().text(pieces, 1) == "e dog wi a hund"


def test_separate_vocabularies_have_ids_of_their_own(lab):
    model = open_model(lab("marian-separate"), CPU)
    tokenizer, folder = model.tokenizer, Path(lab.bases["marian-separate"]["huggingface"])
    for side, file in enumerate(("vocab.json", "target_vocab.json")):
        ids = json.loads((folder / file).read_text())
        plain = {name: i + SHIFT for name, i in ids.items() if not name.startswith("<")}
        texts = [tokenizer.text([piece], side) for piece in plain.values()]
        assert texts == [name.replace("▁", "") for name in plain]
    for beam in (1, 2):
        assert all(t.text for t in translate(model, ["der hund."], None, ["the dog."], beam))


def test_letters_that_the_vocabulary_lacks_are_refused_by_name(lab, tmp_path):
    thorny = [(f"{source} hier", target.replace("th", "þ")) for source, target in PAIRS]
    with pytest.raises(InputError, match=r"lacks the letters þ,.* 29% of the target's words"):
        lab("marian", 1, data=data_with(tmp_path, train=thorny))
    [*_, test] = lab.stages("t5", data=data_with(tmp_path, test=thorny)).rows
    with pytest.raises(InputError, match="lacks the letters þ,"):
        lab.builder.metrics(test)


@pytest.mark.parametrize("family", ["marian", "mbart"])
def test_text_beyond_the_position_table_is_named_and_a_reference_is_no_error(lab, family, tmp_path):
    model, long = open_model(lab(family), CPU), " ".join(["hund"] * 130)
    found = translate(model, ["hat", "hat"], None, [long, "has"])
    [alone] = translate(model, ["hat"], None, ["has"])
    assert [t.reference_log_prob for t in found] == [None, approx(alone.reference_log_prob)]
    steps = entropy_statistics(model, [("hat", long), ("hat", "has")], None, "auto", 1)[:, 1]
    assert steps[0] == 0 < steps[1]
    data = data_with(tmp_path, valid=[("der", "the"), (long, "dog")])
    with pytest.raises(InputError, match=r"line 2 of data\.valid.* limit is 128"):
        lab(family, 1, data=data)
    data = data_with(tmp_path, train=[("der", "the"), ("hund", long)]) | {"max_length": 1000}
    with pytest.raises(InputError, match=r"set data\.max_length to 12[67]"):
        lab(family, 1, data=data)
