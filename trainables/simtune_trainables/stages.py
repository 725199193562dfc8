"""Declare a kind of stage once: what it is keyed by, what it reads and measures, and its work."""

import fnmatch
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from simtune.recipe import Code, Cost, Download, Metric, Progress, Stage, Workspace, write_scores

Input = Stage | Path | Download | Code | None
POLICY_ONLY = "policy"
"""The kind of stage that gives an untouched base another policy."""
_REHEARSE = "simtune_trainables.training.rehearsal:rehearse"
_CHECK = "simtune_trainables.training.checking:check"
Statistics = dict[str, NDArray[np.float64]]
"""For each metric, [sentences, what adds up]."""


def optional(default: Any = None, **field: Any) -> Any:
    """A setting that stays out of keys and records while it has this value, which cannot change."""
    return Field(default, exclude_if=lambda value: value == default, **field)


def _bases(item: Input) -> dict[str, Any]:
    """A model that holds only its changes needs its base, and so does each stage that reads it.

    As an input, the base is kept by `gc` and fetched from S3 like any other.
    """
    if not (isinstance(item, Stage) and (item.settings.get("adapter") or item.kind == POLICY_ONLY)):
        return {}
    return {name: each for name, each in item.inputs.items() if name.split(".")[0] == "base"}


class Fields(BaseModel):
    """Settings of a stage. Users do not write these, so they need none of a sweep's checks."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, serialize_by_alias=True
    )


class StageSpec(Fields):
    """Its fields are the stage's settings. `build` imports torch itself, since `plan` does not."""

    kind: ClassVar[str]
    version: ClassVar[int]
    """Raised whenever the results change."""
    inputs: ClassVar[tuple[str, ...]] = ()
    """The names that its inputs can have, as shell patterns."""
    metrics: ClassVar[Mapping[str, Metric]] = {}
    gpu: ClassVar[bool] = False
    """Whether `build` can use a GPU."""

    @abstractmethod
    def build(self, workspace: Workspace) -> Iterator[Progress]: ...

    def stage(self, /, **inputs: Input) -> Stage:
        """An input that is None is left out."""
        given, own = {name: i for name, i in inputs.items() if i is not None}, type(self)
        assert all(any(fnmatch.fnmatchcase(name, each) for each in own.inputs) for name in given)
        given |= {f"{name}.{n}": i for name, item in given.items() for n, i in _bases(item).items()}
        build = f"{own.__module__}:{own.__name__}.run"
        settings = self.model_dump(mode="json")
        shared = {name: v for name, v in settings.items() if name not in ("seed", "latency")}
        cost = Cost(shared=shared, rehearse=_REHEARSE)
        gpu = self.uses_gpu()
        return Stage(
            own.kind, own.version, build, settings, given, gpu=gpu, cost=cost, check=_CHECK
        )

    def uses_gpu(self) -> bool:
        """For a kind where that depends on its settings."""
        return self.gpu

    def scored(
        self, workspace: Workspace, statistics: Statistics, notes: Mapping[str, str] | None = None
    ) -> Progress:
        """Keep each sentence's statistics, and give the stage's last report."""
        scores = write_scores(workspace.out, statistics, self.metrics)
        return Progress(metrics=scores, notes=notes or {})

    @classmethod
    def run(cls, settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
        return cls.model_validate(settings).build(workspace)
