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
    """By default with every translator's reference. Test suites have none, and are left out."""
    try:
        root = ElementTree.fromstring(whole_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}); check that the file is whole") from None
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
    for name, original, ours in documents:
        sides = [_segments(original)]
        for translator in translators or known:
            side = _segments(ours[translator]) if translator in ours else []
            if [number for number, _ in side] != [number for number, _ in sides[0]]:
                raise InputError(
                    f"{path}: translator {translator} has not exactly the segments of document "
                    f"{name}; list under `translators` those of {', '.join(known)} who have all"
                )
            sides.append(side)
        yield from ([text for _, text in row] for row in zip(*sides, strict=True))


def _segments(side: ElementTree.Element) -> list[tuple[str | None, str]]:
    return [(seg.get("id"), normalise("".join(seg.itertext()))) for seg in side.iter("seg")]
