"""`simtune score`"""

import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simtune.cli.options import JsonOption, print_json

if TYPE_CHECKING:
    from simtune_trainables.metrics.sentences import AnyAligner, Statistics, SystemOutput


class Tokenizer(enum.StrEnum):
    mteval = "13a"
    intl = "intl"
    zh = "zh"
    char = "char"
    none = "none"


def _file(*names: str, help: str) -> Any:
    return typer.Option(*names, exists=True, dir_okay=False, metavar="FILE", help=help)


def score(
    source: Annotated[Path | None, _file(help="The source, one sentence a line.")] = None,
    hypothesis: Annotated[Path | None, _file(help="The system's output.")] = None,
    references: Annotated[
        list[Path] | None, _file("--reference", help="A reference. Repeatable.")
    ] = None,
    delays: Annotated[
        Path | None, _file(help="For each output word, the source words read; a line a sentence.")
    ] = None,
    instances: Annotated[
        Path | None, _file(help="SimulEval's instances.log, in place of the four files above.")
    ] = None,
    aligner: Annotated[
        str | None,
        typer.Option(metavar="ibm2|mbert|FILE", help="For HR: an aligner, or links as i-j pairs."),
    ] = None,
    align_on: Annotated[
        tuple[Path, Path] | None,
        typer.Option(exists=True, metavar="SRC TGT", help="Parallel text to train ibm2 on."),
    ] = None,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Lower-case for BLEU.")] = False,
    tokenize: Annotated[
        Tokenizer | None,
        typer.Option(help="For BLEU. Default: 13a, or zh for text without spaces."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score any system's output with all the metrics that the given files allow."""
    from simtune._shared import corpus_scores
    from simtune.recipe import InputError
    from simtune_trainables.metrics.catalogue import METRICS
    from simtune_trainables.metrics.external import read_system
    from simtune_trainables.metrics.instances import read_instances
    from simtune_trainables.metrics.quality import tokenizer_for
    from simtune_trainables.metrics.sentences import output_statistics, sentence_scores

    if instances and not (source or hypothesis or references or delays):
        system = read_instances(instances)
    elif source and hypothesis and not instances:
        system = read_system(source, hypothesis, references or [], delays)
    else:
        raise InputError("give either --source and --hypothesis, or --instances alone")
    sample = system.references[0] if system.references else ()
    tokenizer = tokenize.value if tokenize else tokenizer_for(system.target_unit, sample)
    statistics, signatures = output_statistics(system, lowercase, tokenizer)
    statistics |= _alignment_statistics(system, aligner, align_on)
    defined = corpus_scores(statistics, METRICS)
    scores = {name: defined.get(name) for name in METRICS if name in statistics}
    if system.has("delays") and not system.references:
        print("note: without a reference, AL and AP use the output's length", file=sys.stderr)
    if "character" in (system.source_unit, system.target_unit):
        print("note: text without spaces counts in characters, not words", file=sys.stderr)
    if as_json:
        print_json(scores | {"signatures": signatures, "sentences": sentence_scores(statistics)})
        return
    for name, value in scores.items():
        shown = "undefined" if value is None else f"{value:.{METRICS[name].digits}f}"
        print(f"{name:14}{shown:>9}  {signatures.get(name, '')}".rstrip())


def _mbert() -> "AnyAligner":
    import torch

    from simtune.recipe import InputError
    from simtune_trainables.evaluation.settings import MBERT
    from simtune_trainables.models.reference import need_extra

    need_extra("transformers", "huggingface", InputError)
    from simtune_trainables.metrics.mbert import EmbeddingAligner

    return EmbeddingAligner(MBERT, torch.device("cuda" if torch.cuda.is_available() else "cpu"))


def _alignment_statistics(
    system: "SystemOutput", aligner: str | None, align_on: tuple[Path, Path] | None
) -> "Statistics":
    from simtune.recipe import InputError
    from simtune_trainables.metrics.external import read_links, read_parallel
    from simtune_trainables.metrics.sentences import aligner_statistics, link_statistics
    from simtune_trainables.metrics.stages import train_aligner

    if align_on:
        if aligner not in (None, "ibm2"):
            raise InputError("--align-on trains ibm2; leave it out, or use --aligner ibm2")
        sources, targets = read_parallel(align_on)
        return aligner_statistics(system, train_aligner(sources, targets, len(sources)))
    if aligner == "mbert":
        return aligner_statistics(system, _mbert())
    if aligner == "ibm2":
        raise InputError("--aligner ibm2 needs parallel text to learn from; add --align-on SRC TGT")
    if aligner and not Path(aligner).is_file():
        raise InputError(
            f"--aligner {aligner}: no such file; give ibm2, mbert or a file of alignments"
        )
    return link_statistics(system, read_links(Path(aligner), system)) if aligner else {}
