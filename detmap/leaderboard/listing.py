"""List the files of a submission, be it a zip, a folder or one file. Nothing is unpacked, and no link is followed."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

from detmap.errors import InputError, quote
from detmap.leaderboard.files import GZIP_MARK, ZIP_MARKS, File, Listing, refuse_special
from detmap.leaderboard.limits import Limits


@contextmanager
def list_submission(path: str, limits: Limits) -> Iterator[Listing]:
    """The files can be opened until the block ends."""
    path = os.path.abspath(path)
    name = os.path.basename(path)
    try:
        status = os.lstat(path)
        refuse_special(status.st_mode, quote(name))
        if stat.S_ISDIR(status.st_mode):
            yield _list_folder(path, name, limits)
            return
        limits.check_bytes(name, size := status.st_size)
        with open(path, "rb") as file:
            start = file.read(4)
        if start.startswith(ZIP_MARKS):
            from detmap.leaderboard.zips import list_zip

            with list_zip(path, name, size, limits) as listing:
                yield listing
        elif start.startswith(GZIP_MARK):
            yield _list_gzip(path, name, size)
        else:
            limits.check_unpacked(name, size, size)
            yield Listing(name, size, [File(name, size, partial(io.FileIO, path))], is_one_file=True)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}.") from None


def _list_gzip(path: str, name: str, size: int) -> Listing:
    import gzip
    import zlib

    file = File(re.sub(r"(?i)\.gz$", "", name), None, partial(gzip.open, path))
    return Listing(name, size, [file], is_one_file=True, damage=(EOFError, zlib.error))


def _list_folder(root: str, name: str, limits: Limits) -> Listing:
    files, folders, members = [], [""], 0
    while folders:
        folder = folders.pop()
        with os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                limits.check_members(name, members := members + 1)
                path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    files.append(File(path, status.st_size, partial(io.FileIO, entry.path)))
                else:
                    refuse_special(status.st_mode, name, path)
                    folders.append(f"{path}/")
    limits.check_bytes(name, size := sum(file.size or 0 for file in files))
    limits.check_unpacked(name, size, size)
    return Listing(name, size, sorted(files, key=attrgetter("path")))
