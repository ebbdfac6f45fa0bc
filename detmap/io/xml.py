"""Parse XML safely: entities are refused, and nothing is fetched.

lxml is the fastest on many small files. On one large file, expat is: it builds no tree, which takes ten times the size.
"""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from xml.parsers import expat

import numpy as np

from detmap._utils.arrays import Indices
from detmap.errors import InputError, quote
from detmap.io.batches import Batch
from detmap.io.source import Source

if TYPE_CHECKING:
    from lxml.etree import _Element

_SAFELY: dict[str, Any] = {"resolve_entities": False, "no_network": True, "load_dtd": False, "encoding": "utf-8"}
_SAFELY |= {"remove_blank_text": True, "remove_comments": True, "remove_pis": True, "collect_ids": False}
_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.:-]+)")
_BEFORE_ROOT = re.compile(rb"(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>[]*+(?:\[.*?\]\s*+)?+>)*+", re.DOTALL)
_CAPITAL_IN_TAG = re.compile(rb"</[a-z]*+[A-Z]")
_ROOT_TAG = re.compile(r"<([A-Za-z][\w.-]*)")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def root_tag(file: Source, encoding: str | None) -> str:
    """Return the first tag in lower case, without parsing the file."""
    match = _ROOT_TAG.search(_COMMENT.sub("", file.head(encoding)))
    return match[1].lower() if match else ""


def parse_together(batch: Batch, encoding: str | None) -> "_Element":
    """Parse files into one tree, so that one XPath query reads a whole column. All tags are in lower case.

    The tree has a child `file` for each file, which holds that file's root.
    """
    from lxml import etree

    texts = [_root_element(*pair, encoding) for pair in zip(batch.files, batch.contents, strict=True)]
    joined, parser = b"<all><file>%b</file></all>" % b"</file><file>".join(texts), etree.XMLParser(**_SAFELY)
    with suppress(etree.XMLSyntaxError):
        tree = etree.fromstring(joined, parser)
        if len(tree) == len(texts) and not tree.xpath("file[count(*) != 1 or text()[normalize-space()]]"):
            for element in tree.iter() if _CAPITAL_IN_TAG.search(joined) else ():
                if element.tag.isascii() and element.tag.isalpha():
                    element.tag = element.tag.lower()
            return tree
    for file, text in zip(batch.files, texts, strict=True):  # to find the one at fault
        try:
            etree.fromstring(text, parser)
        except etree.XMLSyntaxError as error:
            raise _invalid(file, error.msg) from None
    raise InputError(f"{batch.files[0]}, or a file after it, is nested too deeply.")


def parse_events(file: Source, encoding: str | None, parser: expat.XMLParserType) -> None:
    """Run a parser, which calls its handlers, over a file."""
    try:
        parser.Parse(_root_element(file, file.read_bytes(), encoding), True)
    except expat.ExpatError as error:
        raise _invalid(file, str(error)) from None


def _root_element(file: Source, content: bytes, encoding: str | None) -> bytes:
    """Return the root element as UTF-8, on its own lines. A declared encoding overrides `encoding`."""
    if encoding or not content.isascii() or 0 in content:
        if declared := _DECLARED_ENCODING.match(content):
            try:
                content = content.decode(declared[1].decode()).encode()
            except (LookupError, UnicodeError):
                problem = f"{file} declares the encoding {quote(declared[1].decode())}, but cannot be read with it."
                raise InputError(problem, "Correct its first line, or export it again.") from None
        else:
            content = file.decode(content, encoding).encode()
    start = match.end() if (match := _BEFORE_ROOT.match(content)) else 0
    if b"!" in content and b"<!ENTITY" in content:
        raise InputError(f"{file} defines XML entities, which detmap does not expand.", "Export it again.")
    return b"\n" * content.count(b"\n", 0, start) + content[start:] if start else content


def _invalid(file: Source, reason: str) -> InputError:
    return InputError(f"{file} is not valid XML: {reason}.", "Repair the file or export it again.")


class Elements:
    """The elements at a path below a root. Reading them as whole columns is much faster than visiting each."""

    def __init__(self, root: "_Element", path: str) -> None:
        self._root, self._path = root, path
        self.all: list[_Element] = self._find(path)

    def parents_among(self, parents: "Elements") -> Indices:
        """Return the index of each element's parent."""
        index = {element: number for number, element in enumerate(parents.all)}
        return np.array([index[element.getparent()] for element in self.all], np.int32)  # type: ignore[index]

    def texts(self, child: str) -> list[str | None]:
        """Return each element's text at the path `child`, or None where it has none."""
        first = "".join(f"/{step}[1]" for step in child.split("/"))
        texts: list[str | None] = self._find(f"{self._path}{first}/text()[1]")
        if len(texts) == len(self.all):
            return texts
        return [element.findtext(child) for element in self.all] if texts else [None] * len(self.all)

    def _find(self, expression: str) -> Any:
        return self._root.xpath(expression, smart_strings=False)
