"""WMT's XML since 2021: documents with a source, references, and systems' outputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from simtune.recipe import InputError
from simtune_trainables.data.files import whole_text
from simtune_trainables.data.text import normalise


def xml_rows(
    path: Path, languages: Sequence[str], translators: Sequence[str]
) -> Iterator[list[str]]:
    """With all the references that a segment has. Test suites have none, and are left out."""
    content = whole_text(path).lstrip()
    if "<!ENTITY" in content:
        raise InputError(f"{path} defines entities, which could unpack to any size; expand them")
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}); check that the file is whole") from None
    if root.tag == "tmx":
        raise InputError(f"{path} is a translation memory; rename it to end in .tmx")
    source, target = languages
    documents, pairs = [], set()
    for document in root.iter("doc"):
        original, references = document.find("src"), document.findall("ref")
        if original is None or "testsuite" in document.attrib:
            continue
        pairs |= {f"{original.get('lang')} to {ref.get('lang')}" for ref in references}
        ours = {ref.get("translator", ""): ref for ref in references if ref.get("lang") == target}
        if len(ours) < sum(ref.get("lang") == target for ref in references):
            raise InputError(
                f"{path}: two references of document {document.get('id')} have one translator; "
                "give each <ref> a `translator` of its own"
            )
        if original.get("lang") == source and (ours or not references):
            documents.append((document.get("id"), original, ours))
    known = sorted({name for *_, ours in documents for name in ours})
    if not known:
        found = f"it has {', '.join(sorted(pairs))}" if pairs else "it has no <src> with a <ref>"
        raise InputError(
            f"{path} has no references from {source} to {target}: {found}; check data.source and "
            "data.target, and give a file of one side as `source` or `target`"
        )
    if absent := [name for name in translators if name not in known]:
        raise InputError(
            f"{path} has no translator {absent[0]}; list under `translators` some of "
            f"{', '.join(filter(None, known))}, or remove that key"
        )
    for name, original, ours in documents:
        sources = _segments(original)
        numbers = [number for number, _ in sources]
        chosen = [each for each in translators or known if each in ours]
        sides = [_in_order(_segments(ours[each]), numbers) for each in chosen]
        if None in sides:
            raise InputError(
                f"{path}: translator {chosen[sides.index(None)]} has segments that the source of "
                f"document {name} lacks; check the file, or list the others under `translators`"
            )
        for index, (number, text) in enumerate(sources):
            row = (side[index] for side in sides if side)
            if not (targets := [target for target in row if target is not None]):
                raise InputError(
                    f"{path}: segment {number} of document {name} has no reference; add it, or "
                    "list under `translators` some who cover every document between them"
                )
            yield [text, *targets]


def _in_order(
    segments: list[tuple[str | None, str]], numbers: list[str | None]
) -> list[str | None] | None:
    """A text or None for each of the source's segments, if they can be told apart."""
    if [number for number, _ in segments] == numbers:
        return [text for _, text in segments]
    texts = dict(segments)
    if len(texts) < len(segments) or len({*numbers}) < len(numbers) or texts.keys() - numbers:
        return None
    return [texts.get(number) for number in numbers]


def _segments(side: ElementTree.Element) -> list[tuple[str | None, str]]:
    return [(seg.get("id"), normalise("".join(seg.itertext()))) for seg in side.iter("seg")]
