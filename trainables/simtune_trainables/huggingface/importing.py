"""The `import` stage of a Hugging Face model: load it once, and settle how it is addressed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.huggingface.hub import fetched
from simtune_trainables.huggingface.loading import load, load_weights
from simtune_trainables.huggingface.model import PretrainedModel

FAMILIES = ("marian", "t5", "mt5", "m2m_100", "mbart")
_UNSPACED = {
    "zh",
    "zho",
    "cmn",
    "yue",
    "ja",
    "jpn",
    "th",
    "tha",
    "lo",
    "lao",
    "km",
    "khm",
    "my",
    "mya",
}


def build_import(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    with fetched(settings, workspace.inputs) as origin:
        config = load(AutoConfig, origin.folder)
        if config.model_type not in FAMILIES:
            raise InputError(
                f"huggingface: this is a {config.model_type} model; give one of the Marian, T5, "
                "M2M100, NLLB or mBART families"
            )
        tokenizer = load(AutoTokenizer, origin.folder)
        frame = _frame(config, tokenizer, settings) | origin.download
        _check_direction(config, tokenizer, frame)
        model = load_weights(AutoModelForSeq2SeqLM, origin.folder, dtype=torch.float32)
        model.generation_config = _generation(model.generation_config, config, frame)
        PretrainedModel.of(model, tokenizer, frame).save(workspace.out)
    about = [
        settings.get("name", f"a {config.model_type} model"),
        f"with the prefix {frame['prefix']!r}" if frame["prefix"] else "",
        "from {} to {}".format(*frame["codes"]) if frame["codes"] else "",
    ]
    yield Progress(notes={"model": " ".join(filter(None, about))} | origin.notes)


def _frame(config: Any, tokenizer: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The ids that go around each side's text. This also sets the tokenizer's languages."""
    codes = []
    if config.model_type in ("m2m_100", "mbart"):
        codes = [_language_code(tokenizer, settings, side) for side in ("source", "target")]
        tokenizer.src_lang, tokenizer.tgt_lang = codes
        tokenizer.init_kwargs.update(src_lang=codes[0], tgt_lang=codes[1])
    elif unused := [key for key in ("source_code", "target_code") if key in settings]:
        raise InputError(f"{unused[0]}: this model has no language tokens; use prefix instead")
    prefix = _prefix(config, tokenizer, settings)
    source_head, source_tail = _around(tokenizer, "text")
    target_head, (end, *after) = _around(tokenizer, "text_target")
    if config.model_type == "mbart":
        # The first mBART has the language after the end mark, and starts decoding from it.
        start = after[0] if after else end
    else:
        start, target_head = config.decoder_start_token_id, target_head + after
    if getattr(tokenizer, "separate_vocabs", False):
        end = tokenizer.target_encoder[tokenizer.eos_token]
    languages = (_language(settings[side]) for side in ("source", "target"))
    return {
        "languages": [settings["source"], settings["target"]],
        "codes": codes,
        "prefix": prefix,
        "units": ["character" if language in _UNSPACED else "word" for language in languages],
        "source_head": source_head + tokenizer(prefix.strip(), add_special_tokens=False).input_ids,
        "source_tail": source_tail,
        "decoder_start": start,
        "target_head": target_head,
        "target_tail": [end],
    }


def _language(code: str) -> str:
    return re.split("[-_]", code.lower())[0]


def _check_direction(config: Any, tokenizer: Any, frame: Mapping[str, Any]) -> None:
    """As far as its language tokens, its tokenizer or its task name one."""
    named = frame["codes"] or [getattr(tokenizer, f"{s}_lang", None) for s in ("source", "target")]
    for name, task in (getattr(config, "task_specific_params", None) or {}).items():
        pair = re.fullmatch("translation_(.+)_to_(.+)", name)
        if pair and task.get("prefix", "").strip() == frame["prefix"].strip() != "":
            named = pair.groups()
    source, target = map(_language, frame["languages"])
    # `deu` and `de` are one language.
    if source != target and all(
        _language(code or "").startswith(other)
        for code, other in zip(named, (target, source), strict=True)
    ):
        raise InputError(
            f"huggingface: this model, as it is addressed, translates {' to '.join(named)}, and "
            f"here it would have to translate {source} to {target}; name a model, a prefix or "
            "codes of that direction"
        )


def _around(tokenizer: Any, argument: str) -> tuple[list[int], list[int]]:
    body = tokenizer(**{argument: "a"}, add_special_tokens=False).input_ids
    whole = tokenizer(**{argument: "a"}).input_ids
    start = whole.index(body[0])
    return whole[:start], whole[start + len(body) :]


def _language_code(tokenizer: Any, settings: Mapping[str, Any], side: str) -> str:
    """An unknown code would silently become the unknown token."""
    tokens = (
        re.fullmatch(r"__(\w{2,3})__|([a-z]{2,3}_[A-Z]\w{1,3})", t) for t in tokenizer.get_vocab()
    )
    known = {match[1] or match[2] for match in tokens if match}
    known |= set(getattr(tokenizer, "lang_code_to_token", ()))
    wanted = settings.get(f"{side}_code", settings[side])
    fitting = [wanted] if wanted in known else [c for c in known if c.split("_")[0] == wanted]
    if len(fitting) != 1:
        near = sorted(fitting or (c for c in known if c[:2] == wanted[:2])) or sorted(known)
        raise InputError(
            f"{side}_code: this model has no one language named {wanted}; set {side}_code to its "
            f"own name for it, such as {', '.join(near[:5])}"
        )
    return str(fitting[0])


def _prefix(config: Any, tokenizer: Any, settings: Mapping[str, Any]) -> str:
    prefix: str | None = settings.get("prefix")
    if config.model_type == "marian":
        choices = sorted(t for t in tokenizer.get_vocab() if re.fullmatch(">>.+<<", t))
        if choices and (prefix or "").strip() not in choices:
            raise InputError(
                "prefix: this model has several target languages; set prefix to one of "
                f"{', '.join(choices[:20])}"
            )
    if prefix is None and config.model_type in ("t5", "mt5"):
        tasks = getattr(config, "task_specific_params", None) or {}
        task = tasks.get(f"translation_{settings['source']}_to_{settings['target']}")
        if task is None:
            raise InputError(
                f"prefix: this model names no task from {settings['source']} to "
                f"{settings['target']}; set prefix to its task's text, or to '' for none"
            )
        return str(task["prefix"])
    return prefix or ""


def _generation(given: Any, config: Any, frame: Mapping[str, Any]) -> Any:
    """Plain decoding into the chosen language, so that the exported folder behaves as scored."""
    return GenerationConfig(
        decoder_start_token_id=frame["decoder_start"],
        forced_bos_token_id=next(iter(frame["target_head"]), None),
        eos_token_id=frame["target_tail"][0],
        pad_token_id=config.pad_token_id,
        bad_words_ids=given.bad_words_ids,
        max_length=512,
    )
