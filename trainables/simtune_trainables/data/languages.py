"""The ways in which files name a language, and the script that it is written in."""

import re

# A code, and then its other codes and names.
_KNOWN = {
    "Latin": (
        "en eng english englisch anglais inglés 英文 英语; de deu ger german deutsch allemand; "
        "fr fra fre french français; es spa spanish español; it ita italian italiano; "
        "pt por portuguese português; nl nld dutch nederlands; ro ron romanian română; "
        "cs ces cz czech čeština; pl pol polish polski; fi fin finnish suomi; et est estonian; "
        "sv swe swedish svenska; da dan danish dansk; is isl icelandic íslenska; "
        "hu hun hungarian magyar; tr tur turkish türkçe; lv lav latvian; lt lit lithuanian; "
        "hr hrv croatian; vi vie vietnamese; id ind indonesian; sw swa swahili; ha hau hausa"
    ),
    "Han": "zh zho chi cmn cn ch chinese mandarin 中文 汉语; ja jpn jp japanese 日本語",
    "Cyrillic": "ru rus russian русский; uk ukr ua ukrainian; bg bul bulgarian; kk kaz kazakh",
    "Arabic": "ar ara arabic العربية; fa fas persian farsi; ur urd urdu; ps pus pashto",
    "Devanagari": "hi hin hindi हिन्दी; ne nep nepali; mr mar marathi",
    "Hangul": "ko kor kr korean 한국어",
    "Greek": "el ell gr greek",
    "Hebrew": "he heb iw hebrew",
    "Bengali": "bn ben bengali",
    "Tamil": "ta tam tamil",
    "Thai": "th tha thai ไทย",
    "Lao": "lo lao",
    "Khmer": "km khm khmer",
    "Myanmar": "my mya burmese",
    "Tibetan": "bo bod tibetan; dz dzo dzongkha",
}
_NAMES = [(script, each.split()) for script, all_ in _KNOWN.items() for each in all_.split(";")]
_CODES = {name: names[0] for _, names in _NAMES for name in names}
SCRIPTS = {names[0]: script for script, names in _NAMES}


def language_code(label: str | None) -> str | None:
    """`de` for `de-DE`, `deu_Latn` or `German`. None for what is not known to be a language."""
    name = re.split("[-_]", (label or "").lower())[0]
    return _CODES.get(name)


def matching(label: str, candidates: set[str]) -> set[str]:
    """Those that name the same language. One with the very same region goes before the others."""

    def spelling(name: str) -> str:
        return name.lower().replace("_", "-")

    def language(name: str) -> str:
        return language_code(name) or spelling(name).split("-")[0]

    exact = {name for name in candidates if spelling(name) == spelling(label)}
    return exact or {name for name in candidates if language(name) == language(label)}
