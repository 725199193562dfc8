"""What a GPU needs, as far as a CPU can show it, and `simtune selftest`."""

import contextlib
import math
import platform
import sys
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from lab import cli
from simtune.recipe import InputError
from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.device import prepare_device
from simtune_trainables.huggingface.importing import FAMILIES
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.models.model import Model
from simtune_trainables.networks.layers import Attention, Dropout
from simtune_trainables.policies.base import Lesson
from simtune_trainables.selftest import comparison, speed
from simtune_trainables.selftest.bench import Bench
from simtune_trainables.selftest.cases import CASES, Case, chosen
from simtune_trainables.streaming import StreamingTranslator
from simtune_trainables.training.objective import MicroBatch, Objective
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import Trainer
from translation import models
from translation.stages import SMALL, TOY, graph

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PAIRS = models.batch([6, 3, 8], [4, 5, 2])
QUICK = ("--device", "cpu", "--preset", "micro")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("selftest"))


@pytest.fixture
def short_cases(monkeypatch):
    for name, case in CASES.items():
        monkeypatch.setitem(CASES, name, replace(case, updates=3))


@pytest.fixture
def no_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


class Operations(TorchDispatchMode):
    """The name of each operation that reaches a kernel, with the types of its tensors."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen |= {(function.name(), each.dtype) for each in args if torch.is_tensor(each)}
        return function(*args, **kwargs or {})

    def fused_attention(self):
        return {kind for name, kind in self.seen if "scaled_dot_product" in name}


class NoCopyFromTheHost(TorchFunctionMode):
    """A GPU waits for these too, but the meta device would let them pass."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            assert result.is_cpu or not result.numel()
        return result


def update(objective, precision):
    """The gradient of one update."""
    train = Train(updates=1, batch_tokens=9, lr=0.1, schedule="linear", precision=precision)
    Trainer(objective, iter([PAIRS]), None, train, 1).update()
    return torch.cat([p.grad.flatten() for p in objective.optimised()])


def attributing(policy):
    return Objective(models.translator({"type": policy}).float(), AttributionTerm())


def test_a_stage_on_a_gpu_has_neither_cudnn_attention_nor_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    torch.backends.cuda.enable_cudnn_sdp(True)
    torch.set_float32_matmul_precision("high")
    assert prepare_device(1, 1).type == "cuda"
    update(attributing("offline"), "bf16")  # which chooses a kernel of its own for a while
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.mem_efficient_sdp_enabled()
    assert not torch.backends.cuda.matmul.allow_tf32


def test_streaming_attends_in_float32_for_which_cudnn_has_no_kernel(tmp_path):
    student = models.translator({"type": "wait_k"}, tokenizer=models.toy_tokenizer()).float()
    Model.of(student).save(tmp_path)
    with Operations() as operations:
        StreamingTranslator(tmp_path, device="cpu").start().push("der", last=True)
    assert operations.fused_attention() == {torch.float32}


@pytest.mark.parametrize(
    ("system", "built", "said"),
    [
        ("Darwin", False, "macOS has no CUDA, and simtune does not use Apple's GPU; set resources"),
        ("Linux", False, "install a CUDA build of torch, or set resources.gpu to 0"),
        ("Linux", True, "check nvidia-smi"),
    ],
)
def test_the_lack_of_a_gpu_gets_its_true_cause(monkeypatch, no_cuda, system, built, said):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    with pytest.raises(InputError, match=said):
        prepare_device(1, 1)


def test_streaming_on_a_gpu_that_is_not_there_says_so(tmp_path, no_cuda):
    with pytest.raises(InputError, match=r"the device is cuda:1, but .* use the device cpu"):
        StreamingTranslator(tmp_path, device="cuda:1")


@pytest.mark.parametrize("policy", ["multipath", "mma", "itst", "hmt"])
def test_the_attribution_loss_has_float32s_gradient_under_bf16(policy):
    with Operations() as operations:
        found = update(attributing(policy), "bf16")
    torch.testing.assert_close(found, update(attributing(policy), "float32"))
    assert not operations.fused_attention()  # none of which has a second derivative


def test_a_teacher_and_the_updates_before_the_attribution_loss_stay_in_bf16(bench):
    case = Case({"kd": {"teacher": "joint"}, "attribution": {"weight": 1, "delay": 0.5}}, None, 2)
    trainer, kinds = bench.trainer(bench.settings(case), "bf16", gpu=False), []
    for model in (trainer.objective.student, trainer.objective.teacher):
        layer = model.network.encoder[0].feed_forward.expand
        layer.register_forward_hook(lambda _, __, states: kinds.append(states.dtype))
    trainer.update()
    trainer.update()
    assert kinds == [torch.bfloat16, torch.bfloat16, torch.float32, torch.bfloat16]


@pytest.mark.parametrize("recipe", ["kd_simt", "attribution"])
def test_only_a_training_with_the_attribution_loss_in_bf16_has_a_key_of_its_own(recipe):
    def task(weight, precision, gpu):
        config = {"data": TOY, "attribution.weight": weight, "train.precision": precision}
        config |= {"base.kd_simt": SMALL} if recipe == "attribution" else {}
        return graph(config, trainable=recipe, variants={"a": {}}, resources={"gpu": gpu}).model

    in_bf16 = {("auto", 1), ("bf16", 0), ("bf16", 1)}
    for precision, gpu in {*in_bf16, ("auto", 0), ("float32", 0), ("float32", 1)}:
        control, attributed = (task(weight, precision, gpu).settings for weight in (0, 0.3))
        assert "float32_attribution" not in control
        assert ("float32_attribution" in attributed) == ((precision, gpu) in in_bf16)
    assert task(0.3, "auto", 1).settings == task(0.3, "bf16", 1).settings


def assert_no_wait(bench, case):
    """Meta tensors hold no values, so whatever would make the host wait for a GPU raises."""
    objective = bench.trainer(bench.settings(case), "float32", gpu=False).objective
    encode = objective.student.network.tokenizer.encode
    sides = (pad([encode(pair[side], side) for pair in toy_pairs("valid")[:2]]) for side in (0, 1))
    batch = Batch(*sides).to(torch.device("meta"))
    objective.train().to("meta")
    with NoCopyFromTheHost():
        terms = objective(batch, Lesson(5, 6, 1, 0.1), MicroBatch(1, 0, 10, 8, 2))
    sum(term.value for term in terms.values()).backward()
    assert objective.finish_gradients(1.0)["gradient_norm"].is_meta


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "config",
    [
        {"kd": {"teacher": "joint"}, "attribution": {"weight": 1}},
        {"kd": {"teacher": "base"}, "adapter": "lora", "model": {"dropout": 0.1}},
    ],
    ids=["whole", "adapter"],
)
def test_a_hugging_face_update_never_asks_the_device_for_a_value(bench, family, config):
    assert_no_wait(bench, Case(config, family))


def test_nor_does_one_whose_teacher_has_another_prefix(bench):
    teacher = {"huggingface": bench.settings(CASES["t5/joint"]).base.huggingface, "prefix": "oft "}
    assert_no_wait(bench, Case({"kd": {"teacher": teacher}}, "t5"))


@cuda
@pytest.mark.parametrize("name", CASES)
def test_a_cuda_update_never_waits_and_never_uses_cudnn(bench, name):
    trainer = bench.trainer(bench.settings(CASES[name]), "bf16", gpu=True)
    with Operations() as operations:
        trainer.update()
    assert not [name for name, _ in operations.seen if "cudnn" in name]
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@cuda
def test_cuda_drops_its_share_in_each_quarter_of_a_random_word():
    dropped = Dropout(0.3)(torch.ones(100_001, 4, device="cuda")) == 0
    assert dropped.double().mean(0).tolist() == pytest.approx([0.3] * 4, abs=0.01)


@cuda
def test_cuda_passes_the_selftest():
    assert cli("selftest", "--json").json()["passed"]


def test_the_selftest_compares_bf16_with_float32_on_a_cpu(short_cases):
    found = cli("selftest", "hrd/frozen", *QUICK, "--json").json()
    assert found["passed"] and not found["skipped"]
    assert [(c["name"], c["precision"], c["errors"]["gradient"] > 0) for c in found["checks"]] == [
        ("hrd/frozen", "float32", False),
        ("hrd/frozen", "bf16", True),
    ]
    assert found["speed"]["tokens_per_second"] > 0 < found["speed"]["share_of_peak"]


def test_the_selftest_catches_an_attribution_loss_in_bf16(short_cases, monkeypatch):
    autocast = torch.autocast

    def never_off(*arguments, enabled):
        return autocast(*arguments) if enabled else contextlib.nullcontext()

    monkeypatch.setattr(torch, "autocast", never_off)
    done = cli("selftest", "t5/attribution", *QUICK)
    rows = [line.split() for line in done.out.splitlines() if line.startswith("t5/")]
    assert [(row[1], row[-1]) for row in rows] == [("float32", "ok"), ("bf16", "FAILED")]
    assert done.status == 1 and "1 of 2 checks passed" in done.out


def test_the_selftest_catches_a_kernel_that_decodes_otherwise(bench, short_cases, monkeypatch):
    """The first decoding of each pair, which is the device's, ignores the encoder's mask."""
    translate, attend, calls = comparison.translate, Attention.forward, []

    def faulty(*arguments):
        calls.append(arguments)
        with monkeypatch.context() as patch:
            if len(calls) % 2:
                patch.setattr(Attention, "forward", lambda *given: attend(*given[:3], None))
            return translate(*arguments)

    monkeypatch.setattr(comparison, "translate", faulty)
    checks = list(comparison.compare(bench, "policy/wait_k", gpu=False))
    assert [(check.errors.sentences, check.passed) for check in checks] == [(8, False)] * 2


def test_a_check_that_raises_fails_with_its_message(bench, short_cases, no_cuda):
    for check in comparison.compare(bench, "policy/wait_k", gpu=True):
        assert not check.passed and "CUDA" in check.failure
    assert not replace(check, errors=comparison.Errors(0, math.nan, 0)).passed


def test_without_the_extra_the_selftest_says_what_it_left_out(short_cases, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    monkeypatch.setattr(speed, "measure", lambda *_: None)
    found = cli("selftest", "policy/offline", "t5/joint", *QUICK, "--json").json()
    assert (len(found["checks"]), found["skipped"]) == (2, ["t5/joint"])
    assert "this needs peft" in cli("selftest", "t5", *QUICK).err


def test_checks_are_chosen_by_either_part_of_their_names():
    assert chosen(["frozen", "policy/mma"]) == ["policy/mma", "hrd/frozen", "opd/frozen"]
    assert chosen([]) == list(CASES)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [((), "add --device cpu"), (("t6",), "no check t6"), (("--preset", "huge"), "no preset huge")],
)
def test_the_selftest_explains_bad_input(no_cuda, arguments, said):
    done = cli("selftest", *arguments)
    assert done.status == 2 and said in done.err


def test_operations_by_hand():
    student = models.translator({"type": "offline"}, encoder_layers=1, decoder_layers=1)
    shape = student.network.shape
    (width, ffn), source, target = (shape.width, shape.ffn), 4, 3
    linear = (source + target) * (6 * width + 2 * ffn) * width + target * width * models.PIECES
    attention = 2 * width * (source**2 + target**2 + source * target)
    # Each multiplication has its addition, and each product two more in the backward pass.
    assert speed.operations(student, [models.batch([3], [2])]) == 6 * (linear + attention)
