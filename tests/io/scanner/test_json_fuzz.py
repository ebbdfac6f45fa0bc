"""The scanner against `json.loads`: the same values, or both refuse. DETMAP_FUZZ multiplies the rounds."""

import json
import math
import os
import random
import struct
from decimal import Decimal, getcontext

import pytest

from detmap import InputError
from detmap._utils.parallel import thread_limit
from detmap.io.scanner import json_document
from detmap.io.scanner.fields import Field
from detmap.io.scanner.json_document import BARE, read_json
from detmap.io.scanner.syntax_kernel import PADDING, measure_value
from detmap.io.source import Source

pytestmark = pytest.mark.fuzz
EFFORT = int(os.environ.get("DETMAP_FUZZ", "1"))
FIELDS = [Field("id"), Field("bbox", 4), Field("score", 1)]
SCHEMA = {BARE: FIELDS, "rows": FIELDS}
SPLINTERS = [
    *(bytes([byte]) for byte in b'{}[],:"\\ \n-+.eE019\x00\x1f\x7f\x80\xc3\xed\xf4\xff'),
    b"NaN",
    b"null",
    b"\\u",
]


@pytest.fixture
def scan(tmp_path):
    def read(text):
        (tmp_path / "file.json").write_bytes(text)
        lists = read_json(Source(tmp_path / "file.json"), SCHEMA)
        return {key: as_rows(records) for key, records in lists.items()}

    return read


def as_rows(records):
    numbers = [
        [None if math.isnan(row[0]) else row for row in records.numbers[key].tolist()] for key in ("bbox", "score")
    ]
    return [[repr(key), *rest] for key, *rest in zip(records.coded["id"].tolist(), *numbers, strict=True)]


class Constant(float):
    """NaN or Infinity, spelled out."""


class Pairs(dict):
    """Remembers the values that a repeated key replaced: the scanner refuses a bad one of those too."""

    def __init__(self, pairs):
        super().__init__(pairs)
        self.pairs = pairs


def expected_lists(text):
    document = json.loads(text.decode("utf-8", "surrogatepass"), parse_constant=Constant, object_pairs_hook=Pairs)
    if isinstance(document, list):
        return {BARE: list(map(expected_row, document))}
    lists = [
        None if rows is None else list(map(expected_row, only(list, rows)))
        for key, rows in document.pairs
        if key == "rows"
    ]
    return {"rows": lists[-1]} if lists and lists[-1] is not None else {}


def expected_row(record):
    numbers = {key: expected_numbers(value, key) for key, value in record.pairs if key in ("bbox", "score")}
    return [repr(record.get("id")), numbers.get("bbox"), numbers.get("score")]


def expected_numbers(value, key):
    if value is None or value == []:
        return None
    values = only(list, value) if key == "bbox" else [value]
    if len(values) != (4 if key == "bbox" else 1):
        raise ValueError
    for each in values:
        if type(each) not in (int, float, str) or (isinstance(each, str) and each.strip("+-.eE0123456789")):
            raise ValueError
    return [float(str(each)) for each in values]


def only(kind, value):
    if not isinstance(value, kind):
        raise ValueError
    return value


def random_number(rng):
    return rng.choice([rng.randrange(-5, 700), round(rng.uniform(0, 640), 2), rng.random(), rng.random() * 1e-7])


def random_value(rng, depth=0):
    kinds = [
        lambda: random_number(rng),
        lambda: rng.choice([None, True, False, math.nan, -math.inf, 10**25]),
        lambda: "".join(rng.choices(['a}, {"id"', '"', "\\", "é", "猫", "😀", "\n", "plain text"], k=rng.randrange(5))),
        lambda: [random_number(rng) for _ in range(rng.randrange(12))],
        lambda: [random_value(rng, depth + 1) for _ in range(rng.randrange(3))],
        lambda: {rng.choice(["id", "score", "x"]): random_value(rng, depth + 1) for _ in range(rng.randrange(3))},
    ]
    return rng.choice(kinds[: 6 if depth < 3 else 4])()


def random_document(rng, most_rows):
    def record():
        pairs = [
            ("id", rng.choice([rng.randrange(50), f"image-{rng.randrange(50)}", random_value(rng)])),
            ("bbox", [random_number(rng) for _ in range(4)]),
            ("score", rng.choice([random_number(rng), str(random_number(rng)), None])),
            (rng.choice(["extra", "scores", "猫"]), random_value(rng)),
        ]
        return dict(rng.sample(pairs, rng.randrange(5)) if rng.random() < 0.3 else pairs)

    rows = [record() for _ in range(rng.randrange(most_rows))]
    document = rng.choice([rows, {"before": random_value(rng), "rows": rows, "after": rows[:20]}])
    style = rng.choice([{}, {"separators": (",", ":")}, {"indent": 2}, {"separators": (" ,\r\n", "\t: ")}])
    return json.dumps(document, ensure_ascii=rng.random() < 0.5, **style).encode()


def damaged(rng, text):
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([b"", *SPLINTERS]) + text[at + rng.choice([0, 0, 1, 1, 3, len(text)]) :]
    return text


@pytest.mark.parametrize("window", [23, 200, 3000, 1 << 19])
@pytest.mark.parametrize("threads", [1, 3])
def test_valid_documents_wherever_the_windows_fall(scan, monkeypatch, window, threads):
    monkeypatch.setattr(json_document, "WINDOW_BYTES", window)
    rng = random.Random(window + threads)
    with thread_limit(threads):
        for _ in range(20 * EFFORT):
            text = random_document(rng, 80)
            assert scan(text) == expected_lists(text), text


@pytest.mark.parametrize(("window", "most_rows", "rounds"), [(1 << 12, 4, 4000), (150, 40, 500)])
def test_damaged_documents(scan, monkeypatch, window, most_rows, rounds):
    monkeypatch.setattr(json_document, "WINDOW_BYTES", window)
    rng, survivors = random.Random(window), 0
    for _ in range(rounds * EFFORT):
        text = damaged(rng, random_document(rng, most_rows))
        try:
            expected = expected_lists(text)
        except (ValueError, AttributeError):
            with pytest.raises(InputError):
                scan(text)
        else:
            assert scan(text) == expected, text
            survivors += 1
    assert survivors > rounds // 20


@pytest.mark.parametrize("threads", [1, 3])
def test_lists_inside_records_that_look_like_the_array(scan, monkeypatch, threads):
    """A window that begins in such a list meets a bracket that is not the array's end. Every alignment is tried."""
    rows = [{"id": row, "parts": [{"id": -1, "score": 9}] * (row % 5), "score": row} for row in range(15)]
    text = json.dumps({"rows": rows, "after": rows}).encode()
    with thread_limit(threads):
        for window in range(40, 110):
            monkeypatch.setattr(json_document, "WINDOW_BYTES", window)
            assert scan(text) == {"rows": [[str(row), None, [row]] for row in range(15)]}


def test_numbers_round_as_float_does(scan):
    rng, texts = random.Random(0), ["0", "-0.0", "1E+2", "5e-324", "1e999", "1e-999", "9007199254740993", "1e23"]
    getcontext().prec = 200
    for _ in range(5000 * EFFORT):
        value = rng.choice([rng.uniform(0, 2000), rng.random() * 10.0 ** rng.randint(-90, 90)])
        middle = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        single = struct.unpack("f", struct.pack("f", value % 1e30))[0]
        texts += [repr(value), repr(-single), f"{middle:e}", f"{middle:.{rng.randint(15, 24)}e}", f"{value:.22f}"]
        texts += [f"{rng.randrange(2**53, 2**56)}", f"{rng.randrange(2**52, 2**53)}.5"]
    records = ",".join(f'{{"score":{text}}}' for text in texts)
    rows = scan(f"[{records}]".encode())[BARE]
    assert [row[2][0].hex() for row in rows] == [float(text).hex() for text in texts]


@pytest.mark.parametrize("number", ["01", "1.", ".5", "+1", "1e", "-", "--1", "1.e3", "0x1", "1 2", "-01", ""])
@pytest.mark.parametrize("template", ['[{"score": %s}]', '[{"x": [1.5, 2.25, 300, %s, 4, 5.125, 6, 7]}]'])
def test_numbers_that_json_forbids(scan, template, number):
    with pytest.raises(InputError):
        scan((template % number).encode())


def test_escaped_and_repeated_keys(scan):
    assert scan(rb'[{"score": 1, "sc\u006fre": 2, "id": 1, "id": "a"}]') == {BARE: [["'a'", None, [2.0]]]}


def test_more_rows_and_ids_than_first_allotted(scan):
    rows = scan(json.dumps([{"id": f"{'long' * (i % 4)}{i}"} for i in range(40_000)]).encode())[BARE]
    assert [row[0] for row in rows] == [repr(f"{'long' * (i % 4)}{i}") for i in range(40_000)]


@pytest.mark.parametrize("opening", [b'[{"x": ', b'{"x": '])
def test_deep_nesting_is_refused(scan, opening):
    with pytest.raises(InputError, match="nested more than 200 deep"):
        scan(opening + b"[" * 1_000_000)


@pytest.mark.parametrize("opening", [b'[{"x": "', b'{"x": "'])
def test_an_endless_value_is_refused(scan, monkeypatch, opening):
    monkeypatch.setattr("detmap.io.scanner.stream.MOST_VALUE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="longer than 1 MB"):
        scan(opening + b"a" * (5 << 20))


def is_valid_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def test_a_skipped_list_of_numbers_is_checked_as_json_checks_it():
    """Such lists are checked 64 bytes at a time, so each fault is tried at many offsets."""
    rng, verdicts = random.Random(0), set()
    for _ in range(20_000 * EFFORT):
        numbers = rng.choices(["0", "-0.5", "12", "640.25", "0.125", "1e5", "7" * 70], [5, 5, 5, 5, 5, 1, 1], k=14)
        text = list("[" + rng.choice([",", ", ", ",\n\t ", ",\r\n  ", " , "]).join(numbers[: rng.randint(1, 14)]) + "]")
        at = rng.randrange(1, len(text))
        text[at : at + rng.randint(0, 1)] = rng.choices("01.,- ]e\x08\v\f\r\x0e", k=rng.randint(0, 2))
        text = "".join(text).encode()
        fault, end = measure_value(text + bytes(PADDING))
        verdicts.add(is_valid := not fault and not text[end:].strip(b" "))
        assert is_valid == is_valid_json(text), text
    assert verdicts == {True, False}


def test_plain_numbers_round_as_float_does_even_next_to_a_tie(scan):
    rng, texts = random.Random(1), []
    getcontext().prec = 200
    for _ in range(4000 * EFFORT):
        value = rng.random() * 10.0 ** rng.randint(-4, 9)
        middle = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        texts += [f"{middle:f}"[:length] for length in (19, 20, 21, 22)] + [f"{value:.{rng.randint(0, 20)}f}"]
    rows = scan(("[" + ",".join(f'{{"score":{text}}}' for text in texts) + "]").encode())[BARE]
    assert [row[2][0].hex() for row in rows] == [float(text).hex() for text in texts]
