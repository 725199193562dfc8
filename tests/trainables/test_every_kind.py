"""One suite for every kind of network, under its own policy and under every test-time rule."""

import functools
from dataclasses import replace

import pytest
import torch
from pytest import approx

from simtune import InputError
from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.greedy import forced, greedy
from simtune_trainables.decoding.live import Sentence
from simtune_trainables.decoding.ruled import RuledDecoder
from simtune_trainables.decoding.text import translate
from simtune_trainables.models.caps import Caps
from simtune_trainables.models.model import Model, open_model
from simtune_trainables.models.translator import Translator
from simtune_trainables.models.usage import Usage
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.cross_entropy import cross_entropy
from simtune_trainables.policies.settings import read_policy
from simtune_trainables.rules.base import Rule
from simtune_trainables.rules.catalogue import RULES, read_rule
from translation import models
from translation.decoder_only import DecoderOnly
from translation.plain_rules import PlainRule
from translation.pretrained import FAMILIES, write_model
from translation.stages import Builder, graph, small_corpus

KINDS = ["transformer", "decoder_only", *FAMILIES]
SETTINGS = [
    {"type": "wait_k", "latency": 2},
    {"type": "local_agreement", "latency": 1, "end_mark": False},
    {"type": "local_agreement", "latency": 1, "n": 3},
    {"type": "hold", "latency": 2, "n": 3},
    {"type": "alignatt", "latency": 1},
    {"type": "alignatt", "latency": 2, "layer": 2, "end_mark": False},
    {"type": "confidence", "latency": 0.15},
]
LINES = ["hund", "der mann hat den ball.", "die frau malt, weil das boot zieht.", "- das kind"]
PAIRS = [pair for pair in toy_pairs("valid") if len(pair[0]) < 32][:6]
every_kind = pytest.mark.parametrize("kind", KINDS)
every_policy = pytest.mark.parametrize("policy", ["offline", "wait_k"])
every_rule = pytest.mark.parametrize(
    "rule", SETTINGS, ids=lambda rule: "-".join(map(str, rule.values()))
)


def batch_of(tokenizer, pairs):
    return Batch(*(pad([tokenizer.encode(p[side], side) for p in pairs]) for side in (0, 1)))


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    """After a few updates in float64, so that its outputs vary and end, and no tie can flip."""
    root = tmp_path_factory.mktemp("kinds")
    builder, data = Builder(root), small_corpus(root, PAIRS)

    @functools.cache
    def network_of(kind):
        network = models.translator({"type": "offline"}, tokenizer=models.toy_tokenizer()).network
        if kind == "decoder_only":
            network = DecoderOnly(network.shape, network.tokenizer)
        elif kind != "transformer":
            config = {"data": data, "base": write_model(kind, root), "train.updates": 0}
            stage = graph(config, trainable="attribution", variants={"a": {}}).model.stage
            network = open_model(builder.build(stage), torch.device("cpu")).translator.network
        translator = Translator(network, read_policy({"type": "wait_k"})).double().eval()
        optimiser = torch.optim.Adam(translator.parameters(), lr=0.02)
        for _ in range(60):
            optimiser.zero_grad()
            translator.train_pass(batch_of(network.tokenizer, PAIRS), Lesson()).losses[
                "ce"
            ].value.backward()
            optimiser.step()
        return network

    def model(kind, policy, rule=None):
        translator = Translator(network_of(kind), read_policy({"type": policy})).eval()
        short = replace(Model.of(translator), usage=Usage(Caps(1, 14)))
        return short.driven_by(rule and read_rule(rule))

    return model


def streamed(model, line):
    sentence, words, found = Sentence(model, model.latency(None)), line.split(), []
    for read, word in enumerate(words, 1):
        found += [(out, read) for out in sentence.push(word, last=read == len(words))]
    assert sentence.finished and sentence.text.split() == [out for out, _ in found]
    return found


def timed(model, lines):
    found = translate(model, lines, model.latency(None))
    return [list(zip(t.text.split(), t.delays, strict=True)) for t in found]


def test_the_suite_has_every_shipped_rule():
    assert {rule["type"] for rule in SETTINGS} == set(RULES)


@every_kind
@every_policy
def test_the_cached_step_equals_the_training_pass(model_of, kind, policy):
    model = model_of(kind, policy)
    translator, network, latency = model.translator, model.translator.network, model.latency(None)
    batch = batch_of(model.tokenizer, PAIRS)
    [whole] = translator.train_pass(batch, Lesson(attention=True)).passes
    steps = greedy(translator, batch.source, latency, given=batch.target)
    chosen, head = forced(translator, batch, latency), len(model.tokenizer.frame.source_head)
    for row, found in enumerate(steps):
        assert chosen[row][network.counted_steps(batch)[row]].tolist() == approx(found.log_probs)
        top = whole.cross_attention[-1][row].mean(dim=0)[network.forced_steps :, head:]
        rows, columns = found.attention.shape
        assert top[:rows, :columns].detach().numpy() == approx(found.attention)
    for layers, side in (
        (whole.encoder_layers, batch.source),
        (whole.decoder_layers, batch.target),
    ):
        assert [layer.shape for layer in layers] == [(*side.shape, network.shape.width)] * 2
    assert whole.log_probs.exp().sum(dim=1).tolist() == approx([1] * len(batch.target_pieces))


@every_kind
def test_a_training_pass_under_masks_sees_no_unread_source(model_of, kind):
    model = model_of(kind, "wait_k")
    tokenizer, first = model.tokenizer, model.translator.network.forced_steps
    body, target = tokenizer.body(LINES[2], 0), pad([tokenizer.encode(PAIRS[0][1], 1)] * 2)
    source = pad([tokenizer.framed(each, 0) for each in (body, body[:5] + body[:4:-1] + body[:2])])
    ours, other = forced(model.translator, Batch(source, target), 2)[:, first:].tolist()
    assert ours[:4] == approx(other[:4], abs=1e-10) and ours[4] != approx(other[4], abs=1e-10)


@every_kind
@every_policy
@pytest.mark.parametrize("rule", [None, *SETTINGS[::2]], ids=lambda rule: rule and rule["type"])
def test_batched_equals_single_equals_streamed(model_of, kind, policy, rule):
    model = model_of(kind, policy, rule)
    together = timed(model, LINES)
    assert together == [timed(model, [line])[0] for line in LINES]
    assert together == [streamed(model, line) for line in LINES] and any(together)


@every_kind
@every_policy
@every_rule
def test_a_rule_equals_its_plain_form_and_unread_source_changes_nothing(
    model_of, kind, policy, rule
):
    model = model_of(kind, policy, rule)
    # The last has the first four words of the third, and then others.
    lines = [*LINES, "die frau malt, weil ein hund hier den ball sieht."]
    (decoder := RuledDecoder(model, model.usage.rule, len(lines))).read(lines, ended=True)
    found = [
        list(zip(h.pieces, h.words_read, strict=True)) for h in map(decoder.hypothesis, range(5))
    ]
    assert found[:4] == [PlainRule(model, line, dict(model.usage.rule)).decode() for line in LINES]
    ours, other = ([pair for pair in found[row] if pair[1] <= 4] for row in (2, 4))
    assert ours == other
    assert [each[-1] for each in found] == [
        (model.tokenizer.frame.end, len(n.split())) for n in lines
    ]


@every_rule
def test_each_rule_of_the_suite_both_reads_and_writes(model_of, rule):
    delays = {d for kind in KINDS for _, d in timed(model_of(kind, "offline", rule), LINES[2:3])[0]}
    assert min(delays) < 7 == max(delays)


def test_the_rule_wait_k_is_the_trained_policy_where_each_word_is_a_piece():
    model = Model.of(models.translator({"type": "wait_k"}))
    ruled, own = (
        timed(m, ["4 9 5 7 12 6 8 8"]) for m in (model.driven_by(read_rule("wait_k")), model)
    )
    # With the last word a rule also reads the end mark, which is a piece of its own to the policy.
    assert ruled[0][:5] == own[0][:5] and [delay for _, delay in own[0][:5]] == [3, 4, 5, 6, 7]


def test_a_source_may_end_after_its_last_word_has_been_pushed(model_of):
    sentence = Sentence(model_of("transformer", "offline", {"type": "hold", "n": 1}), 2)
    early = [out for word in ("der", "mann", "hat", "es") for out in sentence.push(word)]
    assert early and not sentence.finished
    assert early + sentence.finish() == sentence.text.split() and sentence.finished


class Spy(Rule):
    def writes(self, step):
        STEPS.append(step)
        return step.words_read > step.position


class Careless(Rule):
    def writes(self, step):
        return step.log_probs.amax(dim=1)


STEPS = []


def test_a_users_rule_sees_what_has_been_read_and_no_more(model_of):
    model = model_of("t5", "offline").driven_by(Spy(type="Spy"))
    translate(model, LINES[2:3], None)
    assert {int(step.words_read) for step in STEPS} <= set(range(1, 7)) and len(STEPS) > 5
    for step in STEPS:
        read = LINES[2].split()[: int(step.words_read)]
        assert model.tokenizer.text(step.source[0].tolist(), 0) == " ".join(read)
        assert [layer.shape for layer in step.attention] == [(1, 2, int(step.pieces_read))] * 2
    with pytest.raises(InputError, match="Careless: `writes` must return"):
        translate(model.driven_by(Careless(type="Careless")), LINES, None)


def test_what_a_kind_cannot_do_is_refused(model_of):
    model = model_of("t5", "mma")
    with pytest.raises(InputError, match="attends in its own way"):
        model.translator.double().train_pass(batch_of(model.tokenizer, PAIRS), Lesson())
    with pytest.raises(InputError, match="trained with mma attends through that policy"):
        model.driven_by(read_rule("hold"))


@pytest.mark.parametrize("rule", SETTINGS[::2], ids=lambda rule: rule["type"])
def test_unknown_characters_in_a_row_are_read_one_by_one(tmp_path, rule):
    data = small_corpus(tmp_path, [("我的猫很好", "my cat is well"), ("猫是我的", "it is my cat")])
    stage = graph({"data": data | {"source": "zh"}}).model.stage
    tokenizer = Vocabularies.open(Builder(tmp_path).build(stage.inputs["corpus"]))
    assert tokenizer.prefix("龘齉我", 1) == (tokenizer.body("龘", 0), [1, 1])
    model = Model.of(models.translator({"type": "wait_k"}, tokenizer=tokenizer))
    model = replace(model, usage=Usage(Caps(1, 14))).driven_by(read_rule(rule))
    for line in ("龘齉我猫", "我龘齉猫龘"):
        assert timed(model, [line]) == [streamed(model, " ".join(line))]


@every_kind
def test_a_look_at_the_log_probs_without_a_gradient_changes_no_later_loss(model_of, kind):
    model, gradients = model_of(kind, "wait_k"), []
    batch, weights = batch_of(model.tokenizer, PAIRS), model.translator.network.embedding_tables()
    for look in (False, True):
        [found] = model.translator.train_pass(batch, Lesson()).passes
        fresh = replace(found)
        with torch.no_grad():
            assert not look or fresh.log_probs.amax() < 0
        loss = cross_entropy(fresh.log_probs, batch.target_pieces, 0.1)
        gradients.append(torch.autograd.grad(loss, weights[0]))
    torch.testing.assert_close(*gradients)
    assert cross_entropy(found.log_probs[:0], batch.target_pieces[:0], 0.1) == 0
