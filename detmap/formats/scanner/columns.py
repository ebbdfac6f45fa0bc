"""Gather the scans of many stretches of text into whole columns."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from detmap.arrays import Bytes
from detmap.formats.scanner.fields import Coded, Field, Records
from detmap.formats.scanner.vocabulary_kernel import Vocabulary


class GrowingColumns:
    """One column per field. Memory reserved ahead costs nothing until it is written to."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.rows = 0
        self._fields = fields
        self._vocabularies = {field.key: Vocabulary() for field in fields if not field.width}
        self._capacity = 0
        self._arrays = [self._empty(field) for field in fields]

    def append(self, text: Bytes, columns: Sequence[Any], rows: int, rows_to_come: int) -> None:
        """Copy numbers, and code spans of `text`. `rows_to_come` is a guess."""
        start, self.rows = self.rows, self.rows + rows
        if self.rows > self._capacity:
            self._capacity = max(self.rows + rows_to_come * 5 // 4, 2 * self._capacity)
            for place, field in enumerate(self._fields):
                larger = self._empty(field)
                larger[:start] = self._arrays[place][:start]
                self._arrays[place] = larger
        for field, array, column in zip(self._fields, self._arrays, columns, strict=True):
            if field.width:
                array[start : self.rows] = column
            else:
                self._vocabularies[field.key].add_spans(text, column, array[start : self.rows])

    def finish(self, as_json: bool) -> Records:
        """The columns, with each coded word read as JSON or else as UTF-8 text."""
        numbers, coded = {}, {}
        for field, array in zip(self._fields, self._arrays, strict=True):
            if field.width:
                numbers[field.key] = array[: self.rows]
            else:
                words = self._vocabularies[field.key].words()
                values = json.loads(b"[%b]" % b",".join(words)) if as_json else list(map(bytes.decode, words))
                coded[field.key] = Coded(array[: self.rows], values)
        return Records(self.rows, numbers, coded)

    def _empty(self, field: Field) -> Any:
        return np.empty((self._capacity, field.width)) if field.width else np.empty(self._capacity, np.int32)
