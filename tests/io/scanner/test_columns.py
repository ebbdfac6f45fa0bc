"""Columns that grow while a file is read."""

import numpy as np
import pytest

from detmap._utils import parallel
from detmap.io.scanner import columns
from detmap.io.scanner.columns import GrowingArray, GrowingColumns
from detmap.io.scanner.fields import Field


@pytest.mark.parametrize("chunks", [[], ["", "--"], ["--", "", "-a", "--", "ba"]])
def test_a_coded_field_may_be_absent_until_a_late_chunk_or_throughout(chunks):
    growing = GrowingColumns([Field("name")])
    for chunk in chunks:
        spans = np.array([(at, letter != "-") for at, letter in enumerate(chunk)], np.int32).reshape(-1, 2)
        growing.append(np.frombuffer(chunk.encode() + bytes(8), np.uint8), [spans], len(chunk), rows_to_come=1)

    column = growing.finish(as_json=False).coded["name"]

    assert [[*column.values, "-"][code] for code in column.codes] == list("".join(chunks))


def test_preparing_pages_changes_no_row_even_while_the_array_grows(monkeypatch):
    monkeypatch.setattr(columns, "HUGE_PAGE", 4096)
    chunks, array = np.random.default_rng(0).random((300, 100, 4)), GrowingArray(np.float64, 4)

    def scan(chunk):
        array.prepare()
        return chunk

    with parallel.thread_limit(4):
        parallel.run_in_order(scan, chunks, lambda chunk: array.append(chunk, rows_to_come=1000), most_threads=4)

    assert np.array_equal(array.values, chunks.reshape(-1, 4))
