import gzip
import os
import random

import pytest

from detmap import InputError
from detmap.io import batches
from detmap.io.scanner.lines import read_lines, read_number_rows
from detmap.io.source import Source
from tests.scenes import write


def read_all(folder):
    seen = []
    batches.run_batches(folder, folder.children(), lambda batch: batch, seen.append)
    assert [batch.first for batch in seen] == [folder.children().index(batch.files[0]) for batch in seen]
    return [content for batch in seen for content in batch.contents]


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(3))
def test_files_of_any_size_come_whole_and_in_order(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(batches, "BATCH_BYTES", 100)
    rng = random.Random(seed)
    contents = [b"x" + rng.randbytes(rng.choice([5, 30, 99, 198, 199, 200, 900]) * (at % 8 > 0)) for at in range(64)]
    contents[3] = b""
    files = {f"{at:02}é.txt": gzip.compress(each) if at == 9 else each for at, each in enumerate(contents)}
    assert read_all(Source(write(tmp_path, files))) == contents


@pytest.mark.parametrize("make", [os.mkdir, lambda path: None], ids=["a folder", "removed"])
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, make):
    folder = Source(write(tmp_path, dict.fromkeys(["a.txt", "b.txt", "c.txt"], "1")))
    folder.children()
    os.remove(tmp_path / "b.txt")
    make(tmp_path / "b.txt")
    with pytest.raises(InputError, match=r"cannot read .*b\.txt"):
        read_all(folder)


@pytest.mark.fuzz
@pytest.mark.parametrize("read", [read_number_rows, lambda *given: read_lines(*given[:2], 2, *given[2:])])
def test_each_row_knows_its_file_and_line(tmp_path, monkeypatch, read):
    monkeypatch.setattr(batches, "BATCH_BYTES", 60)
    rng = random.Random(0)
    lines = [rng.choices(["", " ", "1 2 3"], k=rng.randrange(5)) for _ in range(40)]
    files = {f"{at:02}.txt": rng.choice(["\n", "\r\n"]).join(own) for at, own in enumerate(lines)}
    folder = Source(write(tmp_path, files))
    origin = read(folder, folder.children(), "a b c", None).origin
    expected = [(file, number) for file, own in enumerate(lines) for number, line in enumerate(own, 1) if line.strip()]
    assert list(zip(origin.row_file.tolist(), origin.row_number.tolist(), strict=True)) == expected
    write(tmp_path, {"31.txt": "1 2 3\n\n1 x y"})
    with pytest.raises(InputError, match=r"31\.txt, line 3: expected `a b c`, but found '1 x y'"):
        read(folder, folder.children(), "a b c", None)
