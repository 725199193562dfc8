"""`toy`: a synthetic corpus from a small German-like grammar. It is not real German.

The source puts the verb last in subordinate clauses and after an auxiliary, while the English
target puts it before the object. A reader who waits too little has to guess that verb.
"""

import random

SIZES = {"train": 6000, "valid": 200, "test": 300}

Phrase = tuple[str, str]


def _words(text: str) -> list[list[str]]:
    return [entry.split("/") for entry in text.split()]


# German / gender / English
_ACTORS = _words(
    "mann/m/man frau/f/woman kind/n/child hund/m/dog lehrer/m/teacher katze/f/cat pferd/n/horse "
    "koch/m/cook tante/f/aunt vogel/m/bird mutter/f/mother schaf/n/sheep"
)
_THINGS = _words(
    "ball/m/ball tasche/f/bag buch/n/book tisch/m/table lampe/f/lamp brot/n/bread hut/m/hat "
    "blume/f/flower boot/n/boat stuhl/m/chair karte/f/map bild/n/picture"
)
# German present / participle / English present / participle
_VERBS = _words(
    "sieht/gesehen/sees/seen kauft/gekauft/buys/bought findet/gefunden/finds/found "
    "malt/gemalt/paints/painted nimmt/genommen/takes/taken bringt/gebracht/brings/brought "
    "sucht/gesucht/seeks/sought wirft/geworfen/throws/thrown zieht/gezogen/pulls/pulled "
    "versteckt/versteckt/hides/hidden"
)
_ADJECTIVES = _words("alt/old klein/small neu/new rot/red gut/good schwer/heavy gelb/yellow")
_ADVERBS = _words("heute/today hier/here wieder/again oft/often schnell/quickly")
_CONJUNCTIONS = _words("weil/because wenn/if obwohl/although bevor/before")
_ARTICLES = {"m": "der", "f": "die", "n": "das"}


def toy_pairs(split: str) -> list[Phrase]:
    """The sentence pairs of a split. No source sentence occurs twice, in or across splits."""
    rng = random.Random(2025)
    pairs: dict[str, str] = {}
    start = 0
    for name, size in SIZES.items():
        while len(pairs) < start + size:
            pairs.setdefault(*_sentence(rng))
        if name == split:
            break
        start += size
    return list(pairs.items())[start:]


def _pick(rng: random.Random, entries: list[list[str]]) -> list[str]:
    # Python promises the same stream across versions for random() alone, not for choice().
    return entries[int(rng.random() * len(entries))]


def _sentence(rng: random.Random) -> Phrase:
    source, target = _clause(rng, subordinate=False)
    if rng.random() < 0.6:
        german, english = _pick(rng, _CONJUNCTIONS)
        clause = _clause(rng, subordinate=True)
        source, target = f"{source}, {german} {clause[0]}", f"{target} {english} {clause[1]}"
    return f"{source}.", f"{target}."


def _clause(rng: random.Random, subordinate: bool) -> Phrase:
    actor, thing = _noun_phrase(rng, _ACTORS, False), _noun_phrase(rng, _THINGS, True)
    present, participle, english_present, english_participle = _pick(rng, _VERBS)
    adverb = _pick(rng, _ADVERBS) if rng.random() < 0.3 else ["", ""]
    if rng.random() < 0.3:
        finite, rest, english = "hat", participle, f"has {english_participle}"
    else:
        finite, rest, english = present, "", english_present
    middle = [adverb[0], thing[0], rest]
    source = [actor[0], *middle, finite] if subordinate else [actor[0], finite, *middle]
    target = [actor[1], english, thing[1], adverb[1]]
    return " ".join(filter(None, source)), " ".join(filter(None, target))


def _noun_phrase(rng: random.Random, nouns: list[list[str]], accusative: bool) -> Phrase:
    noun, gender, english = _pick(rng, nouns)
    article, ending = ("den", "en") if accusative and gender == "m" else (_ARTICLES[gender], "e")
    if rng.random() < 0.3:
        stem, adjective = _pick(rng, _ADJECTIVES)
        return f"{article} {stem}{ending} {noun}", f"the {adjective} {english}"
    return f"{article} {noun}", f"the {english}"
