"""What an analysis declares, and what several of them read."""

from collections.abc import Collection, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, ClassVar

from pydantic import create_model

from simtune.recipe import Metric, Settings, Stage, read_statistics
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.decoding.stage import MODEL_INPUTS, Search
from simtune_trainables.metrics.hallucination import HALLUCINATED_ABOVE
from simtune_trainables.metrics.settings import Measures
from simtune_trainables.stages import StageSpec

SUBSETS = {"clean": False, "hallucinated": True}
SEARCH = tuple(Search.model_fields)
"""Settings of the system and not of the measuring, for a `Metric` to ignore."""


class Analysis(StageSpec):
    """A stage that a sweep asks for by its name, or by any of its `metrics`."""

    kind, gpu = "analysis", True
    analysis: str
    """Its name, as this field's default."""
    inputs: ClassVar[tuple[str, ...]] = MODEL_INPUTS
    options: ClassVar[tuple[str, ...]] = ()
    """Those of its settings that a sweep sets, under `evaluate.NAME`."""
    extra: ClassVar[str | None] = None

    @classmethod
    def name(cls) -> str:
        return str(cls.model_fields["analysis"].default)

    @classmethod
    def keys(cls) -> dict[str, tuple[Any, Any]]:
        """What it adds to `evaluate`: each key's type and default."""
        fields: Any = {
            n: (f.annotation, f) for n, f in cls.model_fields.items() if n in cls.options
        }
        section = create_model(cls.__name__, __base__=Settings, **fields)
        return {cls.name(): (section, section())} if fields else {}

    @classmethod
    def given(cls, evaluate: Measures) -> Any:
        """The value of its one key."""
        return getattr(evaluate, *cls.keys())

    @classmethod
    def reported(cls, evaluate: Measures) -> Mapping[str, Metric]:
        """The metrics that the sweep gets without naming them."""
        return cls.metrics if cls.name() in evaluate.analyses else {}

    @classmethod
    def is_wanted(cls, metrics: Set[str], analyses: Collection[str]) -> bool:
        """By a row with these. One that has no metrics can be asked for only by its name."""
        return not metrics.isdisjoint(cls.metrics) if cls.metrics else cls.name() in analyses

    @classmethod
    def of(cls, subject: Subject) -> Stage | None:
        """None where it does not apply, which leaves its metrics undefined.

        By default it runs the model, so it does not apply to given outputs. With a `latency` it
        follows the trained policy, so it does not apply under a test-time rule.
        """
        if not subject.model or ("latency" in cls.model_fields and not subject.search):
            return None
        known = dict(getattr(subject.evaluate, cls.name(), ())) | dict(subject.search or ())
        spec = cls(**{k: v for k, v in (known | subject.bleu(1)).items() if k in cls.model_fields})
        more = {name: getattr(subject, name) for name in ("scores", "judge") if name in cls.inputs}
        return spec.stage(**subject.model, **more)


def count(summed: Sequence[float]) -> float:
    return summed[0]


def hallucinated(inputs: Mapping[str, Path]) -> list[bool | None]:
    """By the labels of the input `text`, or else by the HR in the scores of the input `judge`."""
    if (labels := stored_labels(inputs["text"])) is not None:
        return [label.hallucinated for label in labels]
    rates = read_statistics(inputs["judge"])["hr"].tolist()
    return [rate > HALLUCINATED_ABOVE if defined else None for rate, defined in rates]
