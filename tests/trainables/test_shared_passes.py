"""A frozen teacher's passes are computed once a run, and the cache never shows in a result."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from simtune.recipe import Workspace
from simtune_trainables.data.batches import Batch
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.kd_simt import cache, passes
from simtune_trainables.kd_simt.cache import Cache
from simtune_trainables.kd_simt.passes import SharedPasses, frozen_passes
from simtune_trainables.kd_simt.teacher import offline_pass
from simtune_trainables.kd_simt.training import KDTraining
from translation import models
from translation.pretrained import write_model
from translation.stages import SMALL, Builder, graph, small_corpus

PAIRS = models.batch([2, 6, 4], [3, 5, 1])


@pytest.fixture
def computed(monkeypatch):
    """The batches that a teacher has really been run on."""
    batches = []

    def counting(teacher, batch, attention):
        batches.append(batch)
        return offline_pass(teacher, batch, attention)

    monkeypatch.setattr(passes, "offline_pass", counting)
    return batches


def entries(folder):
    return sorted(file for file in folder.iterdir() if file.name != "tally")


@pytest.mark.parametrize("kind", ["float32", "bf16", "t5"])
def test_a_training_has_the_same_bits_whatever_the_cache_holds(tmp_path, computed, kind):
    builder, folder = Builder(tmp_path), tmp_path / "cache"
    config = {"data": small_corpus(tmp_path, toy_pairs("valid")[:40]), "model.dropout": 0.2}
    config["train"] = {"updates": 4, "batch_tokens": 120, "validate_every": 4, "valid_sentences": 1}
    if kind == "t5":
        (tmp_path / kind).mkdir()
        config |= {"base": write_model(kind, tmp_path / kind), "kd.teacher": "base"}
    else:
        config |= {"model": SMALL["model"], "kd.teacher": "frozen"}
        config["train"]["precision"] = kind

    def train(changes, **more):
        stage = graph(config | changes).model.stage
        workspace = builder.workspace(stage, **more)
        computed.clear()
        curve = [point.metrics for point in KDTraining.run(stage.settings, workspace)]
        files = sorted(workspace.out.glob("*.safetensors"))
        assert files
        return len(computed), curve, [file.read_bytes() for file in files]

    _, *alone = train({})
    assert train({"kd.hrd_weight": 0}, cache=folder)[0] == len(entries(folder)) == 4
    assert train({}, cache=folder) == (0, *alone)
    torn, damaged, *_ = entries(folder)
    torn.write_bytes(torn.read_bytes()[:-100])
    damaged.write_bytes(damaged.read_bytes()[:-100] + bytes(100))
    assert train({}, cache=folder) == (2, *alone)


def test_a_pass_is_shared_only_where_all_that_affects_it_is_the_same(
    tmp_path, computed, monkeypatch
):
    teacher = models.translator({"type": "offline"}).float()

    def is_new(batch=PAIRS, attention=False, files="teacher"):
        computed.clear()
        found = SharedPasses(tmp_path, Path(files))(teacher, batch, attention)
        expected = offline_pass(teacher, batch, attention)
        for part in ("encoder_layers", "decoder_layers", "cross_attention", "log_probs"):
            ours, theirs = getattr(found, part), getattr(expected, part)
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_stride=True)
        return bool(computed)

    assert [is_new(), is_new()] == [True, False]
    assert [is_new(attention=True), is_new(attention=True)] == [True, False]
    assert is_new(files="another")
    assert is_new(Batch(PAIRS.source.flip(0), PAIRS.target))
    assert is_new(Batch(PAIRS.source, PAIRS.target.flip(0)))
    with torch.autocast("cpu", torch.bfloat16):
        assert is_new()
    torch.set_num_threads(2)
    assert is_new()
    monkeypatch.setattr(passes.platform, "node", lambda: "another machine")
    assert is_new()


def test_a_gpu_and_a_compiled_teacher_compute_every_pass(tmp_path):
    def shares(compiled=False, **more):
        workspace = Workspace({"teacher": tmp_path}, tmp_path, **{"cache": tmp_path} | more)
        return frozen_passes(workspace, "teacher", compiled) is not offline_pass

    assert shares()
    assert not (shares(gpus=0.25) or shares(compiled=True) or shares(cache=None))


def test_a_pass_that_draws_random_numbers_is_not_kept(tmp_path):
    teacher = models.translator({"type": "offline"}, dropout=0.3).train()
    SharedPasses(tmp_path / "cache", Path())(teacher, PAIRS, False)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("limit", ["bytes", "free disk"])
def test_writers_together_stay_within_the_bound(tmp_path, monkeypatch, limit):
    if limit == "bytes":
        monkeypatch.setattr(cache, "MOST_BYTES", 100_000)
    else:
        usage = shutil.disk_usage(tmp_path)._replace(free=1_000_000)
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)

    def fill(writer):
        own = Cache(tmp_path)
        for number in range(20):
            own.write(f"{writer}-{number}", bytes([writer]) * 8000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(4)))
    kept = [file.name for file in entries(tmp_path)]
    assert len(kept) == 100_000 // 8192
    assert all(Cache(tmp_path).read(key) == bytes([int(key[0])]) * 8000 for key in kept)


def test_a_disk_that_refuses_stops_the_writing_and_nothing_else(tmp_path, monkeypatch):
    def refuse(self, size):
        raise OSError(errno.ENOSPC, "No space left on device")

    (own := Cache(tmp_path)).write("first", b"kept")
    monkeypatch.setattr(Cache, "_reserve", refuse)
    own.write("second", b"lost")
    own.write("first", b"other")
    assert own.full and entries(tmp_path) == [tmp_path / "first"]
    assert [own.read("first"), own.read("second")] == [b"kept", None]
    (blocked := Cache(tmp_path / "first")).write("key", b"no folder")
    assert blocked.read("key") is None
