"""The stages behind `similarity` and `hallucination_risk`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simtune.recipe import Progress, Workspace, read_statistics, write_details
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.huggingface.origin import FromHub, encoder_parts
from simtune_trainables.metrics.catalogue import ENCODER_METRICS
from simtune_trainables.metrics.risk import risks
from simtune_trainables.metrics.sentences import mean_of
from simtune_trainables.metrics.similarity import (
    fingerprint,
    similarities,
    vectors_of,
    vocabulary_notes,
)
from simtune_trainables.metrics.stages import stored_system
from simtune_trainables.stages import StageSpec

_MODEL, _ABOUT, _SENTENCES, _VECTORS = "model", "encoder.json", "sentences.json", "vectors.npy"


class SentenceEncoder(FromHub):
    kind = "encoder"

    def subfolders(self, folder: Path) -> list[str]:
        return list(filter(None, encoder_parts(folder, self.name)))

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.device import prepare_device
        from simtune_trainables.huggingface.encoder import Encoder

        device = prepare_device(workspace.cpus, 0)
        with self.fetched(workspace) as (folder, notes):
            encoder = Encoder(folder)
            encoder.model.save(str(workspace.out / _MODEL), create_model_card=False)
            origin = notes.pop("revision", "from a folder")
            about = {"origin": origin, "fingerprint": fingerprint(encoder, device)}
        (workspace.out / _ABOUT).write_text(json.dumps(about))
        yield Progress(notes=notes)


class SourceVectors(StageSpec):
    """All systems that are scored on a text share these."""

    kind, version, inputs = "embedding", 1, ("text", "encoder")
    gpu = True

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        sources = list(ParallelText.open(workspace.inputs["text"]).sentences(0))
        vectors = vectors_of(sources, *_open_encoder(workspace))
        (workspace.out / _SENTENCES).write_text(json.dumps(list(vectors)))
        np.save(workspace.out / _VECTORS, np.array(list(vectors.values())))
        yield Progress()


class _EncoderScores(StageSpec):
    kind, metrics = "scoring", ENCODER_METRICS

    def kept(
        self,
        workspace: Workspace,
        name: str,
        values: Sequence[float | None],
        notes: Mapping[str, str],
    ) -> Progress:
        # A detail with a metric's name lets the report sort sentences by it.
        write_details(workspace.out, {name: values})
        # The key has only the name, which may stand for another commit after `--rerun encoder`.
        origin = {"encoder": _about(workspace)["origin"]}
        return self.scored(workspace, {name: mean_of(values)}, origin | dict(notes))


class SimilarityScores(_EncoderScores):
    version, inputs = 1, ("decoding", "text", "encoder", "sources")
    gpu = True

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        system, stored = stored_system(workspace.inputs), workspace.inputs["sources"]
        sources, outputs = system.sources, [t.text for t in system.translations]
        sentences = json.loads((stored / _SENTENCES).read_text())
        vectors = dict(zip(sentences, np.load(stored / _VECTORS), strict=True))
        encoder, device = _open_encoder(workspace)
        # A source is among these if it was detokenised together with its output.
        new = [sentence for sentence in (*sources, *outputs) if sentence not in vectors]
        values = similarities(sources, outputs, vectors | vectors_of(new, encoder, device))
        notes = vocabulary_notes(sources, outputs, encoder)
        yield self.kept(workspace, "similarity", values, notes)


class RiskScores(_EncoderScores):
    """Apart from similarity, so that neither asking for it nor new constants embed anything."""

    version, inputs = 1, ("decoding", "text", "encoder", "similarity")

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        rows = read_statistics(workspace.inputs["similarity"])["similarity"].tolist()
        values = [value if defined else None for value, defined in rows]
        found = risks(stored_system(workspace.inputs), values, _about(workspace)["fingerprint"])
        yield self.kept(workspace, "hallucination_risk", *found)


def _about(workspace: Workspace) -> Any:
    return json.loads((workspace.inputs["encoder"] / _ABOUT).read_text())


def _open_encoder(workspace: Workspace) -> tuple[Any, Any]:
    from simtune_trainables.device import prepare_device
    from simtune_trainables.huggingface.encoder import stored_encoder

    device = prepare_device(workspace.cpus, workspace.gpus)
    return stored_encoder(workspace.inputs["encoder"] / _MODEL), device
