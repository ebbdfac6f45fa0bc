"""The library's refusals name flags and settings. Here they must name what a user of `COCOeval` can change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from detmap.errors import InputError

_IN_PARAMS = {
    r", or (name its layout with|pass) --(gt-box-format|box-format|image-sizes)": "",
    r"pass --iou-type bbox": 'use iouType="bbox"',
    r"Pass --sigmas with": "Give params.kpt_oks_sigmas",
    r"lower --max-dets": "lower params.maxDets",
    r"^protocol coco: areas": "params.areaRng",
    r"^protocol coco: iou_thresholds": "params.iouThrs",
    r"^protocol coco: recall_points": "params.recThrs",
    r"^protocol coco: sigmas": "params.kpt_oks_sigmas",
}


@contextmanager
def in_terms_of_params() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        for pattern, replacement in _IN_PARAMS.items():
            error.args = (re.sub(pattern, replacement, str(error)),)
        raise
