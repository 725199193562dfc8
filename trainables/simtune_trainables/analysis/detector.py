"""The attribution paper's detector of hallucinated pieces, beside one that sees only lengths.

A piece inherits its sentence's label, so the folds split sentences and never pieces. Each fold is
scored by trees fitted on three others; the fifth stops the boosting and sets the threshold.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simtune._shared import read_details
from simtune.recipe import Metric, Progress, Stage, Workspace, write_details
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.analysis.features import Features
from simtune_trainables.analysis.subject import Subject

_TABLE = "Detector, on the model before fine-tuning"
_SCORES = {"f1": "F1", "auroc": "AUROC", "sentence_auroc": "sentence AUROC"}
FOLDS = 5
_PAPER = {
    "n_estimators": 15,
    "max_depth": 6,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "min_child_weight": 3,
    "reg_alpha": 1,
    "reg_lambda": 1,
}


def cross_validate(
    features: NDArray[np.float64], owners: NDArray[np.int64], labels: NDArray[np.bool_]
) -> tuple[dict[str, float], NDArray[np.bool_]]:
    """Scores, and each piece's mark, from each piece's sentence and each sentence's label."""
    from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score
    from xgboost import XGBClassifier

    folds, rng = np.zeros(len(labels), dtype=np.int64), np.random.default_rng(0)
    for members in (np.flatnonzero(labels), np.flatnonzero(~labels)):
        folds[rng.permutation(members)] = np.arange(len(members)) % FOLDS
    truth, marks, aurocs = labels[owners], np.zeros(len(owners), dtype=np.bool_), []
    for fold in range(FOLDS):
        unseen, tuning = folds[owners] == fold, folds[owners] == (fold + 1) % FOLDS
        fitting = ~(unseen | tuning)
        trees = XGBClassifier(**_PAPER, early_stopping_rounds=3, n_jobs=1, random_state=0)
        watched = [(features[tuning], truth[tuning])]
        trees.fit(features[fitting], truth[fitting], eval_set=watched, verbose=False)
        chances = trees.predict_proba(features)[:, 1]
        precision, recall, thresholds = precision_recall_curve(truth[tuning], chances[tuning])
        f1 = precision * recall / np.maximum(precision + recall, 1e-12)
        marks[unseen] = chances[unseen] >= thresholds[f1[:-1].argmax()]
        means = np.bincount(owners, chances) / np.bincount(owners)
        aurocs.append(
            [
                roc_auc_score(truth[unseen], chances[unseen]),
                roc_auc_score(labels[folds == fold], means[folds == fold]),
            ]
        )
    # Folds' chances are on scales of their own, so AUROCs are averaged rather than pooled.
    auroc, sentence_auroc = np.mean(aurocs, axis=0).tolist()
    scores = {"f1": float(f1_score(truth, marks)), "auroc": auroc, "sentence_auroc": sentence_auroc}
    return scores, marks


class Detector(Analysis):
    analysis: str = "detector"
    version, inputs, extra = 2, ("features",), "xgboost"
    gpu = False
    metrics = {
        f"{name}_{score}": Metric(f"{prefix}{label}", None, digits=3, table=_TABLE, bounds=(0, 1))
        for name, prefix in (("detector", ""), ("length_detector", "Length alone: "))
        for score, label in _SCORES.items()
    } | {"always_f1": Metric("Marking everything: F1", None, digits=3, table=_TABLE, bounds=(0, 1))}

    @classmethod
    def of(cls, subject: Subject) -> Stage | None:
        """Of the base, since fine-tuning can invert its main feature."""
        features = Features.of(subject.base)
        return features and cls().stage(features=features)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        details = read_details(workspace.inputs["features"])
        chosen = [index for index, rows in enumerate(details["features"]) if rows]
        labels = np.array([details["features_label"][index] for index in chosen], dtype=np.bool_)
        if min(labels.sum(), (~labels).sum()) < FOLDS:
            warning = (
                f"no detector: it needs the features of {FOLDS} hallucinated and {FOLDS} clean "
                f"sentences, and has {labels.sum()} and {(~labels).sum()}; raise "
                "evaluate.features.sentences"
            )
            yield Progress(notes={"warning": warning})
            return
        counts = np.array([len(details["features"][index]) for index in chosen])
        owners = np.repeat(np.arange(len(chosen)), counts)
        lengths = np.column_stack([[details["source_length"][index] for index in chosen], counts])
        features = np.concatenate([details["features"][index] for index in chosen])
        own, marks = cross_validate(features, owners, labels)
        by_length, _ = cross_validate(lengths[owners], owners, labels)
        marked = dict(
            zip(chosen, (m.tolist() for m in np.split(marks, counts.cumsum()[:-1])), strict=True)
        )
        write_details(
            workspace.out,
            {
                "detector_pieces": details["pieces"],
                "detector_marks": [marked.get(index) for index in range(len(details["pieces"]))],
                "detector_label": details["features_label"],
            },
        )
        share = float(labels[owners].mean())
        yield Progress(
            metrics={f"detector_{name}": score for name, score in own.items()}
            | {f"length_detector_{name}": score for name, score in by_length.items()}
            | {"always_f1": 2 * share / (1 + share)}
        )
