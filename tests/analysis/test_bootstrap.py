from functools import partial

import numpy as np
import pytest

import detmap
from detmap._utils.parallel import thread_limit
from detmap.analysis.comparison import weighted_metric
from detmap.ranking.resampling import Resampler, interval
from tests.scenes import box, ground_truth, random_scene


def untied_scene(seed):
    truth, detections = random_scene(seed)
    scores = np.random.default_rng(seed).permutation(len(detections)) / len(detections)
    return truth, [{**record, "score": score} for record, score in zip(detections, scores.tolist(), strict=True)]


def written_out(truth, detections, times):
    """The data set that holds `times[id]` copies of each image."""

    def copies(records, key):
        return [{**record, key: 100 * record[key] + copy} for record in records for copy in range(times[record[key]])]

    images = copies([{"id": image["id"]} for image in truth["images"]], "id")
    copied = {**truth, "images": images, "annotations": copies(truth["annotations"], "image_id")}
    return copied, copies(detections, "image_id")


@pytest.mark.parametrize(
    ("protocol", "metric"),
    [("coco", "AP"), ("coco", "AP50"), ("coco", "APm"), ("coco", "AR1"), ("voc07", "mAP"), ("voc12", "mAP")],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_resample_equals_scoring_the_resampled_data_set(seed, protocol, metric):
    truth, detections = untied_scene(seed)
    result = detmap.evaluate(truth, detections, protocol=protocol)
    images = result.matches.images
    among, bootstrap = np.arange(len(images)) >= 3 * seed, Resampler(3, seed)
    row, classes = result.protocol.summary_rows()[metric], np.arange(len(result.per_class))

    for number in range(3):
        values = weighted_metric(result, row, classes, bootstrap.weights(number, among))
        times = dict(zip(images.ids, bootstrap.weights(number, among).tolist(), strict=True))
        outright = detmap.evaluate(*written_out(truth, detections, times), protocol=protocol)
        assert values[0] == pytest.approx(outright.metrics[metric], abs=1e-14)
        if key := {"AP": "AP", "mAP": "AP", "AP50": "AP50"}.get(metric):
            expected = np.array([row[key] for row in outright.per_class], float)
            np.testing.assert_allclose(values[1:], expected, atol=1e-14)


def test_draws_are_even_and_stay_among_the_chosen_images():
    among = np.arange(40) % 2 == 0

    weights = np.array(Resampler(2000).run(lambda weights: weights, among))

    assert (weights.sum(axis=1) == 20).all()
    assert not weights[:, ~among].any()
    assert weights[:, among].mean(axis=0) == pytest.approx(1, abs=0.1)
    assert (weights[:, among] == 0).mean() == pytest.approx((19 / 20) ** 20, abs=0.01)


def test_draws_depend_on_the_seed_and_not_on_the_threads():
    def draws(seed, threads):
        with thread_limit(threads):
            return Resampler(20, seed).run(np.ndarray.tolist, np.ones(30, bool))

    assert draws(1, threads=1) == draws(1, threads=3) != draws(2, threads=1)


def test_a_resample_without_objects_is_left_out_of_the_interval():
    result = detmap.evaluate(ground_truth(box(0, 0, 9, 9), images=(1, 2)), [box(0, 0, 9, 9, score=1)])

    measure = partial(weighted_metric, result, result.protocol.summary[0], [])
    overall = np.concatenate(Resampler(40).run(measure, np.ones(2, bool)))

    assert 0 < np.isnan(overall).sum() < 40
    assert interval(overall) == pytest.approx((1, 1))
    assert interval(np.array([np.nan])) == (None, None)
    assert interval(np.arange(1001.0)) == pytest.approx((25, 975))


@pytest.mark.parametrize("settings", [(0, 0), (2.5, 0), (10**9, 0), (10, -1)])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(detmap.InputError, match="must be a whole number"):
        Resampler(*settings)
