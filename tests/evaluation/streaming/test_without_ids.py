import itertools
import pickle
from functools import reduce

import pytest

import detmap
from tests.evaluation.streaming.loop import fed, metrics_of, per_image, untied_scene, without_ids
from tests.oracles import pycocotools_metrics

EMPTY = ({}, {})


def frame(left, score=0.9):
    boxes = [[left, 0, 10, 10]]
    return {"boxes": boxes, "scores": [score], "labels": [1]}, {"boxes": boxes, "labels": [1]}


def count(evaluator):
    return len(evaluator.compute().matches.images)


def merged(streams):
    return reduce(detmap.Evaluator.merge, (pickle.loads(pickle.dumps(fed(stream))) for stream in streams))


@pytest.mark.parametrize("keep_boxes", [False, True])
@pytest.mark.parametrize(("size", "batch"), [(10, 1), (11, 1), (2, 1), (1, 1), (13, 2), (14, 4)])
def test_padding_counts_once_in_any_order_of_merging(size, batch, keep_boxes):
    dataset, results = untied_scene(size, images=size)
    images = without_ids(per_image(dataset, results))
    padded = (images * 3)[: size + -size % (3 * batch)]
    streams = [[image for at, image in enumerate(padded) if at // batch % 3 == rank] for rank in range(3)]
    workers = [pickle.dumps(fed(stream, keep_boxes=keep_boxes)) for stream in streams]
    expected = size, pycocotools_metrics(dataset, results)
    for order in itertools.permutations(workers):
        result = reduce(detmap.Evaluator.merge, map(pickle.loads, order)).compute()
        assert (len(result.matches.images), list(result.metrics.values())) == expected


def test_workers_that_end_alike_count_the_same_in_either_order():
    streams = [[frame(left) for left in lefts] for lefts in ((0, 1, 2), (1, 3, 2))]
    assert count(merged(streams)) == count(merged(streams[::-1])) == 4


@pytest.mark.optional
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("size", "workers"), [(11, 2), (9, 4), (12, 4), (3, 8)])
def test_the_padding_of_torchs_sampler_counts_once(size, workers, shuffle):
    sampler = pytest.importorskip("torch.utils.data").DistributedSampler
    dataset, results = untied_scene(size, images=size)
    images = without_ids(per_image(dataset, results))
    whole = merged([images[at] for at in sampler(images, workers, rank, shuffle)] for rank in range(workers))
    assert (count(whole), metrics_of(whole)) == (size, pycocotools_metrics(dataset, results))


@pytest.mark.parametrize(
    "streams",
    [
        [[frame(0)] * 3, [frame(0)] * 3],
        [[frame(0)] * 2, [frame(0)]],
        [[frame(0, 0.9), frame(0, 0.8)], [frame(0, 0.7), frame(0, 0.6)]],
        [[frame(0), frame(1), frame(0)], [frame(1), frame(0), frame(1)]],
        [[frame(0), frame(1), frame(0)], [frame(2)]],
        [[frame(0), frame(1), frame(2)], [frame(3), frame(1), frame(4)]],
        [[EMPTY, frame(0)], [frame(1), EMPTY]],
    ],
)
def test_still_frames_and_empty_images_stay_distinct(streams):
    assert count(merged(streams)) == count(merged(streams[::-1])) == sum(map(len, streams))


@pytest.mark.parametrize("computes_often", [False, True])
@pytest.mark.parametrize(("batch", "accepted"), [(1, 3), (2, 2), (3, 3), (6, 0)])
def test_a_forgotten_reset_is_refused_in_the_batch_that_shows_it(batch, accepted, computes_often):
    first, second = ([EMPTY, *(frame(left, score) for left in (0, 0, 1, 2, 3))] for score in (0.5, 0.6))
    evaluator = fed(first, batch)
    evaluator.compute()
    for at in range(0, accepted, batch):
        evaluator.update(*zip(*second[at : at + batch], strict=True))
        if computes_often:
            evaluator.compute()
    with pytest.raises(detmap.InputError, match=r"reset\(\)"):
        evaluator.update(*zip(*second[accepted : accepted + batch], strict=True))
    assert count(evaluator) == len(first) + accepted

    evaluator.reset()
    evaluator.update(*zip(*second, strict=True))
    assert count(evaluator) == len(second)


def test_a_second_epoch_is_refused_when_shuffled_or_merged():
    evaluator = fed([frame(left) for left in range(4)])
    evaluator.compute()
    with pytest.raises(detmap.InputError, match=r"reset\(\)"):
        evaluator.update(*zip(*(frame(left, 0.5) for left in (2, 0, 3, 1)), strict=True))
    with pytest.raises(detmap.InputError, match=r"reset\(\)"):
        evaluator.merge(fed([frame(left, 0.5) for left in range(4)]))
    assert count(evaluator) == 4


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([frame(0)] * 3, [frame(0)] * 3),
        ([EMPTY, frame(0)], [EMPTY, frame(0)]),
        ([frame(0), frame(1), frame(2)], [frame(0), frame(1), frame(3)]),
        ([frame(0), frame(1), frame(2)], [frame(1), frame(2)]),
    ],
)
def test_new_images_may_follow_compute(before, after):
    evaluator = fed(before)
    evaluator.compute()
    evaluator.update(*zip(*after, strict=True))
    assert count(evaluator) == len(before) + len(after)
