"""The output of a model that learnt tokenised text, for references that are plain."""

import base64
import re
from dataclasses import replace

import numpy as np

from simtune_trainables.data.forms import Form
from simtune_trainables.data.moses import is_escaped, is_tokenized, rules_for
from simtune_trainables.data.plain import Plain
from simtune_trainables.data.units import Unit
from simtune_trainables.decoding.translation import Translation, word_map
from simtune_trainables.metrics.counting import Text, timed
from simtune_trainables.metrics.system import SystemOutput


def like_references(system: SystemOutput) -> SystemOutput:
    """The source becomes plain too, so that latency counts words on both sides."""
    # Another system's output, which has no caps, was converted with its links when it was read.
    if not (system.has("capped") and system.references and (form := _output_form(system))):
        return system
    unit, lines = system.source_unit, system.sources
    sources = Text([Plain(line, ()) for line in lines], unit).in_units()
    if is_tokenized(lines):
        own = Form(moses=rules_for(lines, None))
        sources = [Plain.of(line, own) for line in lines]
    pairs = zip(system.translations, sources, strict=True)
    translations = [_in_words(t, source, Plain.of(t.text, form), unit) for t, source in pairs]
    return replace(system, sources=[s.text for s in sources], translations=translations)


def _output_form(system: SystemOutput) -> Form | None:
    outputs, references = [t.text for t in system.translations], system.references[0]
    tokenized, text = is_tokenized(outputs), "\n".join(references)
    if is_tokenized(references) is not False:
        unlike = is_escaped(outputs) and not re.search(r"&#?\w+;|@-@", text)
        return Form(escapes=True) if unlike and system.target_unit == "word" else None
    # A weak model may write too few stops to show its form.
    if not (tokenized or (tokenized is None and is_tokenized(system.sources))):
        return None
    rules = rules_for(outputs, None)
    # Italian elides as French does, but has no space before these.
    return Form(moses="it" if rules == "fr" and not re.search(" [?!:;]", text) else rules)


def _in_words(translation: Translation, source: Plain, output: Plain, unit: Unit) -> Translation:
    delays, seen = (
        own and timed(own, source, output, (unit, "word"), "the model's output").delays
        for own in (translation.delays, translation.seen)
    )
    if picture := translation.attention:
        cells = np.frombuffer(base64.b64decode(picture), np.uint8).reshape(len(output.pieces), -1)
        weights = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
        columns = [words.start for words in source.units_of(unit)]
        rows = [words.start for words in output.units_of("word")]
        picture = word_map(weights, columns, rows, columns[-1] + 1, rows[-1] + 1)
    # Forced to write a plain reference, the model gets pieces that it never learnt.
    translation = replace(translation, reference_log_prob=None)
    return replace(translation, text=output.text, delays=delays, seen=seen, attention=picture)
