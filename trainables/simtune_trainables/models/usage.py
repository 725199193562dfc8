"""How a model is run, beyond its weights. No training depends on any of it."""

import functools
import itertools
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from simtune.recipe import Progress, Workspace
from simtune.stored import Home, stage_input
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.forms import SAMPLE
from simtune_trainables.data.moses import is_tokenized
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.formats import USAGE_FILE, read_record, reading_model, write_record
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.rules.base import Rule
from simtune_trainables.rules.catalogue import read_rule
from simtune_trainables.stages import StageSpec


@dataclass(frozen=True)
class Usage:
    caps: Caps = LEAST
    rule: Rule | None = None
    """Without one, the policy that it was trained with decides."""
    keeps_tokens: bool = True
    """Whether it may have learnt tokenised text, so that such input must be left as it is."""

    def save(self, folder: Path) -> None:
        rule = self.rule and self.rule.model_dump(mode="json")
        write_record(folder / USAGE_FILE, asdict(self) | {"rule": rule})

    @staticmethod
    def open(folder: Path) -> "Usage":
        """That of an export, or of a `caps` stage."""
        if not os.path.lexists(folder / USAGE_FILE):
            return Usage()
        with reading_model(folder):
            record = read_record(folder / USAGE_FILE)
            rule = record["rule"] and read_rule(record["rule"])
            # Its latency is a default, which `evaluate.latency` may replace.
            rule = rule and type(rule).model_construct(set(), **dict(rule))
            return Usage(Caps(**record["caps"]), rule, record["keeps_tokens"])


def usage_of(model: str | os.PathLike[str], home: Home) -> Usage:
    """That of an exported folder, or of a model in the store."""
    if Path(model).is_dir():
        return Usage.open(Path(model))
    return _learnt(*(stage_input(os.fspath(model), name, home) for name in ("corpus", "train")))


@functools.cache
def _learnt(corpus: Path | None, text: Path | None) -> Usage:
    if not (corpus and text):
        return Usage()
    sources = list(itertools.islice(ParallelText.open(text).sentences(0), SAMPLE))
    return Usage(LEAST.fitting(Corpus(corpus).lengths), None, is_tokenized(sources) is not False)


class FittedCaps(StageSpec):
    kind, version, inputs = "caps", 2, ("corpus",)
    least: Caps = LEAST

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        Usage(self.least.fitting(Corpus(workspace.inputs["corpus"]).lengths)).save(workspace.out)
        yield Progress()
