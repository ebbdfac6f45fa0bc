"""Cases small enough to work by hand, on which the protocols disagree."""

import pytest

import detmap
from tests.scenes import A, B, C, X, box, ground_truth

ROW = [[1 + 20 * i, 1, 11 + 20 * i, 11] for i in range(10)]


def ranked(*boxes):
    return [box(*corners, score=0.9 - 0.1 * place) for place, corners in enumerate(boxes)]


EXAMPLES = {
    "integration": ([box(*A), box(*B), box(*C)], ranked(A, X, B)),
    "free against best": ([box(*A), box(21, 1, 121, 101)], ranked(A, [6, 1, 106, 101])),
    "extra pixel": ([box(1, 1, 10, 10)], ranked([1, 1, 10, 5])),
    "equal overlap": ([box(*A), box(21, 1, 121, 101)], ranked([11, 1, 111, 101], [41, 1, 141, 101])),
    "inside a region": ([box(*A), box(*B), box(401, 1, 801, 401, iscrowd=1)], ranked(C, X, A)),
    "special fits better": ([box(*A), box(11, 1, 111, 101, iscrowd=1)], ranked([11, 1, 111, 101], X)),
    "recall of 0.7": ([box(*corners) for corners in ROW], ranked(*ROW[:7])),
    "equal scores": ([box(*A), box(*A, image=2)], [box(*X, image=2, score=0.5), box(*A, score=0.5)]),
    "other images": (
        [box(*A)],
        [box(*A, image=2, score=0.9), box(*A, image=3, score=0.8), box(*X, score=0.7), box(*A, score=0.6)],
    ),
}
EXPECTED = {
    ("coco", "AP"): [0.554455, 0.752475, 0, 0.353465, 0.50495, 0.7, 0.693069, 0.50495, 0.25],
    ("coco", "AP50"): [0.554455, 1, 0, 0.50495, 0.50495, 1, 0.693069, 0.50495, 0.25],
    ("voc07", "mAP"): [0.545455, 0.545455, 1, 1, 0.181818, 0, 0.727273, 0.272727, 0.25],
    ("voc12", "mAP"): [0.555556, 0.5, 1, 1, 0.166667, 0, 0.7, 0.25, 0.25],
}


@pytest.mark.parametrize(("protocol", "metric"), EXPECTED)
@pytest.mark.parametrize("example", EXAMPLES)
def test_example(example, protocol, metric):
    objects, detections = EXAMPLES[example]
    result = detmap.evaluate(ground_truth(*objects, images=(1, 2, 3)), detections, protocol=protocol)
    assert round(result.metrics[metric], 6) == EXPECTED[protocol, metric][list(EXAMPLES).index(example)]
