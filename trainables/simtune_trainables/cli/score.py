"""`simtune score`"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simtune.cli.options import JsonOption, print_json

if TYPE_CHECKING:
    from simtune_trainables.metrics.alignment import AnyAligner
    from simtune_trainables.metrics.external import Reader
    from simtune_trainables.metrics.system import SystemOutput
    from simtune_trainables.metrics.tokenizers import BleuIn
    from simtune_trainables.stages import Statistics

_TOKENIZERS = (
    "For BLEU: 13a, intl, zh, char, none, moses, spm, flores101, flores200, spBLEU-1K, ja-mecab "
    "(needs the extra ja) or ko-mecab (the extra ko). By default it follows the script."
)
_BLEU_KIND = (
    "A further BLEU, reported as bleu_NAME. Its options are a tokeniser, lowercase, or both, as "
    "in papers=moses,lowercase. Repeatable."
)
_SIMILARITY = (
    "Add similarity and hallucination_risk by this sentence encoder: a folder, or a name on the "
    "hub such as sentence-transformers/LaBSE."
)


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
    similarity: Annotated[str | None, typer.Option(metavar="MODEL", help=_SIMILARITY)] = None,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Lower-case for BLEU.")] = False,
    tokenize: Annotated[str | None, typer.Option(metavar="NAME", help=_TOKENIZERS)] = None,
    bleu_kinds: Annotated[
        list[str] | None, typer.Option("--bleu-kind", metavar="NAME=OPTIONS", help=_BLEU_KIND)
    ] = None,
    language: Annotated[
        str, typer.Option(metavar="CODE", help="The output's language, for Moses's rules.")
    ] = "en",
    keep_tokenized: Annotated[
        bool, typer.Option("--keep-tokenized", help="Score tokenised text as it is.")
    ] = False,
    trust_sides: Annotated[
        bool, typer.Option("--trust-sides", help="Accept an output in its source's language.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Score any system's output with all the metrics that the given files allow."""
    from simtune._shared import corpus_scores, side_by_side
    from simtune.recipe import InputError
    from simtune_trainables.metrics.alignment import Judgement, judge
    from simtune_trainables.metrics.anticipation import anticipation_statistics
    from simtune_trainables.metrics.bleu_kinds import bleu_kind, kind_statistics
    from simtune_trainables.metrics.catalogue import METRICS
    from simtune_trainables.metrics.external import Reader
    from simtune_trainables.metrics.sentences import result_statistics, sentence_scores
    from simtune_trainables.metrics.tokenizers import BleuIn, check_tokenizer

    if tokenize is not None:
        check_tokenizer(tokenize, True, InputError)
    kinds, links_file = _bleu_kinds(bleu_kinds or [], language), _links_file(aligner, align_on)
    encoder = None if similarity is None else _encoder_origin(similarity)
    reader = Reader(target_language=language, keep_tokens=keep_tokenized, trust_sides=trust_sides)
    if instances and not (source or hypothesis or references or delays):
        system, links = reader.from_log(instances, links_file)
    elif source and hypothesis and not instances:
        system, links = reader.from_files(source, hypothesis, references or [], delays, links_file)
    else:
        raise InputError("give either --source and --hypothesis, or --instances alone")
    bleu = BleuIn(lowercase=lowercase, tokenize=tokenize, language=language)
    options = bleu.bleu_options(system.references[0] if system.references else ())
    parts = [result_statistics(system, *options)]
    parts += [kind_statistics(system, *kind) for kind in kinds.items()]
    if opened := _aligner(system, reader, aligner, align_on):
        found = judge(system, *opened)
        parts.append((found.statistics, found.notes))
        more, noted = anticipation_statistics(system, *opened)
        # The warning about HR has named the aligner's fault already.
        parts.append((more, {topic: text for topic, text in noted.items() if topic != "warning"}))
    elif links is not None:
        found = Judgement.of(system, links)
        parts.append((found.statistics, found.notes))
    statistics = {name: rows for own, _ in parts for name, rows in own.items()}
    said = [notes for _, notes in parts]
    if encoder:
        more, each = _encoder_statistics(system, encoder)
        statistics, said = statistics | more, [*said, *each]
    notes, metrics = _joined(said), side_by_side(METRICS | {n: bleu_kind(n) for n in kinds})
    defined = corpus_scores(statistics, metrics)
    scores = {name: defined.get(name) for name in metrics if name in statistics}
    if "warning" in notes:
        print(f"warning: {notes['warning']}", file=sys.stderr)
    signatures = {n: notes[f"{n}_signature"] for n in ("bleu", *kinds, "chrf") if n in scores}
    if as_json:
        sentences = sentence_scores(statistics, metrics)
        print_json(scores | notes | {"signatures": signatures, "sentences": sentences})
        return
    beside = signatures | {"al": notes.get("latency_unit", ""), "hr": notes.get("aligner", "")}
    beside["similarity"], width = notes.get("encoder", ""), max(13, *map(len, scores)) + 1
    for name, value in scores.items():
        shown = "undefined" if value is None else f"{value:.{metrics[name].digits}f}"
        print(f"{name:{width}}{shown:>9}  {beside.get(name, '')}".rstrip())


def _joined(said: list[dict[str, str]]) -> dict[str, str]:
    """All the notes as one, in which no warning takes the place of another."""
    notes = {topic: text for own in said for topic, text in own.items()}
    warning = "\nwarning: ".join(own["warning"] for own in said if "warning" in own)
    return notes | ({"warning": warning} if warning else {})


def _bleu_kinds(given: list[str], language: str) -> "dict[str, BleuIn]":
    """By the names of their metrics."""
    from simtune.recipe import InputError
    from simtune_trainables.metrics.bleu_kinds import check_kind, metric_name
    from simtune_trainables.metrics.tokenizers import BleuIn, check_tokenizer

    kinds: dict[str, BleuIn] = {}
    for text in given:
        kind, _, written = text.partition("=")
        options = [option.strip() for option in written.split(",")]
        tokenizers = [option for option in options if option != "lowercase"]
        try:
            if not all(options) or len(tokenizers) > 1:
                raise ValueError("write a name and its options, as in papers=moses,lowercase")
            check_kind(kind, kinds)
            tokenize = check_tokenizer(tokenizers[0], True) if tokenizers else None
        except ValueError as error:
            raise InputError(f"--bleu-kind {text}: {error}") from None
        own = BleuIn(lowercase="lowercase" in options, tokenize=tokenize, language=language)
        kinds[metric_name(kind)] = own
    return kinds


def _links_file(aligner: str | None, align_on: tuple[Path, Path] | None) -> Path | None:
    from simtune.recipe import InputError
    from simtune_trainables.plugins import need_extra

    if align_on and aligner not in (None, "ibm2"):
        raise InputError("--align-on trains ibm2; leave it out, or use --aligner ibm2")
    if aligner == "ibm2" and not align_on:
        raise InputError("--aligner ibm2 needs parallel text to learn from; add --align-on SRC TGT")
    if aligner == "mbert":
        need_extra("huggingface", InputError)
    if aligner in (None, "ibm2", "mbert"):
        return None
    if not (path := Path(str(aligner))).exists():
        raise InputError(
            f"--aligner {aligner}: no such file; give ibm2, mbert or a file of alignments"
        )
    return path


def _aligner(
    system: "SystemOutput",
    reader: "Reader",
    aligner: str | None,
    align_on: tuple[Path, Path] | None,
) -> "tuple[AnyAligner, str | None] | None":
    """With the name of its model, if it has one."""
    from simtune.recipe import InputError
    from simtune_trainables.data.direction import check_like_training
    from simtune_trainables.data.text import read_sides
    from simtune_trainables.metrics.alignment import train_aligner

    if align_on:
        sides = read_sides([(align_on[0], "source"), (align_on[1], "reference")])
        sources, targets = map(reader.for_aligner, sides, (0, 1))
        try:
            check_like_training([system.sources], [sources, targets])
        except InputError:
            raise InputError(
                f"--align-on: {align_on[1]} is in the language of the source; give the source's "
                "side first"
            ) from None
        return train_aligner(sources, targets, len(sources)), None
    if aligner == "mbert":
        import torch

        from simtune_trainables.huggingface.hub import download
        from simtune_trainables.metrics.mbert import EmbeddingAligner
        from simtune_trainables.metrics.settings import MBERT

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        return EmbeddingAligner(download(MBERT, None), device), MBERT
    return None


def _encoder_origin(given: str) -> Path | str:
    """A folder, or a name on the hub."""
    from simtune.recipe import InputError
    from simtune_trainables.evaluation.similarity import hub_name
    from simtune_trainables.plugins import need_extra

    need_extra("huggingface", InputError, "sentence_transformers")
    if given and (folder := Path(os.path.expanduser(given))).is_dir():
        return folder
    if not given or given.startswith((".", "/", "~")) or given.count("/") > 1:
        raise InputError(
            f"--similarity {given}: no such folder; give one, or a name on the hub such as "
            "sentence-transformers/LaBSE"
        )
    return hub_name(given)


def _encoder_statistics(
    system: "SystemOutput", origin: Path | str
) -> "tuple[Statistics, list[dict[str, str]]]":
    """And each metric's notes."""
    import torch

    from simtune_trainables.huggingface.encoder import Encoder
    from simtune_trainables.metrics import similarity
    from simtune_trainables.metrics.encoder_stages import SentenceEncoder
    from simtune_trainables.metrics.risk import risks
    from simtune_trainables.metrics.sentences import mean_of

    folder = origin if isinstance(origin, Path) else SentenceEncoder(name=origin).download(origin)
    notes = {"encoder": "from a folder" if folder is origin else f"{origin} at {folder.name}"}
    encoder, device = Encoder(folder), torch.device("cuda" if torch.cuda.is_available() else "cpu")
    sources, outputs = system.sources, [t.text for t in system.translations]
    vectors = similarity.vectors_of([*sources, *outputs], encoder, device)
    values = similarity.similarities(sources, outputs, vectors)
    notes |= similarity.vocabulary_notes(sources, outputs, encoder)
    risk, doubts = risks(system, values, similarity.fingerprint(encoder, device))
    return {"similarity": mean_of(values), "hallucination_risk": mean_of(risk)}, [notes, doubts]
