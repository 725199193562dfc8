"""A tiny random model of each Hugging Face family, with that family's real tokenizer class."""

import io
import json

import sentencepiece
import torch
import transformers as hf

from simtune_trainables.data.toy import toy_pairs

FAMILIES = ["marian", "t5", "m2m100", "nllb", "mbart", "mbart50"]
NAMED = {
    "t5": {"prefix": "der mann: "},
    "nllb": {"source_code": "deu_Latn", "target_code": "eng_Latn"},
}
_BART = {
    "d_model": 16,
    **{f"{half}_layers": 2 for half in ("encoder", "decoder")},
    **{f"{half}_attention_heads": 2 for half in ("encoder", "decoder")},
    **{f"{half}_ffn_dim": 24 for half in ("encoder", "decoder")},
    "scale_embedding": True,
    "max_position_embeddings": 128,
    "init_std": 0.3,
    "encoder_layerdrop": 0.0,
    "decoder_layerdrop": 0.0,
}


def _tokenizer(family, folder):
    lines = [side for pair in toy_pairs("valid") for side in pair] + ["a: <b/>"]
    model, spm = io.BytesIO(), folder / "pieces.model"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=120,
        character_coverage=1,
        minloglevel=2,
    )
    spm.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    scored = [(processor.id_to_piece(i), processor.get_score(i)) for i in range(3, len(processor))]
    pieces = [piece for piece, _ in scored]
    fairseq = ["<s>", "<pad>", "</s>", "<unk>"]

    def vocabulary(names):
        (folder / "ids.json").write_text(json.dumps({n: i for i, n in enumerate(names)}))
        return str(folder / "ids.json")

    if family.startswith("marian"):
        options = {"source_lang": "de", "target_lang": "en"}
        if family == "marian-separate":
            # Other ids, and the source's padding has the id of the target's commonest piece.
            names = ["</s>", "<unk>", "<pad>", *pieces[::-1], "extra"]
            (folder / "target.json").write_text(json.dumps({n: i for i, n in enumerate(names)}))
            options |= {"target_vocab_file": str(folder / "target.json"), "separate_vocabs": True}
        ids = vocabulary(["</s>", "<unk>", *pieces, "<pad>"])
        return hf.MarianTokenizer(str(spm), str(spm), ids, **options)
    if family == "m2m100":
        return hf.M2M100Tokenizer(vocabulary(fairseq + pieces), str(spm))
    if family == "t5":
        return hf.T5Tokenizer([(n, 0.0) for n in ("<pad>", "</s>", "<unk>")] + scored, extra_ids=0)
    if family == "nllb":
        letters = sorted({letter for piece in pieces for letter in piece})
        names = [*fairseq, *letters, "▁d", "er", "▁t", "he"]
        merges = [("▁", "d"), ("e", "r"), ("▁", "t"), ("h", "e")]
        return hf.NllbTokenizer({name: index for index, name in enumerate(names)}, merges)
    codes = [(code, 0.0) for code in hf.models.mbart50.tokenization_mbart50.FAIRSEQ_LANGUAGE_CODES]
    kind = hf.MBartTokenizer if family == "mbart" else hf.MBart50Tokenizer
    return kind([(name, 0.0) for name in fairseq] + scored + codes + [("<mask>", 0.0)])


def write_model(family, folder, **changes):
    """Returns the `base` section that names it. `changes` are to its config."""
    (scratch := folder / f"{family}-scratch").mkdir()
    tokenizer = _tokenizer(family, scratch)
    ids = {
        "vocab_size": max(tokenizer.get_vocab().values()) + 1 + 120 * (family == "m2m100"),
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    if family == "t5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}
        config = hf.T5Config(**sizes, **ids, decoder_start_token_id=0)
    elif family.startswith("marian"):
        if tokenizer.separate_vocabs:
            ids["decoder_vocab_size"] = len(tokenizer.target_encoder)
            ids["share_encoder_decoder_embeddings"] = False
        config = hf.MarianConfig(**_BART, **ids, decoder_start_token_id=tokenizer.pad_token_id)
    else:
        kind = hf.MBartConfig if family.startswith("mbart") else hf.M2M100Config
        config = kind(**_BART, **ids, decoder_start_token_id=2)
    config.update(changes)
    torch.manual_seed(0)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    model.save_pretrained(folder / family)
    tokenizer.save_pretrained(folder / family)
    return {"huggingface": str(folder / family), **NAMED.get(family, {})}
