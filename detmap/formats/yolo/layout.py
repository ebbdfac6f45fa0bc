"""Decide what the numbers of YOLO rows are: a box, a polygon, four corners, or a box and keypoints.

After its coordinates, a prediction has its score, and then perhaps a track id.
"""

from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.boxes import LARGEST_NORMALIZED
from detmap.data.options import ReadOptions
from detmap.data.shapes import IouType
from detmap.data.validation import WITHOUT_SCORES
from detmap.errors import INPUTS_IN_ORDER, InputError, Option, Phrase, counted, more_like_it
from detmap.formats.yolo.data_yaml import Skeleton
from detmap.io.scanner.lines import NumberRows

LABEL = "class center-x center-y width height"
BOX, TRIANGLE, CORNERS = 4, 6, 8  # numbers of coordinates
AS_MASKS = Phrase("For masks, pass ", Option(iou_type="segm"), ".")

_IF_UNSCORED = "For AP, save the predictions again with Ultralytics' save_conf=True.", WITHOUT_SCORES
_STATE_SKELETON = Phrase(
    "State kpt_shape in the data.yaml, and pass it as the ground truth or as ", Option("names"), "."
)


class Layout(NamedTuple):
    """Where each row's coordinates are, and what they mean."""

    first: int  # the index of a row's first coordinate
    counts: Indices  # of each row's coordinates
    is_polygon: Flags
    skeleton: Skeleton | None = None  # if the rows are poses
    shape: IouType | None = None  # what the rows can be scored as, besides boxes


def label_layout(rows: NumberRows, skeleton: Skeleton | None, options: ReadOptions) -> Layout:
    """Lay out a ground truth's rows. `skeleton` is that of its data.yaml."""
    counts = rows.counts - 1
    if len(counts) and (counts == BOX + 1).all():
        raise InputError(f"{rows.origin.name} has a score on every row.", INPUTS_IN_ORDER)
    if (skeleton := skeleton or skeleton_of_labels(rows, options)) is None:
        _refuse_misfits(rows, counts, counts < BOX, LABEL)
        return Layout(1, counts, counts > BOX, shape="segm" if (counts > BOX).any() else None)
    if options.get("iou_type") == "keypoints" or (counts != BOX).all():  # as boxes, some rows may lack their points
        _refuse_other_skeletons(rows, counts, skeleton)
    _refuse_misfits(rows, counts.clip(max=BOX), counts < BOX, LABEL)
    return Layout(1, counts, np.zeros(len(counts), bool), skeleton, "keypoints")


def skeleton_of_labels(rows: NumberRows, options: ReadOptions) -> Skeleton | None:
    """Work out the keypoints of labels that are named as poses, or whose every third number is a visibility flag."""
    numbers = int(rows.counts.max(initial=0)) - 1 - BOX
    if numbers < 2:
        return None
    if numbers % 3 == 0 and rows.table is not None and np.isin(rows.table[:, 7::3], (0, 1, 2)).all():
        return Skeleton(numbers // 3, 3)
    if not _are_named_poses(options.get("gt_format"), options):
        return None
    return Skeleton(numbers // 2, 2) if numbers % 2 == 0 else Skeleton(numbers // 3, 3)


def prediction_layout(rows: NumberRows, skeleton: Skeleton | None, options: ReadOptions) -> Layout:
    """Lay out predictions. `skeleton` is that of the ground truth, or of the option `names`."""
    first, counts = 2 if options.get("score_column") == "first" else 1, rows.counts - 2
    if options.get("no_scores"):
        counts = counts + 1
    is_named = _are_named_poses(options.get("dt_format"), options) and counts.max(initial=0) > BOX + 1
    if is_named or (skeleton and skeleton.is_stated and counts.max(initial=0) > BOX + 1):
        skeleton = skeleton or _skeleton_of_predictions(rows, counts, bool(options.get("no_scores")))
        _refuse_unscored(rows, counts == BOX + skeleton.numbers - 1)
        counts = counts - _ends_in_track_id(rows, counts == BOX + skeleton.numbers + 1)
        _refuse_other_skeletons(rows, counts, skeleton)
        return Layout(first, counts, np.zeros(len(counts), bool), skeleton, "keypoints")
    if (counts == BOX).all() and options.get("iou_type") != "segm":  # as nearly always
        return Layout(first, counts, np.zeros(len(counts), bool))
    counts = counts - _ends_in_track_id(rows, (counts > 0) & (counts % 2 == 1))
    _refuse_ambiguous(rows, counts, options)
    _refuse_unscored(rows, (counts >= BOX - 1) & (counts % 2 == 1))
    # Ultralytics once wrote a mask of a few pixels, or of none, as a polygon of under three points.
    polygons = np.count_nonzero(counts >= TRIANGLE)
    are_masks = polygons > np.count_nonzero(counts == BOX) or (options.get("iou_type") == "segm" and BOX not in counts)
    _refuse_misfits(rows, counts, counts < (0 if are_masks else BOX), f"{LABEL} score")
    is_polygon = (counts > BOX) | are_masks
    shape: IouType | None = None
    if len(counts) and (is_polygon.all() or options.get("iou_type") == "segm"):
        shape = "obb" if (counts == CORNERS).all() and options.get("iou_type") != "segm" else "segm"
    return Layout(first, counts, is_polygon, shape=shape)


def scores_of(rows: NumberRows, layout: Layout, options: ReadOptions) -> Floats:
    """Return the scores. Refuse whole numbers after normalized boxes, as rows have that were tracked without scores."""
    if options.get("no_scores"):
        return np.ones(len(rows.counts))
    if options.get("score_column") == "first":
        return rows.column(1).copy()
    if rows.table is None:
        score = rows.values[rows.starts + layout.counts + 1]
    else:
        score = rows.table[:, layout.counts[0] + 1].copy()
    if options.get("score_column") or score.max(initial=0) <= 1 or not are_whole(score):
        return score
    if rows.values[(rows.starts + layout.first)[layout.counts > 0]].max(initial=0) > LARGEST_NORMALIZED:
        return score
    raise InputError(
        "the rows end in whole numbers, which can be scores or track ids.",
        Phrase("If they are scores, such as percentages, pass ", Option(score_column="last"), "."),
        *_IF_UNSCORED,
        location=rows.origin.name,
    )


def are_whole(numbers: Floats) -> bool:
    return bool((np.floor(numbers) == numbers).all())  # `% 1` would warn of infinite numbers


def _are_named_poses(format_name: str | None, options: ReadOptions) -> bool:
    return format_name == "yolo-pose" or options.get("iou_type") == "keypoints"


def _skeleton_of_predictions(rows: NumberRows, counts: Indices, lacks_scores: bool) -> Skeleton:
    """Work out the keypoints from the length of the rows, where nothing states them."""
    is_longest = rows.counts == rows.counts.max()
    numbers = int(counts.max()) - BOX - int(_ends_in_track_id(rows, is_longest).any())
    if numbers % 3 == 2 and numbers % 2 == 0 and not lacks_scores:
        raise InputError(
            f"the rows can be {counted(numbers // 2, 'keypoint')} and a score, or {numbers // 3 + 1:,} with their "
            "confidences and no score.",
            _STATE_SKELETON,
            *_IF_UNSCORED,
            location=rows.origin.name,
        )
    dimensions = 2 if numbers % 3 == 1 or (lacks_scores and numbers % 3) else 3
    return Skeleton(-(-numbers // dimensions), dimensions)  # rounded up, for rows that lack their score


def _ends_in_track_id(rows: NumberRows, is_one_longer: Flags) -> Flags:
    """Mark these rows if all end in a whole number from 1 up. Rows have none in the frames before the first track."""
    if not is_one_longer.any():
        return is_one_longer
    last = rows.values[(rows.starts + rows.counts - 1)[is_one_longer]]
    return is_one_longer & (are_whole(last) and bool(last.min() >= 1))


def _refuse_ambiguous(rows: NumberRows, counts: Indices, options: ReadOptions) -> None:
    """Refuse long rows that all have one length, as poses do, unless they are four corners or an option names them."""
    if not len(counts) or counts[0] < TRIANGLE or counts[0] == CORNERS or (counts != counts[0]).any():
        return
    if counts[0] % 2 == 0 and (options.get("dt_format") or options.get("iou_type") in ("segm", "obb")):
        return
    as_poses = Phrase("For a box and keypoints, pass ", Option(dt_format="yolo-pose"), ".")
    keypoints = Phrase("To score those keypoints, pass ", Option(iou_type="keypoints"), ".")
    as_boxes = Phrase("For the boxes around polygons, pass ", Option(dt_format="yolo", iou_type="bbox"), ".")
    problem = f"every row has {counts[0]:,} coordinates, so the rows can be poses or polygons"
    if counts[0] % 2:
        raise InputError(f"{problem} without scores.", as_poses, keypoints, *_IF_UNSCORED, location=rows.origin.name)
    raise InputError(f"{problem}.", as_poses, keypoints, AS_MASKS, as_boxes, location=rows.origin.name)


def _refuse_unscored(rows: NumberRows, is_unscored: Flags) -> None:
    if len(unscored := np.flatnonzero(is_unscored)):
        problem = f"there is no score{more_like_it(len(unscored))}."
        raise InputError(problem, *_IF_UNSCORED, location=rows.origin.location(unscored[0]))


def _refuse_other_skeletons(rows: NumberRows, counts: Indices, skeleton: Skeleton) -> None:
    if len(misfits := np.flatnonzero(counts != BOX + skeleton.numbers)):
        raise InputError(
            f"a box and {counted(skeleton.points, 'keypoint')} of {skeleton.dimensions} numbers are "
            f"{BOX + skeleton.numbers:,} coordinates, but this row has {counts[misfits[0]]:,}"
            f"{more_like_it(len(misfits))}.",
            "Correct the row, or kpt_shape in the data.yaml.",
            location=rows.origin.location(misfits[0]),
        )


def _refuse_misfits(rows: NumberRows, counts: Indices, is_short: Flags, expected: str) -> None:
    if len(misfits := np.flatnonzero(is_short | (counts % 2 == 1))):
        raise InputError(
            f"expected `{expected}`, or a polygon's points in place of the box, "
            f"but found {counted(int(rows.counts[misfits[0]]), 'number')}{more_like_it(len(misfits))}.",
            location=rows.origin.location(misfits[0]),
        )
