"""The training loop: update, report, validate, checkpoint."""

import collections
import functools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from simtune.recipe import Diverged, InputError, Progress
from simtune_trainables.data.batches import Batch, BatchStream
from simtune_trainables.data.encoded import Corpus, write_pairs
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.layers import uncompiled
from simtune_trainables.policies.base import Lesson, Term
from simtune_trainables.training.checkpoint import Checkpoint, Position, changing, load_changing
from simtune_trainables.training.first_update import check_new_terms
from simtune_trainables.training.objective import MicroBatch, Objective, Reading
from simtune_trainables.training.optimiser import AdamW
from simtune_trainables.training.schedule import learning_rate
from simtune_trainables.training.settings import Train


class Trainer:
    def __init__(
        self,
        objective: Objective,
        batches: BatchStream,
        validate: Callable[[], dict[str, float]] | None,
        settings: Train,
        seed: int,
        settled: bool = False,
    ) -> None:
        self._settled = settled
        self.objective, self.settings = objective, settings
        self._batches, self._validate = batches, validate
        self._device = objective.student.device
        self._bf16 = settings.precision == "bf16" or (
            settings.precision == "auto" and self._device.type == "cuda"
        )
        self._optimiser = AdamW(objective.optimised(), settings)
        # Each walk through the modules costs a small model a few percent of an update.
        self._parameters, self._begun = list(objective.parameters()), False
        self._at = Position(seed)
        self._best_weights: dict[str, Tensor] = {}
        self._unreported: dict[str, list[Tensor]] = collections.defaultdict(list)
        self._readings: dict[str, list[Reading]] = collections.defaultdict(list)
        self._met: set[str] | None = set()
        """The terms of the updates so far. They are not known just after resuming."""

    def run(self, resume: Path | None = None) -> Iterator[Progress]:
        """Train to the end, and leave the final weights in the student."""
        if resume:
            self.restore(resume)
        train, at = self.settings, self._at
        report_every = min(100, -(-train.updates // 50))
        while at.update < train.updates and not (train.patience and at.stale >= train.patience):
            self.update()
            if (
                at.update % (train.validate_every or train.updates) == 0
                or at.update == train.updates
            ):
                metrics = self._report() | self._validation()
                yield Progress(at.update, train.updates, metrics, self.save)
            elif at.update % report_every == 0:
                yield Progress(at.update, train.updates, self._report())
        if at.update < (train.warmup or 0):
            raise InputError(
                f"train.patience ended the training at update {at.update:,}, inside its warm-up of "
                f"{train.warmup:,}, so it never reached train.lr; raise train.patience or "
                "train.validate_every, or lower train.warmup"
            )
        if self._best_weights:
            load_changing(self.objective.student, self._best_weights)

    def update(self) -> None:
        train, at = self.settings, self._at
        at.update += 1
        batches = [next(self._batches) for _ in range(train.accumulate)]
        source_pieces = sum(int(batch.source_mask.sum()) for batch in batches)
        target_pieces = sum(int(batch.target_mask.sum()) for batch in batches)
        sentences = sum(len(batch.source) for batch in batches)
        lesson = Lesson(
            at.update,
            train.updates,
            train.warmup or 0,
            train.label_smoothing,
            settled=self._settled,
        )
        values: dict[str, Tensor] = {}
        if not (self._begun and self.objective.student.training):
            self.objective.train()
            self._begun = True
        for parameter in self._parameters:
            parameter.grad = None
        micros = (
            MicroBatch(at.seed, index, source_pieces, target_pieces, sentences)
            for index in range(len(batches))
        )
        passes = [
            functools.partial(self._terms, batch, lesson, micro)
            for batch, micro in zip(batches, micros, strict=True)
        ]
        for forward in passes:
            terms = self._without_readings(forward())
            loss = torch.stack([term.weight * term.value for term in terms.values()]).sum()
            loss.backward()
            for name, value in {"loss": loss, **{k: t.value for k, t in terms.items()}}.items():
                values[name] = value.detach() + values.get(name, 0)
        terms_now = {name: value for name, value in values.items() if name != "loss"}
        norms = self.objective.finish_gradients(train.clip)
        if self._met is not None and not self._met.issuperset(terms_now):
            check_new_terms(terms_now, self._met, norms, passes, self._parameters, at.update)
        self._met = (self._met or set()) | terms_now.keys()
        self._optimiser.step(learning_rate(train, at.update))
        for name, value in (values | norms).items():
            self._unreported[name].append(value)

    def _terms(self, batch: Batch, lesson: Lesson, micro: MicroBatch) -> dict[str, Term]:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            terms: dict[str, Term] = self.objective(batch.to(self._device), lesson, micro)
        return terms

    def _without_readings(self, terms: dict[str, Term]) -> dict[str, Term]:
        """Those are put aside for the next report."""
        for name, term in terms.items():
            if isinstance(term, Reading):
                self._readings[name].append(term)
        return {name: term for name, term in terms.items() if not isinstance(term, Reading)}

    def _report(self) -> dict[str, float]:
        """Each term's and each reading's mean since the last report."""
        means = {name: float(torch.stack(v).mean()) for name, v in self._unreported.items()}
        self._unreported.clear()
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            raise Diverged(
                f"{', '.join(broken)} stopped being finite by update {self._at.update}; "
                "lower train.lr or the loss weights, or set train.clip"
            )
        readings = {name: Reading.mean(each) for name, each in self._readings.items()}
        self._readings.clear()
        means |= {name: mean for name, mean in readings.items() if math.isfinite(mean)}
        means["lr"] = learning_rate(self.settings, self._at.update)
        return {f"train/{name}": mean for name, mean in means.items()}

    def _validation(self) -> dict[str, float]:
        student, at = self.objective.student.eval(), self._at
        if not all(weights.isfinite().all() for weights in changing(student).values()):
            raise Diverged(
                f"the weights stopped being finite at update {at.update}; lower train.lr"
            )
        if self._validate is None:
            return {}
        with uncompiled():  # decoding would compile anew, many times
            scores = self._validate()
        at.stale += 1
        if scores["bleu"] > at.best_bleu:
            at.best_bleu, at.best_update, at.stale = scores["bleu"], at.update, 0
            if self.settings.patience:
                self._best_weights = {k: v.clone() for k, v in changing(student).items()}
        kept = {"train/kept_update": float(at.best_update)} if self.settings.patience else {}
        return kept | {f"valid/{name}": score for name, score in scores.items()}

    def save(self, folder: Path) -> None:
        self._at.epoch, self._at.batch = self._batches.epoch, self._batches.index
        moments = self._optimiser.moments
        Checkpoint(self._at, changing(self.objective), moments, self._best_weights).save(folder)

    def restore(self, folder: Path) -> None:
        saved = Checkpoint.open(folder, early_stopping=bool(self.settings.patience))
        load_changing(self.objective, saved.weights)
        self._optimiser.restore(saved.moments)
        self._at, self._best_weights, self._met = saved.position, saved.best, None
        self._batches.seek(self._at.epoch, self._at.batch)


def fit(
    translator: Translator,
    pairs: Iterable[tuple[Sequence[int], Sequence[int]]],
    train: Train,
    seed: int,
    resume: Path | None,
) -> Iterator[Progress]:
    """Train on framed pieces with the policy's own loss, and without validation."""
    with tempfile.TemporaryDirectory() as scratch:
        write_pairs(pairs, Path(scratch))
        batches = BatchStream(Corpus(Path(scratch)), train.batch_tokens, seed)
        yield from Trainer(Objective(translator), batches, None, train, seed).run(resume)
