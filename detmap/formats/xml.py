"""Parse XML safely: entities stay unexpanded, and nothing is fetched."""

import re

from lxml import etree

from detmap.errors import InputError
from detmap.formats.source import Source

Element = etree._Element

_DECLARES_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding")
_ROOT_TAG = re.compile(r"<([A-Za-z][\w.-]*)")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


class XmlReader:
    """Reads one file after another. A reader belongs to one thread."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._as_declared, self._as_utf8 = _parser(None), _parser("utf-8")

    def read(self, file: Source) -> Element:
        """The root element. A declared encoding wins over the one given."""
        data, parser = file.read_bytes(), self._as_declared
        if not _DECLARES_ENCODING.match(data):
            data, parser = file.decode(data, self._encoding).encode(), self._as_utf8
        try:
            return etree.fromstring(data.lstrip(), parser)
        except etree.XMLSyntaxError as error:
            raise InputError(f"{file} is not valid XML: {error.msg}. Repair the file or export it again.") from None


def _parser(encoding: str | None) -> etree.XMLParser:
    return etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        remove_blank_text=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )


def root_tag(file: Source, encoding: str | None) -> str:
    """The first tag in lower case, without parsing the file."""
    match = _ROOT_TAG.search(_COMMENT.sub("", file.head(encoding)))
    return match[1].lower() if match else ""


def children_by_tag(element: Element) -> dict[str, Element]:
    """Direct children by their tag in lower case. Of several with one tag, the last."""
    return {str(child.tag).lower(): child for child in element}


def text_of(element: Element | None) -> str:
    """The text of an element that holds nothing else; with an entity in it, the text would be only a part."""
    return "" if element is None or len(element) else element.text or ""
