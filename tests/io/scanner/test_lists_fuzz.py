"""Fields that vary in length: the scanner, the dict reader and a plain reading of `json.loads` agree, or all refuse."""

import json
import math
import random
from decimal import Decimal

import numpy as np
import pytest

from detmap import InputError
from detmap._utils.parallel import thread_limit
from detmap.io.scanner import json_document
from detmap.io.scanner.dicts_kernel import read_dicts
from detmap.io.scanner.fields import LIST, MASK, Field
from detmap.io.scanner.json_document import BARE, read_json
from detmap.io.source import Source
from tests.io.scanner.test_json_fuzz import EFFORT, Constant, Pairs, damaged, only, random_number

pytestmark = pytest.mark.fuzz
FIELDS = [Field("ids", LIST), Field("m", MASK)]


def scan(path, text, fields=FIELDS):
    (path / "file.json").write_bytes(text)
    return read_json(Source(path / "file.json"), {BARE: fields})[BARE]


def as_rows(records):
    def rows(ragged):
        spans = zip(ragged.start, ragged.length, strict=True)
        return [None if length < 0 else ragged.values[start : start + length] for start, length in spans]

    lists = [None if row is None else row.tolist() for row in rows(records.lists["ids"])]
    return list(zip(lists, map(unpacked, rows(records.lists["m"])), strict=True))


def unpacked(row):
    if row is None:
        return None
    form, height, width, length = row[:4].tolist()
    if form == 2:
        return height, width, mask_characters(row[4:].tobytes()[: int(length)].decode("latin-1"))
    return (height, width, row[4:].tolist()) if form == 1 else row[4:].tolist()


def mask_characters(text):
    return text if all("0" <= character <= "o" for character in text) else "not a mask"


def expected_rows(text):
    def row(record):
        read = {"ids": expected_list, "m": expected_mask}
        values = {key: value if value is None else read[key](value) for key, value in record.pairs if key in read}
        return values.get("ids"), values.get("m")

    document = json.loads(text.decode("utf-8", "surrogatepass"), parse_constant=Constant, object_pairs_hook=Pairs)
    return list(map(row, only(list, document)))


def expected_list(value):
    for each in only(list, value):
        if type(each) not in (int, float, str) or (isinstance(each, str) and each.strip("+-.eE0123456789")):
            raise ValueError
    return [float(str(each)) for each in value]


def expected_mask(value):
    if isinstance(value, dict):
        counts, (height, width) = value["counts"], expected_list(value["size"])
        return height, width, mask_characters(counts) if isinstance(counts, str) else expected_list(counts)
    if not only(list, value):
        return None
    polygons = value if isinstance(value[0], list) else [value]
    return [number for polygon in polygons for number in (len(polygon), *expected_list(polygon))]


def random_document(rng, most_rows):
    def numbers():
        return [rng.choice([random_number(rng), 2, 0.0, 1.05]) for _ in range(rng.choice([0, 1, 2, 6, 30]))]

    def rle():
        counts = rng.choice([numbers(), "".join(rng.choices("0O1\\<o", k=rng.randrange(30)))])
        pairs = [("size", [rng.randrange(9), 640]), ("counts", counts), ("note", {"size": [1]})]
        return dict(rng.sample(pairs[: rng.choice([2, 3])], k=2) + pairs[:2])

    def record():
        mask = rng.choice([None, rle(), rle(), numbers(), [numbers() for _ in range(rng.randrange(4))]])
        return dict(rng.sample([("ids", rng.choice([None, numbers(), numbers()])), ("m", mask)], rng.randrange(3)))

    style = rng.choice([{}, {"separators": (",", ":")}, {"indent": 1}])
    text = json.dumps([record() for _ in range(rng.randrange(most_rows))], **style)
    return (text.replace("<", "\\u003c").replace('"size', '"s\\u0069ze') if rng.random() < 0.3 else text).encode()


@pytest.mark.parametrize(("window", "threads"), [(23, 1), (200, 3), (1 << 19, 1)])
def test_valid_documents_wherever_the_windows_fall(tmp_path, monkeypatch, window, threads):
    monkeypatch.setattr(json_document, "WINDOW_BYTES", window)
    rng = random.Random(window)
    with thread_limit(threads):
        for _ in range(20 * EFFORT):
            text = random_document(rng, 60)
            from_dicts = read_dicts(json.loads(text), FIELDS, "dicts")
            assert as_rows(scan(tmp_path, text)) == as_rows(from_dicts) == expected_rows(text), text


def test_damaged_documents(tmp_path, monkeypatch):
    monkeypatch.setattr(json_document, "WINDOW_BYTES", 1 << 10)
    rng, survivors = random.Random(0), 0
    for _ in range(1500 * EFFORT):
        text = damaged(rng, random_document(rng, 5))
        try:
            expected = expected_rows(text)
        except (ValueError, AttributeError, KeyError):
            with pytest.raises((InputError, KeyError)):  # an object at the top has no bare list
                scan(tmp_path, text)
        else:
            assert as_rows(scan(tmp_path, text)) == expected, text
            survivors += 1
    assert survivors > 75


@pytest.mark.parametrize("value", ["[1]", "[[]]", "[[],[],[],[]]", '{"counts":"","size":[1,1]}'])
def test_the_densest_text_fits_its_heap(tmp_path, value):
    text = ("[{" + ",".join([f'"":{value}'] * 3000) + "}]").encode()
    assert scan(tmp_path, text, [Field("", MASK)]).lists[""].is_present().tolist() == [True]


@pytest.mark.parametrize(("first", "is_read"), [({"box": [1, 2]}, False), ({"box": []}, True), ({}, True)])
def test_the_first_record_decides_whether_a_fallback_is_read(tmp_path, first, is_read):
    records, fields = [first, {"ids": [1]}], [Field("ids", LIST, unless=Field("box", 2))]
    for read in scan(tmp_path, json.dumps(records).encode(), fields), read_dicts(records, fields, "dicts"):
        assert ("ids" in read.lists) == is_read


def test_rows_of_a_ragged_column_can_be_taken_and_joined():
    ragged = read_dicts([{"ids": (1, 2)}, {}, {"ids": np.array([3.0])}, {"ids": []}], FIELDS, "dicts").lists["ids"]
    joined = type(ragged).concatenate([ragged[[2, 1, 0]], ragged])
    assert joined.flat().tolist() == [3, 1, 2, 1, 2, 3]
    assert joined.row_of_each().tolist() == [0, 2, 2, 3, 3, 5]
    assert ragged.is_present().tolist() == [True, False, True, True]


@pytest.mark.parametrize("value", [5, "12", [[1]], [True], [None], [math.nan], np.array([math.nan]), {"a": 1}])
def test_dicts_with_something_else_than_a_list_are_refused(value):
    with pytest.raises(InputError, match=r"record 2: ids is .* but must be a flat list"):
        read_dicts([{}, {"ids": value}], FIELDS, "dicts")


def test_coordinates_of_every_length_round_as_float_does(tmp_path):
    rng, texts = random.Random(0), ["0.0000000", "9999999.9999999999", "1234567.8e1", "12345678.5", "1.2345678E-2"]
    for _ in range(5000 * EFFORT):
        value = rng.random() * 10 ** rng.randrange(9)
        middle = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        texts += [repr(value), repr(float(np.float32(value))), f"{middle:.{rng.randint(1, 19)}f}"]
    values = scan(tmp_path, f'[{{"ids": [{",".join(texts)}]}}]'.encode()).lists["ids"].flat()
    assert values.tolist() == list(map(float, texts))


@pytest.mark.parametrize(
    "number", ["01.23456789", ".123456789", "1.2345678.9", "1.23456789e", "1234567.", "1.234567-8"]
)
def test_coordinates_that_json_forbids(tmp_path, number):
    with pytest.raises(InputError):
        scan(tmp_path, f'[{{"ids": [{number}, 1]}}]'.encode())


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"indent": 2, "separators": (" ,", " : ")}])
@pytest.mark.parametrize(("value", "is_named"), [([[1]], True), ({"a": 1}, True), ([], False), ({}, False), (0, False)])
def test_a_skipped_key_is_named_if_the_first_record_fills_it(tmp_path, style, value, is_named):
    box = Field("box", 2)
    text = json.dumps([{"attributes": {"m": True}, "kind": "m", "box": [1, 2], "m": value}], **style).encode()
    assert scan(tmp_path, text, [box, Field("m", MASK, unless=box)]).skipped_keys == ["m"] * is_named
