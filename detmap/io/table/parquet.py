"""A Parquet file as a table."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.parquet import ColumnChunkMetaData, FileMetaData, ParquetFile

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats, new_column
from detmap.data.dataset import Origin
from detmap.errors import InputError, quote
from detmap.io.keys import distinct_numbers
from detmap.io.scanner.columns import admit
from detmap.io.scanner.fields import Coded
from detmap.io.source import Source
from detmap.io.table.arrow import coded_of, values_of
from detmap.io.table.base import Cells, Table, as_numbers, tidy

MOST_CELLS = 1 << 29  # a few bytes of Parquet can stand for any number of rows
MOST_CHUNKS = 200_000


class ParquetTable(Table):
    def __init__(self, source: Source) -> None:
        self._source = source
        with self._open() as file:
            self._keys, self._types = file.schema_arrow.names, file.schema_arrow.types
        super().__init__(str(source), ["" if key.startswith("__index_level_") else key for key in self._keys])

    def _read(self, text: Sequence[int], numbers: Sequence[int]) -> Cells:
        origin = Origin(self.name, "row")
        with self._open() as file:
            rows = file.metadata.num_rows
            admit(rows)
            if rows * (len(text) + len(numbers)) > MOST_CELLS:
                limit = f"detmap reads at most {MOST_CELLS:,} cells of Parquet"
                raise InputError(f"{self.name} has {rows:,} rows. {limit}.")
            flagged = [self.index_of(name) for name in self.flag_columns if self.find(name)]
            has_flags = bool(flagged) and set(flagged) <= set(text)
            flags, coded = self._flag_matrix(flagged, file.metadata) if has_flags else (None, {})
            texts = [coded.get(index) or text_of(self._column(file, index)) for index in text]
            types = file.schema_arrow.types
            if self.keeps_float32 and numbers and all(types[index] == pa.float32() for index in numbers):
                return Cells(self._float32_matrix(numbers, file.metadata), texts, rows, origin, flags)
            floats = [_numbers(self._column(file, index), origin, self.header[index]) for index in numbers]
            return Cells(floats, texts, rows, origin, flags)

    def _flag_matrix(self, indices: Sequence[int], metadata: FileMetaData) -> tuple[Flags, dict[int, Coded]]:
        """Read columns as text, by index. Those that hold two numbers keep their codes in one array."""
        matrix, coded = new_column((len(indices), metadata.num_rows), bool), {}

        def fill(at: int, column: pa.ChunkedArray) -> None:
            coded[indices[at]] = text_of(column, matrix[at])

        self._each_column(fill, indices, metadata)
        return matrix, coded

    def _float32_matrix(self, indices: Sequence[int], metadata: FileMetaData) -> NDArray[np.float32]:
        """Read columns into one array of shape (columns, rows)."""
        matrix = new_column((len(indices), metadata.num_rows), np.float32)

        def fill(at: int, column: pa.ChunkedArray) -> None:
            chunks = [values_of(chunk, np.float32, np.nan) for chunk in column.chunks]
            np.concatenate(chunks or [matrix[at]], out=matrix[at])

        self._each_column(fill, indices, metadata)
        return matrix

    def _each_column(
        self, work: Callable[[int, pa.ChunkedArray], None], indices: Sequence[int], metadata: FileMetaData
    ) -> None:
        """Call `work(at, column)` for each `indices[at]`. Each thread opens the file, and reads one run of columns."""

        def read(run: range) -> None:
            with self._open(metadata) as file:
                for at in run:
                    work(at, self._column(file, indices[at]))

        every, step = range(len(indices)), -(-len(indices) // parallel.thread_count())
        runs = [every[start : start + step] for start in every[::step]]
        parallel.map_parallel(read, runs, metadata.num_rows * len(indices))

    def holds_lists(self, name: str) -> bool:
        return bool(pa.types.is_nested(self._types[self.index_of(name)]))

    def read_lists(self, name: str, width: int) -> Floats:
        key = self._keys[self.index_of(name)]
        with self._open() as file:
            rows, chunks = file.metadata.num_rows, column_chunks(file.metadata, self.name)
            if sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith(f"{key}.")) != rows * width:
                raise self._not_lists(name, width)  # before reading, since a list can be of any length
            lists = self._whole_column(file, self.index_of(name)).cast(pa.list_(pa.float64(), width))
            if lists.null_count:
                raise self._not_lists(name, width)
            return values_of(lists.combine_chunks().flatten(), np.float64, np.nan).reshape(rows, width).copy()

    def read_nested(self, names: Sequence[str], leaving_out: str) -> pa.Table:
        """Read those of these columns that exist, however nested, without the fields whose paths end so."""
        with self._open() as file:
            paths = [file.schema.column(index).path for index in range(file.metadata.num_columns)]
            paths = [path for path in paths if path.partition(".")[0] in names and not path.endswith(leaving_out)]
            chunks = column_chunks(file.metadata, self.name)
            if sum(chunk.num_values for chunk in chunks if chunk.path_in_schema in paths) > MOST_CELLS:
                raise InputError(f"{self.name} is past detmap's limit of {MOST_CELLS:,} cells of Parquet.")
            table = file.read(paths, use_threads=False)
            table.validate(full=True)
            self._check_length(names[0], table.num_rows if paths else 0, file.metadata.num_rows)
            return table.replace_schema_metadata(file.schema_arrow.metadata)

    def _column(self, file: ParquetFile, index: int) -> pa.ChunkedArray:
        column = self._whole_column(file, index)
        if pa.types.is_nested(column.type):
            problem = f"{quote(self.header[index])} holds lists or records, not one value per row."
            raise InputError(problem, location=self.name)
        return column

    def _whole_column(self, file: ParquetFile, index: int) -> pa.ChunkedArray:
        """Read a column and check it. pyarrow skips a page with a damaged header, and does not check text."""
        table = file.read([self._keys[index]], use_threads=False)
        table.validate(full=True)
        self._check_length(self.header[index], table.num_rows if table.num_columns else 0, file.metadata.num_rows)
        return table.column(0)

    def _check_length(self, name: str, length: int, rows: int) -> None:
        if length != rows:
            problem = f"{self.name} is damaged: it has {rows:,} rows, but {length:,} values of {quote(name)}."
            raise InputError(problem, "Write it again.")

    @contextmanager
    def _open(self, metadata: FileMetaData | None = None) -> Iterator[ParquetFile]:
        with self._source.open() as file:
            try:
                yield ParquetFile(file, metadata=metadata, pre_buffer=False, page_checksum_verification=True)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise InputError(f"{self._source} cannot be read as Parquet: {error}") from None


def _numbers(column: pa.ChunkedArray, origin: Origin, name: str) -> Floats:
    if not any(is_kind(column.type) for is_kind in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)):
        return as_numbers(text_of(column), origin, name)
    chunks = column.cast(pa.float64(), safe=False).chunks
    return np.concatenate([[], *(values_of(chunk, np.float64, np.nan) for chunk in chunks)])


def text_of(column: pa.ChunkedArray, flags: Flags | None = None) -> Coded:
    """Convert each value to the text that a CSV file would hold. The codes of two numbers go to `flags`, if given."""
    is_boolean = pa.types.is_boolean(column.type)
    if (is_boolean or pa.types.is_integer(column.type)) and len(column) and not column.null_count:
        column = column.cast(pa.uint8()) if is_boolean else column  # only the distinct values become text
        dtype = np.dtype(str(column.type)).type
        values = np.concatenate([values_of(chunk, dtype, 0) for chunk in column.chunks])
        codes, numbers = (None if flags is None else _two_numbers(values, flags)) or distinct_numbers(values)
        return Coded(codes, list(map(("false", "true").__getitem__ if is_boolean else str, numbers.tolist())))
    codes, texts = coded_of(column.cast(pa.large_string()).combine_chunks().dictionary_encode())
    if pa.types.is_floating(column.type):
        texts = ["" if text == "nan" else text for text in texts]
    return tidy(codes, texts)


def _two_numbers(values: NDArray[Any], flags: Flags) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Code the lower number as 0 and the higher as 1, in `flags`. Return None unless there are exactly two numbers."""
    low, high = values.min(), values.max()
    np.equal(values, high, out=flags)
    are_two = int(high) - int(low) == 1 or np.count_nonzero(values == low) + np.count_nonzero(flags) == len(values)
    return (flags.view(np.int8), np.array([low, high])) if are_two else None


def column_chunks(metadata: FileMetaData, name: str) -> list[ColumnChunkMetaData]:
    """Return the metadata of every column in every row group, without decoding any data.

    `row_group().column()` aborts the process on a damaged entry, whereas pyarrow's reader raises an error. So the
    reader sees each entry first, and is stopped when it asks for the data, which may unpack to any size.
    """
    if metadata.num_row_groups * metadata.num_columns > MOST_CHUNKS:
        raise InputError(f"{name} has over {MOST_CHUNKS:,} column chunks, detmap's limit.", "Write larger row groups.")
    file, chunks = _WithoutData(), []
    reader = ParquetFile(file, metadata=metadata, pre_buffer=False).reader
    for group, column in product(range(metadata.num_row_groups), range(metadata.num_columns)):
        reads = file.reads
        try:
            reader.read_row_group(group, column_indices=[column], use_threads=False)
        except (pa.ArrowException, OSError):
            if file.reads == reads:  # it failed on the entry, and not for lack of data
                raise
        chunks.append(metadata.row_group(group).column(column))
    return chunks


class _WithoutData(io.BytesIO):
    """A file that seems long enough for any chunk, gives no bytes, and counts how often it is asked for some."""

    reads = 0

    def tell(self) -> int:
        return 1 << 62

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        return b""
