"""Four sentences, whose BLEU is 10, 20, 30 and 40. Seed n fails the nth, with HR and CSD 100."""

import json

import numpy as np

from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage, write_scores


def mean_or_zero(summed):
    """Like BLEU, it has a value even for no sentences."""
    return summed[0] / max(summed[1], 1)


METRICS = {
    "bleu": Metric(
        "BLEU", "max", mean_or_zero, role="quality", signature="bleu_signature", component=1
    ),
    "al": Metric("AL", "min", latency=True, signature="latency_unit", ignores=("strict",)),
    "hr": Metric("HR", "min", role="hallucination", judges=("referee",), ignores=("strict",)),
    "phs": Metric("PHS", "min", role="hallucinated"),
    "csd": Metric("CSD", "min", component=2, ignores=("strict",)),
}


class Config(Settings):
    gain: float = 0
    fails: bool = True
    tests: tuple[str, ...] = ("test",)
    unit: str = "word"
    referee: int = 1
    strict: bool = False
    decoding_version: int = 1
    scoring_version: int = 1


class Four:
    settings, evaluate, metrics, latency_keys = Config, Evaluate, METRICS, frozenset()
    names = tuple(METRICS)

    def graph(self, settings, seed, evaluate, final):
        values = settings.model_dump(include={"gain", "fails", "unit"}) | {"seed": seed}
        model = Stage("training", 1, f"{__name__}:keep", values, training=True)

        def row(test, latency):
            own = values | {"test": test, "latency": latency}
            decoding = Stage("decoding", settings.decoding_version, model.build, own, {"in": model})
            referee = Stage("referee", 1, model.build, {"which": settings.referee})
            inputs = {"decoding": decoding, "referee": referee}
            options = {"strict": settings.strict, "names": self.names}
            build = f"{__name__}:score"
            scores = Stage("scoring", settings.scoring_version, build, options, inputs)
            return Row(test, latency, (scores,))

        return Graph(model, tuple(row(test, k) for test in settings.tests for k in (1, 3)))


class Renamed(Four):
    names = ("hr", "csd", "al", "bleu", "phs")
    metrics = dict(zip(names, METRICS.values(), strict=True))  # noqa: RUF012


def keep(settings, workspace):
    (workspace.out / "kept.json").write_text(json.dumps(dict(settings)))
    yield Progress()


def score(settings, workspace):
    own = json.loads((workspace.inputs["decoding"] / "kept.json").read_text())
    quality = np.array([10.0, 20, 30, 40]) + own["gain"] * len(own["test"])
    failed = 100.0 * own["fails"] * (np.arange(1, 5) == own["seed"])
    values = {"bleu": quality, "csd": failed, "hr": failed, "phs": failed}
    values["al"] = np.full(4, float(own["latency"]))
    statistics = {name: np.column_stack([each, np.ones(4)]) for name, each in values.items()}
    notes = {"latency_unit": own["unit"], "bleu_signature": f"on {own['test']}"}
    names = dict(zip(settings["names"], METRICS, strict=True))
    named = ({new: each[old] for new, old in names.items()} for each in (statistics, METRICS))
    yield Progress(metrics=write_scores(workspace.out, *named), notes=notes)
