"""What a submission is made of."""

import stat
from collections.abc import Callable
from typing import Any, NamedTuple

from detmap.errors import InputError, quote

ZIP_MARKS, GZIP_MARK = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"


class File(NamedTuple):
    path: str  # inside the submission, with forward slashes
    size: int | None  # unpacked; gzip does not reliably say
    open: Callable[[], Any]


class Listing(NamedTuple):
    name: str  # what messages call the submission: they show none of the host's folders
    size: int  # as submitted
    files: list[File]
    is_one_file: bool = False
    damage: tuple[type[Exception], ...] = ()  # what opening or reading a damaged file raises, besides OSError


def refuse_special(mode: int, name: str, member: str | None = None) -> None:
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        what = name if member is None else f"{name}: {quote(member)}"
        kind = "a link" if stat.S_ISLNK(mode) else "a pipe or a device"
        raise InputError(f"{what} is {kind}. Submit ordinary files only.")
