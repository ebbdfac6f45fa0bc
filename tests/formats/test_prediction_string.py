import random

import numpy as np
import pytest

from detmap import InputError
from detmap.formats import prediction_string
from detmap.formats.prediction_string import Grouping, open_strings, read_detections, read_ground_truth

USUAL = "class score xmin ymin xmax ymax"


def read(cells, grouping=USUAL, placeholder=""):
    table = open_strings({"id": list(range(len(cells))), "PredictionString": cells})
    return read_detections(table, Grouping.parse(grouping, placeholder), normalized=False)


@pytest.mark.parametrize(
    ("grouping", "cell", "label", "score"),
    [
        ("label score xmin ymin xmax ymax", "/m/05s2s 0.5 10 20 40 60", "/m/05s2s", 0.5),
        ("Class_ID, Confidence, x1, y1, x2, y2", "14 0.5 10 20 40 60", 14, 0.5),
        ("label xmin ymin xmax ymax", "n0144 10 20 40 60", "n0144", 1),
        ("score x y w h", " 0.5\u00a0 10 20\t30\n40 ", 0, 0.5),
        ("cx cy width height score class", "25 40 30 40 5e-1 猫", "猫", 0.5),
        ("ymin xmin ymax xmax score", "20 10 60 40 .5", 0, 0.5),
    ],
)
def test_the_grouping_says_what_each_word_is(grouping, cell, label, score):
    found = read([None, f"{cell} {cell}", ""], grouping)
    assert (found.image.tolist(), found.classes.ids, found.score.tolist()) == ([1, 1], [label], [score] * 2)
    assert found.boxes.as_xywh().tolist() == [[10, 20, 30, 40]] * 2


def test_a_placeholder_stands_for_no_boxes():
    assert read(["14 1  0 0 1 1", "14 1 0 0 1 2"], placeholder="14 1 0 0 1 1").image.tolist() == [1]


def test_a_solution_has_no_scores_and_keeps_its_empty_images():
    table = open_strings({"ImageId": ["b", "a"], "PredictionString": ["dog 1 2 3 4", ""], "Usage": ["Public"] * 2})
    truth = read_ground_truth(table, Grouping.parse(USUAL), normalized=False)
    assert (truth.images.ids, truth.image.tolist(), truth.boxes.values.tolist()) == (["a", "b"], [1], [[1, 2, 3, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,PredictionString\na,\nb,dog 1 0 0 9 9 cat 1 0 0\n", "line 3, box 2: expected `class .* found 'cat 1 0 0'"),
        ("id;PredictionString\na;dog 0,9 0 0 9 9\n", "line 2, box 1: .* found 'dog 0,9 0 0 9 9'"),
        ("id,PredictionString\na,dog nan 0 0 9 9\n", "line 2, box 1"),
        ("id,PredictionString\na,\n\nb,dog 1 9 9 0 0\n", r"line 4: box is \[9, 9, 0, 0\]"),
        ("id,PredictionString\na,\nb,\na,\n", "line 4: 'a' has a row already"),
        ("a,b,PredictionString\n1,2,\n", "It needs two: image_id and PredictionString"),
    ],
)
def test_a_refusal_names_the_line(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_detections(open_strings(tmp_path / "a.csv"), Grouping.parse(USUAL), normalized=False)


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(4))
def test_cells_are_read_as_split_and_float_read_them(seed, monkeypatch):
    monkeypatch.setattr(prediction_string, "BATCH_BYTES", 64)
    rng = random.Random(seed)
    words = ["0", "7", "1e2", "0.25", repr(rng.random())] * 12 + ["x", "1e", "-", "é", ""]
    for _ in range(150):
        cells = [" ".join(rng.choices(words, k=6 * rng.randrange(3))) for _ in range(rng.randint(1, 5))]
        try:
            groups = [np.reshape(cell.split(), (-1, 6)) for cell in cells]
            numbers = np.concatenate(groups)[:, :5].astype(float)
            if any(label[1:2] == "." for label in np.concatenate(groups)[:, 5]):
                raise ValueError("a fraction is no class")
        except ValueError:
            with pytest.raises(InputError):
                read(cells, "x y w h score class")
        else:
            found = read(cells, "x y w h score class")
            assert np.array_equal(np.column_stack([found.boxes.values, found.score]), numbers)
            assert found.image.tolist() == [row for row, each in enumerate(groups) for _ in each]
