"""A tiny random model of each Hugging Face family, for the `toy` corpus."""

import json
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers as hf

from simtune_trainables.data.settings import SentencePiece
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import learn_pieces
from simtune_trainables.huggingface.loading import loading

_WIDTH, _FFN, _LAYERS, _HEADS = 32, 64, 2, 2


def write_base(family: str, folder: Path) -> dict[str, str]:
    """Fill an empty folder, and return the `base` section that names it."""
    tokenizer = _tokenizer(family, folder)
    config = hf.AutoConfig.for_model(
        family,
        vocab_size=max(tokenizer.get_vocab().values()) + 1,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=(
            tokenizer.eos_token_id if family in ("m2m_100", "mbart") else tokenizer.pad_token_id
        ),
        d_model=_WIDTH,
        **_sizes(family),
    )
    torch.manual_seed(0)
    with loading(folder):
        hf.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return {"huggingface": str(folder)} | ({"prefix": "hier "} if "t5" in family else {})


def _sizes(family: str) -> dict[str, Any]:
    if "t5" in family:
        return {"d_kv": _WIDTH // _HEADS, "d_ff": _FFN, "num_layers": _LAYERS, "num_heads": _HEADS}
    half = {"layers": _LAYERS, "attention_heads": _HEADS, "ffn_dim": _FFN, "layerdrop": 0.0}
    sizes = {f"{side}_{key}": half[key] for side in ("encoder", "decoder") for key in half}
    return sizes | {"attention_dropout": 0.0, "scale_embedding": True, "init_std": 0.1}


def _tokenizer(family: str, folder: Path) -> Any:
    lines = [line for pair in toy_pairs("valid") for line in pair]
    model = learn_pieces(lines, SentencePiece(size=200))
    known = sentencepiece.SentencePieceProcessor(model_proto=model)
    pieces = [(known.id_to_piece(i), known.get_score(i)) for i in range(4, len(known))]
    if family == "marian":
        names = ["</s>", "<unk>", *dict(pieces), "<pad>"]
        (ids := folder / "ids.json").write_text(json.dumps({n: i for i, n in enumerate(names)}))
        (spm := folder / "pieces.model").write_bytes(model)
        return hf.MarianTokenizer(str(spm), str(spm), str(ids))
    if "t5" in family:
        return hf.T5Tokenizer([(n, 0.0) for n in ("<pad>", "</s>", "<unk>")] + pieces, extra_ids=0)
    return hf.MBart50Tokenizer([(n, 0.0) for n in ("<s>", "<pad>", "</s>", "<unk>")] + pieces)
