from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage


class Config(Settings):
    steps: int = 3


class Halving:
    settings = Config
    evaluate = Evaluate
    metrics = {"error": Metric("Error", "min", digits=3)}
    latency_keys = frozenset()

    def graph(self, settings, seed, evaluate, final):
        values = {"steps": settings.steps, "seed": seed}
        model = Stage("training", 1, "halving:train", values, training=True)
        score = Stage("scoring", 1, "halving:score", inputs={"model": model})
        return Graph(model, (Row("valid", None, (score,)),))


def train(settings, workspace):
    error = settings["seed"]
    for step in range(1, settings["steps"] + 1):
        error /= 2
        yield Progress(step, settings["steps"], {"valid/error": error})
    (workspace.out / "error.txt").write_text(str(error))


def score(settings, workspace):
    yield Progress(metrics={"error": float((workspace.inputs["model"] / "error.txt").read_text())})
