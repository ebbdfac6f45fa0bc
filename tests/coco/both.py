"""Run one program on pycocotools and on detmap, and compare all that it can see."""

import contextlib
import io
import pickle
import re
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval

import detmap.coco
from tests.scenes import random_scene
from tests.shapes.scenes import mask_scene, pose_scene

REFERENCE = SimpleNamespace(COCO=pycocotools.coco.COCO, COCOeval=pycocotools.cocoeval.COCOeval)
IOU_TYPES = ["bbox", "segm", "keypoints"]


def scene(seed, iou_type="bbox", with_boxes=True):
    """A ground truth and results. Masks and poses may go without boxes."""
    return pickle.loads(pickled_scene(seed, iou_type, with_boxes))


@cache
def pickled_scene(seed, iou_type, with_boxes):
    if iou_type == "bbox":
        truth, results = random_scene(seed, images=6, objects=30, detections=120)
    else:
        truth, results = (mask_scene if iou_type == "segm" else pose_scene)(seed, with_boxes=with_boxes)
    return pickle.dumps(({**truth, "info": {}}, results))


def filled(api, dataset):
    coco = api.COCO()
    coco.dataset = dataset
    coco.createIndex()
    return coco


def finish(run, **params):
    vars(run.params).update(params)
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run


def on_both(program, *inputs):
    """What `program(api, *inputs)` returns on detmap and on pycocotools, each with its own copy of the inputs."""
    return [program(api, *pickle.loads(pickle.dumps(inputs))) for api in (detmap.coco, REFERENCE)]


def printed(work):
    """The lines that `work()` prints, without their timings."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        work()
    return re.sub(r"t=[0-9.]+", "", output.getvalue()).splitlines()


def assert_same_arrays(ours, theirs):
    assert ours.eval["counts"] == theirs.eval["counts"]
    for name in ("precision", "recall", "scores"):
        np.testing.assert_array_equal(ours.eval[name], theirs.eval[name], name, strict=True)


def assert_same_results(ours, theirs):
    np.testing.assert_array_equal(ours.stats, theirs.stats, strict=True)
    assert_same_arrays(ours, theirs)


def assert_same_records(ours, theirs):
    assert len(ours) == len(theirs)
    for our, their in zip(ours, theirs, strict=True):
        assert list(our or ()) == list(their or ())
        for key in our or ():
            is_same = np.array_equal(our[key], their[key]) if type(their[key]) is np.ndarray else our[key] == their[key]
            assert is_same, (key, our, their)


def assert_same_overlaps(ours, theirs):
    assert list(ours) == list(theirs)
    for cell in ours:
        assert np.array_equal(ours[cell], theirs[cell]), cell


def hide_faster_coco_eval(monkeypatch):
    """Make the package fail to import, whether or not it is installed."""
    for name in [name for name in sys.modules if name.startswith("faster_coco_eval.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "faster_coco_eval", None)
