"""Parse CSV with pyarrow, and convert its arrays to NumPy. Its own `to_numpy` imports pandas, which is slow."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from detmap._utils.arrays import Floats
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
