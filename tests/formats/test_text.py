import random

import pytest

import detmap
from tests.scenes import write


@pytest.fixture
def evaluate(tmp_path):
    def run(detections, truth="hot dog 10 20 110 120\nroute 66 0 0 5 5 Difficult", **options):
        write(tmp_path, {"gt/a.txt": truth, "dt/a.txt": detections, "dt/._a.txt": b"\xff\0", "dt/notes.md": "x"})
        return detmap.evaluate(tmp_path / "gt", tmp_path / "dt", protocol="voc12", **options)

    return run


@pytest.mark.parametrize(
    "line",
    [
        "hot dog .9 10 20 110 120",
        "\r\n \thot dog\t9e-1\t+10.\t20\t110  120 \r\n\r\n",
        "hot dog,0.9,10,20,110,120",
        "hot dog, 0.9, 10, 20, 110, 120,",
        "hot dog;0.9;10;20;110;120",
        "hot dog\u00a00.9\u300010 20 110 120",
    ],
)
def test_ways_to_type_a_line(evaluate, line):
    result = evaluate(line)
    assert (result.metrics["mAP"], result.curve("hot dog").score.tolist()) == (1, [0.9])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hot dog 10 20 110 120", "expected `class score left top right bottom`"),
        ("hot dog 0,9 10 20 110 120", "decimals with a point"),
        ("hot dog 0.9 10 20 110 120 7", "too many numbers"),
        ("hot dog 0.9 10 20 110 120 sure", "last word is 'sure'"),
        ("hot dog nan 10 20 110 120", "expected"),
        ("hot dog 0.9 100 100 20 20", "box_format"),
        ("0.9 1 10 20 110 120", "a name or a whole number"),
    ],
)
def test_a_bad_line_is_refused_by_number(evaluate, line, message):
    with pytest.raises(detmap.InputError, match=message) as refusal:
        evaluate(f"hot dog 0.5 1 1 2 2\n\n{line}")
    assert "a.txt, line 3" in str(refusal.value)


def test_an_undeclared_encoding_is_never_guessed(evaluate):
    sides = "狗 0.9 1 1 9 9".encode("gbk"), "狗 1 1 9 9".encode("gbk")
    with pytest.raises(detmap.InputError, match="`encoding`"):
        evaluate(*sides)
    assert evaluate(*sides, encoding="gbk").per_class[0]["name"] == "狗"


def test_each_side_can_have_its_own_layout(evaluate):
    assert (
        evaluate("a 1 60 70 100 100", "a 10 20 100 100", box_format="cxcywh", gt_box_format="xywh").metrics["mAP"] == 1
    )


@pytest.mark.fuzz
def test_damaged_text_is_scored_or_refused(evaluate):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        text = bytearray(b"hot dog 0.9 10 20 110 120\nhot dog .5 1 2 3e1 40\n")
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(b" \n,;.-e9x\0\xff")
        try:
            assert 0 <= evaluate(bytes(text)).metrics["mAP"] <= 1
        except detmap.InputError:
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ("dog 1 1 5 5\ndog 10 20 30 40 50", "line 2: .*\n.*too many numbers"),
        ("dog 1 1 5 5\n# dog 10 20 30 40", "line 2: .*\n.*no comments"),
        ("dog 10 20 30 40 0", "too many numbers"),
    ],
)
def test_a_bad_row_never_becomes_a_class(evaluate, truth, message):
    with pytest.raises(detmap.InputError, match=message):
        evaluate("dog 0.9 1 1 5 5", truth)
