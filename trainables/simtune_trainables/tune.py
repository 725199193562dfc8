"""The recipes as plain Ray Tune trainables, for a user's own Tuner."""

import math
from typing import Any, ClassVar

from ray import tune

from simtune.single import SingleModel

__all__ = ["Attribution", "KDSiMT"]


class _RecipeTrainable(tune.Trainable):
    """A trial's config is a sweep's `config`, and may also hold `seed`, `evaluate` and `home`.

    Each validation gives one result. The last has `done`, the scores on the whole validation set,
    and the `model` id. Checkpoints live in the store, where a restarted trial finds them.
    """

    recipe: ClassVar[str]

    def setup(self, config: dict[str, Any]) -> None:
        own = ("seed", "evaluate", "home")
        held = self.trial_resources.required_resources if self.trial_resources else {}
        sweep = {
            "trainable": self.recipe,
            "config": {key: value for key, value in config.items() if key not in own},
            "seeds": [config.get("seed", 1)],
            "evaluate": config.get("evaluate"),
            "resources": {"cpu": held.get("CPU") or 1, "gpu": held.get("GPU", 0)},
        }
        self._model = SingleModel(sweep, config.get("home"))
        self._validations = self._model.validations()
        self._reported = 0

    def step(self) -> dict[str, Any]:
        for update, scores in self._validations:
            if update > self._reported:
                self._reported = update
                return self._complete(scores) | {"update": update}
        result = self._model.result()
        if result.error:
            raise RuntimeError(result.error)
        return self._complete(result.valid) | {"model": result.id, "done": True}

    def _complete(self, scores: dict[str, Any]) -> dict[str, Any]:
        """Tune stops a whole experiment at the first result that lacks its metric."""
        found = {name: scores.get(name) for name in self._model.metrics}
        return {name: math.nan if value is None else value for name, value in found.items()}

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, int]:
        return {"update": self._reported}

    def load_checkpoint(self, checkpoint: dict[str, int] | None) -> None:
        self._reported = checkpoint["update"] if checkpoint else 0

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self._validations.close()


class Attribution(_RecipeTrainable):
    recipe = "attribution"


class KDSiMT(_RecipeTrainable):
    recipe = "kd_simt"
