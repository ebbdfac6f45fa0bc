"""A large member of a zip, which detmap unpacks without `zipfile`."""

import io
import os
import struct
import zipfile
from random import Random

import pytest

from detmap import InputError
from detmap.io import archive

CONTENT = "".join(f"{Random(row).random()}\n" for row in range(3000)).encode()
CRC, PACKED_SIZE, SIZE = 16, 20, 24  # offsets in an entry of the zip's directory


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_LONGEST_READ", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.txt", CONTENT)
        file.writestr("b.txt", "after")
    return tmp_path / "a.zip"


def opened(path):
    return archive.open_zip(str(path), "a.zip", lambda count: None)


def test_a_large_member_can_be_read_from_any_position(path):
    random = Random(0)
    with opened(path) as members, io.BufferedReader(members["a.txt"].open()) as file:
        assert file.read() == CONTENT
        for start in random.sample(range(len(CONTENT)), 20):
            assert file.seek(*random.choice([(start, os.SEEK_SET), (start - len(CONTENT), os.SEEK_END)])) == start
            assert file.read(3000) == CONTENT[start : start + 3000]


@pytest.mark.parametrize(("field", "change"), [(CRC, 1), (PACKED_SIZE, -9), (SIZE, 1), (SIZE, -1), (SIZE, -40_000)])
@pytest.mark.parametrize("to_the_end", [io.BufferedReader.read, lambda file: file.seek(0, os.SEEK_END)])
def test_a_large_member_must_be_as_its_entry_states(path, field, change, to_the_end):
    data = bytearray(path.read_bytes())
    at = data.index(b"PK\x01\x02") + field
    struct.pack_into("<I", data, at, struct.unpack_from("<I", data, at)[0] + change)
    path.write_bytes(data)
    with opened(path) as members, pytest.raises(InputError, match="it is damaged"):
        to_the_end(io.BufferedReader(members["a.txt"].open()))


def test_a_large_member_with_a_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for at in Random(0).sample(range(100, 20_000), 50):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        with opened(path) as members, pytest.raises(InputError, match="it is damaged"):
            members["a.txt"].open().readall()
