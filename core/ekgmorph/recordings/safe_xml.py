"""Parsing XML within limits, with no entities and no namespaces in the tags."""

import base64
import math
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.limits import MAX_XML_DEPTH, MAX_XML_ELEMENTS


class _BoundedBuilder(TreeBuilder):
    _depth = 0
    _elements = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        self._elements += 1
        if self._depth > MAX_XML_DEPTH or self._elements > MAX_XML_ELEMENTS:
            raise RecordingError(
                f"the XML is over the limit of {MAX_XML_DEPTH} levels of nesting or "
                f"{MAX_XML_ELEMENTS:,} elements; export one EKG per file"
            )
        return super().start(tag.rpartition("}")[2], attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2])


def parse_xml(data: bytes) -> Element:
    """A DOCTYPE may name a DTD, as MUSE's does. It is never opened."""
    parser = DefusedXMLParser(target=_BoundedBuilder())
    try:
        parser.feed(data)
        root: Element = parser.close()
    except DefusedXmlException:
        raise RecordingError(
            "the XML declares entities, which are never expanded; export it without them"
        ) from None
    except ParseError as error:
        raise RecordingError(
            f"the XML is truncated, malformed or not in its declared encoding, at line "
            f"{error.position[0]}; export it again"
        ) from None
    except (LookupError, ValueError):
        raise RecordingError("the XML's encoding is not supported; export it as UTF-8") from None
    return root


def child_text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def attribute(element: Element, path: str, name: str) -> str:
    child = element.find(path)
    return "" if child is None else child.get(name, "").strip()


def number(text: str, field: str) -> float:
    """Carts set to a European locale write "4,88"."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise RecordingError(f"the XML's {field} is missing or not a number; export it again")
    return value


def base64_bytes(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise RecordingError(
            "the XML's waveform is truncated or not valid Base64; export it again"
        ) from None
