"""The one reader of tables: CSV as people save it, workbooks, Parquet, and data frames.

>>> columns = open_table({"Label": ["cat", "dog"], "Score": [0.9, 0.2]}).read(text=["label"], numbers=["score"])
>>> columns.coded["label"].tolist(), columns.numbers["score"].tolist(), str(columns.origin.location(1))
(['cat', 'dog'], [0.9, 0.2], 'the table, row 2')
"""

import os
from collections.abc import Sequence

from detmap.data.options import PathLike
from detmap.errors import InputError
from detmap.io.source import MOST_TEXT_BYTES, MemorySource, Source, as_source
from detmap.io.table.base import Columns, Table
from detmap.io.table.frame import Frame, FrameTable, is_frame

__all__ = ["SUFFIXES", "Columns", "Table", "TableLike", "is_frame", "open_table"]

SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods")
TableLike = PathLike | Source | Frame

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    source: TableLike, encoding: str | None = None, *, expected: Sequence[str] = (), name: str = "the table"
) -> Table:
    """Open a table and read its header.

    Args:
        source: A file, a data frame (pandas, polars or Arrow), or a dict of columns.
        encoding: The encoding of a text file that is not UTF-8.
        expected: Likely column names. They identify the header where a title stands above it.
        name: What messages call a data frame.
    """
    if is_frame(source):
        return FrameTable(source, name)
    if not isinstance(source, str | os.PathLike | Source):
        raise InputError(f"{name} is a {type(source).__name__}, but must be a path, a data frame or a dict of columns.")
    return _open_file(as_source(source), encoding, expected)


def _open_file(source: Source, encoding: str | None, expected: Sequence[str]) -> Table:
    """Choose the reader by the first bytes. The readers are imported late, because pyarrow is slow to import."""
    if source.is_folder() and len(tables := [each for each in source.children() if each.suffix in SUFFIXES]) == 1:
        [source] = tables  # as in a zip of one table
    if source.size() is None:  # a pipe can be read only once, but a table is read for its header and for its columns
        source = _in_memory(source)
    with source.open() as file:
        start = file.read(4)
    if start in _WORKBOOK_STARTS:
        from detmap.io.table.workbook import WorkbookTable

        return WorkbookTable(source, expected)
    if start == b"PAR1":
        from detmap.io.table.parquet import ParquetTable

        # Reading a column jumps through the whole file, which in a zip would unpack it once per column.
        fits_in_memory = (source.size() or 0) <= MOST_TEXT_BYTES
        return ParquetTable(_in_memory(source) if source.is_packed() and fits_in_memory else source)
    if start == b"\x93NUM":
        raise InputError(f"{source} is a NumPy array, not a table with named columns.", "Save it as CSV or Parquet.")
    from detmap.io.table.delimited import DelimitedTable

    return DelimitedTable(source, encoding, expected)


def _in_memory(source: Source) -> Source:
    return MemorySource(str(source), source.read_bytes(), source.name)
