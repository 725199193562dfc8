"""A Hugging Face model in the store: a folder that `from_pretrained` loads, and `model.json`."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from simtune.recipe import InputError
from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.units import split_units
from simtune_trainables.decoding.translation import Translation, word_map
from simtune_trainables.huggingface.coder import SHIFT, MarianCoder, TokenizerCoder
from simtune_trainables.huggingface.loading import load, load_weights
from simtune_trainables.huggingface.network import PretrainedNetwork
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.models.folder import MODEL_FILE, read_description
from simtune_trainables.models.formats import write_record
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import Latency


@dataclass(frozen=True)
class PretrainedModel:
    translator: PretrainedNetwork
    vocabularies: TokenizerCoder
    caps: Caps = LEAST

    @staticmethod
    def of(model: Any, tokenizer: Any, frame: Mapping[str, Any]) -> "PretrainedModel":
        halves = model.get_encoder(), model.get_decoder()
        source, target = (half.embed_tokens.num_embeddings for half in halves)
        marian = model.config.model_type == "marian"
        coder = (MarianCoder if marian else TokenizerCoder)(tokenizer, frame, (source, target))
        for half in halves if marian else ():
            # These sinusoids are never saved, yet `from_pretrained` leaves them trainable.
            half.embed_positions.requires_grad_(False)
        return PretrainedModel(PretrainedNetwork(model, coder).eval(), coder)

    @staticmethod
    def open(folder: Path, device: torch.device, dropout: float | None = None) -> "PretrainedModel":
        config = load(AutoConfig, folder)
        if dropout is not None:
            setattr(
                config, "dropout_rate" if hasattr(config, "dropout_rate") else "dropout", dropout
            )
        # Only eager attention returns its weights, and has a second derivative everywhere.
        model = load_weights(
            AutoModelForSeq2SeqLM, folder, config=config, attn_implementation="eager"
        )
        frame = read_description(folder)["huggingface"]
        return PretrainedModel.of(model.to(device), load(AutoTokenizer, folder), frame)

    def save(self, folder: Path) -> None:
        self.translator.model.save_pretrained(folder)
        self.vocabularies.tokenizer.save_pretrained(folder)
        write_record(folder / MODEL_FILE, {"huggingface": self.vocabularies.frame})

    def unmarked(self) -> "PretrainedModel":
        """With outputs that leave their unknown pieces out."""
        coder = copy.copy(self.vocabularies)
        coder.marks_unknown = False
        return replace(self, vocabularies=coder)

    def latency(self, asked: float | None) -> Latency:
        if asked is not None:
            raise InputError(f"latency {asked:g}: this model reads whole sentences; leave it out")
        return None

    @property
    def positions(self) -> int | None:
        """The longest source or target that it can take, if it has a limit."""
        config = self.translator.model.config
        learned = config.model_type in ("marian", "mbart")
        return int(config.max_position_embeddings) if learned else None

    def _most(self, source: Tensor) -> Tensor:
        """How many pieces of its own each output may have."""
        most, given = self.caps.most((source != 0).sum(dim=1)), 1 + self.translator.forced_steps
        return most.clamp(max=self.positions - given - 1) if self.positions else most

    @torch.no_grad()
    def generate(self, source: Tensor, beam: int) -> list[list[int]]:
        """Each output's own pieces. As with ours, the cap follows the sentence's own length."""
        network, coder = self.translator, self.vocabularies
        if self.positions and source.shape[1] > self.positions:
            raise InputError(
                f"a source has {source.shape[1]} pieces, and this model reads {self.positions} at "
                "most; split that line into sentences"
            )
        given, end = 1 + network.forced_steps, coder.frame["target_tail"][0]
        caps = self._most(source)

        def end_at_cap(written: Tensor, scores: Tensor) -> Tensor:
            over = (written.shape[1] - given >= caps).repeat_interleave(beam)[:, None]
            others = torch.arange(scores.shape[1], device=scores.device) != end
            return scores.masked_fill(over & others, -1e9)

        written = network.model.generate(
            network.own_ids(source),
            attention_mask=source != 0,
            num_beams=beam,
            max_length=given + int(caps.max()) + 1,
            logits_processor=[end_at_cap],
        )
        rows = written[:, given:].tolist()
        return [[piece + SHIFT for piece in row[: [*row, end].index(end)]] for row in rows]

    @torch.no_grad()
    def translate(self, source: Tensor, lines: list[str], beam: int) -> list[Translation]:
        network, coder = self.translator, self.vocabularies
        bodies = self.generate(source, beam)
        batch = Batch(source, pad([coder.framed(body, 1) for body in bodies]).to(source.device))
        [result] = network.train_pass(batch, Lesson(attention=True)).passes
        maps, counted = result.cross_attention[-1].mean(dim=1).cpu(), network.counted_source(batch)
        translations, caps = [], self._most(source).tolist()
        for index, (line, body) in enumerate(zip(lines, bodies, strict=True)):
            text, own = coder.text(body, 1), source[index, counted[index]].tolist()[:-1]
            steps = maps[index, network.forced_steps :][: len(body)]
            weights = steps[:, counted[index].cpu()][:, :-1].numpy()
            words = [
                len(split_units(sentence, unit))
                for sentence, unit in zip((line, text), coder.units, strict=True)
            ]
            owners = [self._owners(*each) for each in zip((own, body), (0, 1), words, strict=True)]
            translations.append(
                Translation(
                    text=text,
                    delays=[words[0]] * words[1],
                    seen=[words[0]] * words[1],
                    piece_delays=[len(own) + 1] * (len(body) + 1),
                    source_pieces=len(own) + 1,
                    peak_attention=weights.max(axis=0, initial=0).tolist(),
                    attention=word_map(weights, owners[0], owners[1], *words),
                    capped=len(body) >= caps[index],
                )
            )
        return translations

    def _owners(self, body: list[int], side: int, words: int) -> list[int]:
        """The word that each piece belongs to, as far as the pieces' spelling shows."""
        text, owners = "", []
        for piece in self.vocabularies.spell(body, side):
            text += piece
            begun = len(split_units(text, self.vocabularies.units[side])) + text.endswith(" ")
            owners.append(max(0, min(begun, words) - 1))
        return owners

    @torch.no_grad()
    def forced(self, batch: Batch) -> Tensor:
        """The target's log-probabilities [batch, target]; 0 at padding and at forced pieces."""
        [result] = self.translator.train_pass(batch, Lesson()).passes
        real = result.log_probs.gather(1, batch.target_pieces[:, None] - SHIFT)[:, 0]
        padded = real.new_zeros(batch.target.shape).index_put((batch.target_mask,), real)
        return padded * self.translator.counted_steps(batch)
