"""The recipe as a plain trainable in a user's own Tuner."""

import pytest
from pytest import approx
from ray import tune

from lab import run_here
from simtune.engine.local_ray import local_ray
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.tune import KDSiMT
from translation.stages import SMALL, small_corpus


@pytest.fixture
def config(tmp_path):
    return {"data": small_corpus(tmp_path, toy_pairs("valid")[:20]), **SMALL}


def test_a_users_tuner_shares_its_models_with_sweeps(tmp_path, config):
    home = str(tmp_path / "home")
    space = config | {"home": home, "seed": 2, "kd.opd_weight": tune.grid_search([0.5, 2])}
    with local_ray({}):
        results = tune.Tuner(
            KDSiMT,
            param_space=space,
            tune_config=tune.TuneConfig(
                metric="hr", mode="min", reuse_actors=True, max_concurrent_trials=1
            ),
            run_config=tune.RunConfig(storage_path=str(tmp_path / "tune"), verbose=0),
        ).fit()
    assert not results.errors
    assert [len(result.metrics_dataframe) for result in results] == [2, 2]

    grid = {"kd.opd_weight": [0.5, 2]}
    record = run_here({"trainable": "kd_simt", "config": config, "grid": grid, "seeds": [2]}, home)
    assert record.trained == 0
    for result, final in zip(results, record.finals, strict=True):
        assert result.metrics["model"] == final.id
        assert [result.metrics[m] for m in ("bleu", "csd")] == approx(
            [final.valid[m] for m in ("bleu", "csd")]
        )


def test_a_paused_trial_goes_on_where_it_was(tmp_path, config):
    config |= {"home": str(tmp_path / "home"), "train": SMALL["train"] | {"validate_every": 2}}
    first, second = KDSiMT(config), KDSiMT(config)
    assert first.step()["update"] == 2
    saved = first.save_checkpoint(str(tmp_path))
    first.stop()
    second.load_checkpoint(saved)
    assert second.step()["update"] == 4
    assert second.step()["done"]
    second.stop()
    logs = [path.read_text() for path in tmp_path.glob("home/stages/training/*/*/log.txt")]
    assert sorted("resuming" in log for log in logs) == [False, True]
