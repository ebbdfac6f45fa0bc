"""Parse and format CSV with pyarrow. Its own conversions to and from NumPy import pandas, which is slow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Floats
from detmap.io.scanner.fields import ABSENT, Coded

_Number = TypeVar("_Number", np.int32, np.float32, np.float64)


def parse_csv(
    data: bytes, separator: str, width: int, text: Sequence[int], numbers: Sequence[int], decimal_mark: str
) -> tuple[list[Coded], list[Floats]] | None:
    """Parse the columns at these indices on the calling thread. Return None unless each row fits them and `width`."""
    types = dict.fromkeys(map(str, text), pa.dictionary(pa.int32(), pa.string()))
    types |= dict.fromkeys(map(str, numbers), pa.float64())
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            reader_of(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""], decimal_point=decimal_mark
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not table.num_rows or not len(types) == len(text) + len(numbers) > 0:  # a column can be parsed in only one way
        return None
    arrays = [column.chunk(0) for column in table.combine_chunks().columns]
    floats = [values_of(array, np.float64, np.nan) for array in arrays[len(text) :]]
    return list(map(coded_of, arrays[: len(text)])), floats


def format_csv(
    columns: Mapping[str, NDArray[Any]], separator: str, as_text: Callable[[Any], str], has_header: bool
) -> memoryview:
    """Format columns of numbers, booleans and objects. NaN, masked entries and empty text become empty cells."""
    arrays = [_texts(each, as_text) if each.dtype.kind in "OU" else _numbers(each) for each in columns.values()]
    text, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=has_header, delimiter=separator)
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(arrays, list(columns)), text, options)
    return memoryview(text.getvalue())


def _numbers(values: NDArray[Any]) -> pa.Array:
    data = np.ascontiguousarray(values)
    buffers = [
        _bits((data == data) & ~np.ma.getmask(values)),
        _bits(data) if data.dtype == bool else pa.py_buffer(data),
    ]
    return pa.Array.from_buffers(pa.from_numpy_dtype(data.dtype), len(data), buffers)


def _texts(values: NDArray[Any], as_text: Callable[[Any], str]) -> pa.Array:
    entries = values.tolist()
    spelling = {value: as_text(value).encode(errors="backslashreplace") for value in set(entries)}
    texts = list(map(spelling.__getitem__, entries))
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    buffers = [_bits(np.diff(offsets) > 0), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def reader_of(data: bytes) -> pa.BufferReader:
    """Copy bytes into Arrow's memory. Its threads abort the process if they free Python's memory at exit."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return pa.BufferReader(buffer)


def values_of(array: pa.Array, dtype: type[_Number], for_null: float) -> NDArray[_Number]:
    """Convert an array of numbers. The result may share its memory."""
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()[:2]
    end = array.offset + len(array)
    values = np.frombuffer(data, dtype, end)[array.offset :]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")[array.offset :]
    return np.where(is_valid, values, for_null).astype(dtype)


def coded_of(array: pa.DictionaryArray) -> Coded:
    """Convert a dictionary-encoded array of strings."""
    return Coded(values_of(array.indices, np.int32, ABSENT), array.dictionary.to_pylist())
