"""Hold a submitted Parquet file to the limits. It is compressed inside, so its size as a file says nothing.

pyarrow trusts the sizes in the header of each page over the file's totals, but does not expose them. So they are read
here. A header is in Thrift's compact protocol, and its fields are numbered in `parquet.thrift`.
"""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow
from pyarrow.parquet import ColumnChunkMetaData, ParquetFile

from detmap.errors import InputError
from detmap.io.source import Source
from detmap.io.table.parquet import column_chunks
from detmap.leaderboard.settings import Limits

_BATCH_BYTES, _BATCH_ROWS = 1 << 26, 1 << 16
_MOST_PAGES = 1 << 19
_UNPACKED_SIZE, _PACKED_SIZE, _TYPE = 2, 3, 1
_DATA_HEADERS = {0: 5, 3: 8}  # by the type of a data page, the field whose first entry counts its values
_BOOLEANS, _INT32, _INTEGERS, _BINARY, _STRUCT = (1, 2), 5, (4, 5, 6), 8, 12
_MOST_DEPTH, _MOST_FIELDS = 3, 32


def check_parquet(source: Source, name: str, size: int, limits: Limits) -> None:
    """Refuse a file that would pass the limits once it is read. `name` and `size` are those of its submission."""
    with source.open() as stream:
        try:
            _check_sizes(stream, name, size, limits)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{source} cannot be read as Parquet: {error}") from None


def _check_sizes(stream: IO[bytes], name: str, size: int, limits: Limits) -> None:
    """Check the sizes that the file states, and then its decoded text: a long word, stored once, can fill every row."""
    file = ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
    stated = file.metadata
    chunks = column_chunks(stated, name)
    rows_in_groups = sum(stated.row_group(group).num_rows for group in range(stated.num_row_groups))
    limits.check("detections", name, max(stated.num_rows, rows_in_groups, *(chunk.num_values for chunk in chunks)))
    limits.check_unpacked(name, sum(abs(chunk.total_uncompressed_size) for chunk in chunks), size)
    texts = [chunk for chunk in chunks if chunk.physical_type.endswith("BYTE_ARRAY")]
    longest = max((chunk.total_uncompressed_size for chunk in texts), default=0)
    _check_pages(chunks, stream, name)
    batch_rows = min(_BATCH_BYTES // max(longest, 1) + 1, _BATCH_ROWS)
    for column in {chunk.path_in_schema for chunk in texts}:
        decoded = 0
        for batch in file.iter_batches(batch_rows, columns=[column], use_threads=False):
            decoded += batch.nbytes
            limits.check_unpacked(name, decoded, size)


def _check_pages(chunks: list[ColumnChunkMetaData], stream: IO[bytes], name: str) -> None:
    """Refuse a chunk whose pages unpack to more than the total that was held to the limits."""
    pages = 0
    for chunk in chunks:
        left = chunk.total_uncompressed_size
        for size in _unpacked_page_sizes(stream, chunk):
            left, pages = left - size, pages + 1
            if left < 0:
                raise InputError(f"{name} has a page that is larger than the file states.", "Write it again.")
            if pages > _MOST_PAGES:
                raise InputError(f"{name} has over {_MOST_PAGES:,} pages, detmap's limit.", "Write larger pages.")


def _unpacked_page_sizes(file: IO[bytes], chunk: ColumnChunkMetaData) -> Iterator[int]:
    """Yield the unpacked bytes of each page that pyarrow would read of a column chunk. Raise OSError for damage."""
    start, values = chunk.data_page_offset, 0
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    file.seek(start)
    while values < chunk.num_values:
        try:
            header = _read_struct(file, _MOST_DEPTH)
            if header[_TYPE] in _DATA_HEADERS:
                values += header[_DATA_HEADERS[header[_TYPE]]][1]
            file.seek(header[_PACKED_SIZE], 1)
            yield int(header[_UNPACKED_SIZE])
        except (LookupError, TypeError, ValueError):
            raise OSError("the header of a page is damaged.") from None


def _read_struct(file: IO[bytes], depth: int) -> dict[int, Any]:
    """Return the 32-bit integers and the structs by field number. No header has a repeated or a negative one."""
    fields: dict[int, Any] = {}
    number = 0
    for _ in range(_MOST_FIELDS if depth else 0):
        step, kind = divmod(file.read(1)[0], 16)
        if not kind:
            return fields
        number = number + step if step else _read_varint(file) >> 1
        if number in fields or not 0 < number < 1 << 15:
            break
        fields[number] = None
        if kind in _INTEGERS:
            value, is_negative = divmod(_read_varint(file), 2)
            fields[number] = value if kind == _INT32 and not is_negative and value < 1 << 31 else None
        elif kind == _STRUCT:
            fields[number] = _read_struct(file, depth - 1)
        elif kind == _BINARY:
            file.seek(_read_varint(file), 1)
        elif kind not in _BOOLEANS:
            break
    raise ValueError


def _read_varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 63, 7):
        has_more, bits = divmod(file.read(1)[0], 128)
        value |= bits << shift
        if not has_more:
            return value
    raise ValueError
