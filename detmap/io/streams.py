"""The raw streams behind a `Source`: gzip, pipes, and bytes in memory."""

import io
import os
from typing import TYPE_CHECKING, cast

import numpy as np

from detmap.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MOST_UNPACKED_BYTES = 1 << 32


class GzipReader(io.RawIOBase):
    """Unpacks a gzip stream as it is read, up to a limit. Closing it closes that stream."""

    def __init__(self, packed: io.BufferedIOBase, name: str) -> None:
        from isal import igzip, isal_zlib  # not needed at start-up

        self._packed, self._name, self._size = packed, name, 0
        self._content = igzip.IGzipFile(fileobj=packed, mode="rb")  # type: ignore[no-untyped-call]
        self._errors = (EOFError, igzip.BadGzipFile, cast(type[Exception], isal_zlib.error))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            count = self._content.readinto(buffer)
        except self._errors as error:
            raise InputError(f"{self._name} is damaged gzip: {error}.", "Was the file copied completely?") from None
        self._size += count
        if self._size > MOST_UNPACKED_BYTES:
            limit = f"{MOST_UNPACKED_BYTES >> 20:,} MB, detmap's limit"
            raise InputError(f"{self._name} unpacks to more than {limit}.", "Unpack it first.")
        return count

    def close(self) -> None:
        self._packed.close()
        super().close()


class PipeReader(io.RawIOBase):
    """Waits for a full buffer on the first read, so that `peek` sees enough. Later reads return early, for Ctrl-C."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._read = file, file.readinto

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        read, self._read = self._read, self._file.readinto1
        return read(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class BytesReader(io.RawIOBase):
    """Like `io.BytesIO`, but releases the GIL while it copies, as a file does, so that the scanner's threads run."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = np.frombuffer(data, np.uint8), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, len(self._data))[whence], 0)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = np.frombuffer(memoryview(buffer), np.uint8)
        part = self._data[self._position : self._position + len(target)]
        target[: len(part)] = part
        self._position += len(part)
        return len(part)
