"""What must be done to each split's text, so that all of them are plain, or else alike."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from simtune.recipe import InputError
from simtune_trainables.data.forms import Form
from simtune_trainables.data.moses import is_escaped, is_tokenized
from simtune_trainables.data.origin import Origin, Survey, survey
from simtune_trainables.data.plain import Plain
from simtune_trainables.data.units import Unit, is_unbroken, script_of, unit_of

_SIDES = ("source", "target")


@dataclass(frozen=True)
class Wishes:
    """What a sweep says about its text."""

    languages: tuple[str, str]
    marker: str | None
    tokenized: str | None


def convert(line: str, form: Form, marker: str | None) -> str:
    """As a model reads it: plain, or with `marker` between the pieces that the user gave."""
    text = form.plain(line)
    return Plain(text, form.surfaces(line)).marked(marker) if marker else text


@dataclass(frozen=True)
class Text:
    """One side of a split, as far as a sample shows it."""

    form: Form
    lines: list[str]
    """Without any marks."""
    tokenized: bool | None
    unit: Unit
    split_words: frozenset[str]
    """The words that come in several pieces."""


@functools.lru_cache(maxsize=64)
def checked_survey(origin: Origin) -> Survey:
    """Asks first about a file that can be read in two ways. A stage does not ask."""
    if reading := origin.format.reading:
        reading.check(origin.path("file"))
    return survey(origin)


@functools.lru_cache(maxsize=64)
def texts_of(origin: Origin, wishes: Wishes) -> list[Text]:
    found, texts = checked_survey(origin), []
    for side, (head, sample) in enumerate(zip(found.head, found.sample, strict=True)):
        language = wishes.languages[min(side, 1)]
        form = Form.of(sample, language, wishes.marker, wishes.tokenized == "keep", side == 0)
        lines = list(map(form.unmarked, sample))
        tokenized = bool(form.moses or form.escapes) or is_escaped(lines) or is_tokenized(lines)
        given = sample if wishes.marker and side == 0 else []
        split = _split_words(given, replace(form, moses=None, escapes=False))
        texts.append(Text(form, lines, tokenized, unit_of(map(form.unmarked, head)), split))
    return texts


def _split_words(lines: Iterable[str], form: Form) -> frozenset[str]:
    return frozenset(
        word for line in lines for word in {*form.unmarked(line).split()} - {*form.surfaces(line)}
    )


def text_settings(
    origin: Origin, wishes: Wishes, units: Sequence[Unit] = ("word", "word")
) -> dict[str, Any]:
    """Empty for ordinary text, since any setting is part of the key of every model trained on it.

    A side that is segmented into words loses that where `units` is a finer one.
    """
    found, forms, counted = checked_survey(origin), {}, {}
    for side, text in enumerate(texts_of(origin, wishes)):
        form, unit = text.form, units[min(side, 1)]
        if text.unit == "word" and unit != "word" and script_of(text.lines):
            form = replace(form, segmented=unit)
        if form != Form(marker=wishes.marker):
            forms[str(side)] = {name: value for name, value in asdict(form).items() if value}
        elif text.unit != "word" and not is_unbroken(map(form.unmarked, found.head[side])):
            counted[str(side)] = text.unit
    more = {"forms": forms, "units": counted}
    return found.layout | {name: value for name, value in more.items() if value}


def model_units(training: Origin, scored: Iterable[Origin], wishes: Wishes) -> list[Unit]:
    """Those of the training text. With `undo`, the finest that any split has."""
    origins = [training, *(scored if wishes.tokenized == "undo" else ())]
    units: list[Unit] = []
    for side in (0, 1):
        texts = [text for origin in origins for text in texts_of(origin, wishes)[side : side + 1]]
        finer = (text.unit for text in texts if text.unit != "word")
        units.append(next(finer, "word") if script_of(texts[0].lines) else texts[0].unit)
    return units


def check_training(training: Origin, wishes: Wishes) -> None:
    """A model can learn tokenised text as it is or as plain text, and only the user knows which."""
    for name, text in zip(_SIDES, texts_of(training, wishes), strict=False):
        if text.tokenized and wishes.tokenized is None:
            raise InputError(
                f"the {name} is tokenised, so its scores would not be those of plain text; set "
                "data.tokenized to undo, to train and score on plain text, or to keep, to use "
                "the tokens as they are, and any model that was trained on them"
            )


def check_alike(origin: Origin, training: Origin, wishes: Wishes, units: Sequence[Unit]) -> None:
    """Refuse a split that cannot be brought into the form that the model learns."""
    texts, learnt = texts_of(origin, wishes), texts_of(training, wishes)
    for index, text in enumerate(texts):
        side = min(index, 1)
        name, model = _SIDES[side], learnt[side]
        # Outputs are detokenised for references that are all plain.
        plain = side and texts[1].tokenized is False and not any(t.tokenized for t in texts[1:])
        unlike = {text.tokenized, model.tokenized} == {True, False}
        if wishes.tokenized == "keep" and unlike and not plain:
            raise InputError(
                f"its {name} is {'' if text.tokenized else 'not '}tokenised, unlike that of the "
                "training text; tokenise all splits alike, or set data.tokenized to undo"
            )
        if index < 2 and units[side] == "word" != text.unit and script_of(model.lines):
            raise InputError(
                f"the training text's {name} is segmented into words, but this one is not; "
                "segment all splits alike, or set data.tokenized to undo, which counts all of "
                f"them in {text.unit}s"
            )
    _check_pieces(texts[0], learnt[0], wishes.marker)


def _check_pieces(source: Text, learnt: Text, marker: str | None) -> None:
    """A user's own pieces are the vocabulary, and no others can be made from them."""
    for split, whole in ((learnt, source), (source, learnt)):
        words = itertools.chain.from_iterable(map(str.split, whole.lines))
        if not whole.split_words and (
            word := next(filter(split.split_words.__contains__, words), "")
        ):
            where = "in the training text, but not here" if split is learnt else "here alone"
            raise InputError(
                f"the source is split into pieces {where}, so words such as {word!r} would be "
                f"unknown to the model; split all sources alike, with {marker}, or remove "
                "data.subwords to have the pieces joined and learnt anew"
            )
