"""Read the other keys of COCO's images and annotations, in a second pass that is made only if they are asked for."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from detmap._utils.arrays import Indices
from detmap.data.attributes import MOST_FIELDS, Attribute, Owner, changed_since_read, flattened
from detmap.errors import InputError
from detmap.io.scanner.fields import Field
from detmap.io.scanner.json_document import read_json
from detmap.io.source import MemorySource, Source, as_source

_LISTS: dict[str, Owner] = {"images": "image", "annotations": "object"}
# These are read only if they are asked for by name, since they are no attributes, or the built-in fields cover them.
_STANDARD = {
    "images": {"id", "file_name", "width", "height", "coco_url", "flickr_url", "neg_category_ids"},
    "annotations": {"id", "image_id", "category_id", "bbox", "area", "segmentation", "keypoints"},
}
_FIELDS_PER_SCAN = 32  # the scanner's limit
_KEY = rb'("[^"]{1,200}")\s*:'


class OtherKeys:
    """The `read` function of a COCO document's `AttributeSource`. `kept` holds the records of its images."""

    def __init__(self, document: Source | Mapping[str, Any], kept: Indices, encoding: str | None) -> None:
        self._kept, self._encoding, self._name = kept, encoding, "the ground truth"
        self._document: Source | dict[str, list[Mapping[str, Any]]] | None
        if isinstance(document, Mapping):
            self._document = {key: list(document[key]) for key in _LISTS}
            return
        self._name, self._stamp = str(document), document.stamp()
        self._document = as_source(os.path.abspath(document.path)) if self._stamp else None
        if isinstance(document, MemorySource):
            self._document = document

    def __call__(self, name: str | None) -> list[Attribute]:
        if name is not None:
            keys = list(dict.fromkeys([name, *name.split(".")[:2], "attributes"]))
            return list(self._read(dict.fromkeys(_LISTS, keys)))
        keys = self._all_keys()
        return list(self._read({each: [key for key in keys if key not in _STANDARD[each]] for each in _LISTS}))

    def _read(self, keys: Mapping[str, Sequence[str]]) -> Iterator[Attribute]:
        for attribute in self._read_dicts(keys) if isinstance(self._document, dict) else self._scan(keys):
            yield attribute[self._kept] if attribute.owner == "image" else attribute

    def _read_dicts(self, keys: Mapping[str, Sequence[str]]) -> Iterator[Attribute]:
        assert isinstance(self._document, dict)
        for each, owner in _LISTS.items():
            records = self._document[each]
            for key in keys[each]:
                if any(key in record for record in records):
                    yield from flattened(key, owner, [record.get(key) for record in records])

    def _scan(self, keys: Mapping[str, Sequence[str]]) -> Iterator[Attribute]:
        for start in range(0, max(map(len, keys.values())), _FIELDS_PER_SCAN):
            schema = {each: list(map(Field, keys[each][start : start + _FIELDS_PER_SCAN])) for each in _LISTS}
            for each, records in read_json(self._file(), schema, self._encoding).items():
                for key, (codes, values) in records.coded.items():
                    yield from flattened(key, _LISTS[each], values, codes) if values else ()

    def _all_keys(self) -> list[str]:
        """List the most frequent keys. In a file, those at any depth: scanning shows which of them records have."""
        if isinstance(self._document, dict):
            counts = Counter(chain.from_iterable(chain.from_iterable(self._document.values())))
            return [key for key, _ in counts.most_common(MOST_FIELDS) if isinstance(key, str)]
        quoted, keys = Counter[bytes](), []
        with self._file().open_utf8(self._encoding) as file:
            text = b""
            while part := file.read(1 << 22):
                text = text[-256:] + part  # a key may lie across two parts
                quoted.update(re.findall(_KEY, text))
        for key, _ in quoted.most_common(MOST_FIELDS):
            with suppress(ValueError):  # the pattern also fits some text between two strings
                keys.append(json.loads(key).encode().decode())
        return list(dict.fromkeys(keys))

    def _file(self) -> Source:
        if isinstance(self._document, Source) and self._document.stamp() == self._stamp:
            return self._document
        if self._stamp:
            raise changed_since_read(self._name)
        raise InputError(f"{self._name} can be read only once, so its other fields are lost.", "Give it as a file.")
