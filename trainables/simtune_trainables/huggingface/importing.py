"""The `import` stage of a Hugging Face model: load it once, and settle how it is addressed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.formats import MODEL_FILE, reading_model, write_record
from simtune_trainables.huggingface.origin import FromHub
from simtune_trainables.stages import optional

FAMILIES = ("marian", "t5", "mt5", "m2m_100", "mbart")
_UNSPACED = (
    *("zh", "zho", "cmn", "yue", "ja", "jpn", "th", "tha"),
    *("lo", "lao", "km", "khm", "my", "mya"),
)


def read_config(folder: Path) -> dict[str, Any] | None:
    if not (folder / "config.json").is_file():
        return None
    with reading_model(folder):
        return {**json.loads((folder / "config.json").read_bytes())}


def check_family(config: Mapping[str, Any], error: Callable[[str], Exception]) -> None:
    """From a model's `config.json`."""
    families = "give one of the Marian, T5, M2M100, NLLB or mBART families"
    if any(name.startswith("AutoModel") for name in config.get("auto_map") or ()):
        raise error(f"this model needs code of its own, which simtune never runs; {families}")
    if (family := config.get("model_type")) not in FAMILIES:
        raise error(f"this is a {family} model; {families}")


class PretrainedImport(FromHub):
    kind = "import"
    source: str
    target: str
    prefix: str | None = optional()
    source_code: str | None = optional()
    target_code: str | None = optional()

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        import torch
        from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

        from simtune_trainables.huggingface.loading import load, load_weights

        with self.fetched(workspace) as (folder, notes):
            if written := read_config(folder):
                check_family(written, InputError)
            config = load(AutoConfig, folder)
            tokenizer = load(AutoTokenizer, folder)
            frame = _frame(config, tokenizer, self)
            frame |= {"name": self.name, "revision": folder.name} if self.name else {}
            _check_direction(config, tokenizer, frame)
            model = load_weights(AutoModelForSeq2SeqLM, folder, dtype=torch.float32)
            model.generation_config = _generation(model.generation_config, config, frame)
            model.to(_own_precision(model, folder)).save_pretrained(workspace.out)
            tokenizer.save_pretrained(workspace.out)
        write_record(workspace.out / MODEL_FILE, {"huggingface": frame})
        about = [
            self.name or f"a {config.model_type} model",
            f"with the prefix {frame['prefix']!r}" if frame["prefix"] else "",
            "from {} to {}".format(*frame["codes"]) if frame["codes"] else "",
        ]
        yield Progress(notes={"model": " ".join(filter(None, about))} | notes)


def _own_precision(model: Any, folder: Path) -> Any:
    """That of its files, if it holds every weight exactly. A config may name another."""
    import torch
    from safetensors import safe_open

    halves, named = {"BF16": torch.bfloat16, "F16": torch.float16}, set()
    for file in folder.glob("model*.safetensors"):
        with safe_open(file, "pt") as opened:
            names = opened.keys()
            named |= {halves.get(opened.get_slice(name).get_dtype()) for name in names}
    config = read_config(folder) or {}
    named = named or {getattr(torch, str(config.get("dtype") or config.get("torch_dtype")), None)}
    computed = set(model._keys_to_ignore_on_save or ())
    weights = [each for name, each in model.state_dict().items() if name not in computed]
    for kind in named.intersection(halves.values()):
        if all(each.to(kind).to(each.dtype).equal(each) for each in weights):
            return kind
    return torch.float32


def _frame(config: Any, tokenizer: Any, settings: PretrainedImport) -> dict[str, Any]:
    """The ids that go around each side's text. This also sets the tokenizer's languages."""
    codes, languages = [], [settings.source, settings.target]
    named = {"source_code": settings.source_code, "target_code": settings.target_code}
    if config.model_type in ("m2m_100", "mbart"):
        codes = [
            _language_code(tokenizer, key, code or language)
            for (key, code), language in zip(named.items(), languages, strict=True)
        ]
        tokenizer.src_lang, tokenizer.tgt_lang = codes
        tokenizer.init_kwargs.update(src_lang=codes[0], tgt_lang=codes[1])
    elif unused := [key for key, code in named.items() if code]:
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
    return {
        "languages": languages,
        "codes": codes,
        "prefix": prefix,
        "units": ["character" if _language(code) in _UNSPACED else "word" for code in languages],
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


def _language_code(tokenizer: Any, key: str, wanted: str) -> str:
    """An unknown code would silently become the unknown token."""
    tokens = (
        re.fullmatch(r"__(\w{2,3})__|([a-z]{2,3}_[A-Z]\w{1,3})", t) for t in tokenizer.get_vocab()
    )
    known = {match[1] or match[2] for match in tokens if match}
    known |= set(getattr(tokenizer, "lang_code_to_token", ()))
    fitting = [wanted] if wanted in known else [c for c in known if c.split("_")[0] == wanted]
    if len(fitting) != 1:
        near = sorted(fitting or (c for c in known if c[:2] == wanted[:2])) or sorted(known)
        raise InputError(
            f"{key}: this model has no one language named {wanted}; set {key} to its own "
            f"name for it, such as {', '.join(near[:5])}"
        )
    return str(fitting[0])


def _prefix(config: Any, tokenizer: Any, settings: PretrainedImport) -> str:
    prefix = settings.prefix
    if config.model_type == "marian":
        choices = sorted(t for t in tokenizer.get_vocab() if re.fullmatch(">>.+<<", t))
        if choices and (prefix or "").strip() not in choices:
            raise InputError(
                "prefix: this model has several target languages; set prefix to one of "
                f"{', '.join(choices[:20])}"
            )
    if prefix is None and config.model_type in ("t5", "mt5"):
        tasks = getattr(config, "task_specific_params", None) or {}
        task = tasks.get(f"translation_{settings.source}_to_{settings.target}")
        if task is None:
            raise InputError(
                f"prefix: this model names no task from {settings.source} to "
                f"{settings.target}; set prefix to its task's text, or to '' for none"
            )
        return str(task["prefix"])
    return prefix or ""


def _generation(given: Any, config: Any, frame: Mapping[str, Any]) -> Any:
    """Plain decoding into the chosen language, so that the exported folder behaves as scored."""
    return type(given)(
        decoder_start_token_id=frame["decoder_start"],
        forced_bos_token_id=next(iter(frame["target_head"]), None),
        eos_token_id=frame["target_tail"][0],
        pad_token_id=config.pad_token_id,
        bad_words_ids=given.bad_words_ids,
        max_length=512,
    )
