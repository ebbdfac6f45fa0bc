import pytest

from tests.report.hostile import NAMES
from tests.scenes import A, B, C, X, box, ground_truth, write


@pytest.fixture
def files(tmp_path):
    """A ground truth and detections whose names try to be markup, formulas and paths."""
    objects = [box(*A), box(*B), box(*C, label=2), box(*A, image=2, label=3), box(*B, image=3, label=4)]
    truth = ground_truth(*objects, images=(1, 2, 3), names=NAMES)
    truth["images"][1]["file_name"] = "=1+1<b>.png"
    found = [box(*A, score=0.9), box(*X, score=0.6), box(*B, score=0.3), box(*C, label=2, score=0.8)]
    write(tmp_path, {"gt.json": truth, "dt.json": [*found, box(*A, image=2, label=4, score=0.7)]})
    return tmp_path / "gt.json", tmp_path / "dt.json"
