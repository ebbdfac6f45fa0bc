"""Choose the examples of a detector's report, and link each row of its tables to them."""

from collections.abc import Mapping, Sequence

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Counts, Floats, Indices
from detmap.analysis.error_analysis import NO_ERROR, Error
from detmap.analysis.image_metrics import worst_indices
from detmap.analysis.outcome_table import BOX_COLUMNS
from detmap.analysis.pairing import NO_ROW, Pairing, rows_of
from detmap.data.dataset import Annotations
from detmap.evaluation.fields import partition_of
from detmap.folds.slices import Partition, leading_cells
from detmap.report.contents import Row
from detmap.report.outcomes import Outcomes, ShownOutcomes
from detmap.report.page_data import packed
from detmap.report.page_images import ImageFiles, PageImages, Wanted

MOST_WANTED = 20_000
TRUE_POSITIVE_TURNS = 3  # a class's true positives get one turn for this many of each type of error


def gallery_of(
    outcomes: Outcomes, rows: Sequence[Row], most: int, files: ImageFiles, other_bytes: int
) -> tuple[dict[str, object], PageImages]:
    """Return the data of the gallery, and its images. The `most` worst images come first, then those of `rows`.

    `rows` are those of the page's tables: of slices, of images and of suspect labels.
    """
    pairing = outcomes.pairing
    names = dict.fromkeys(row["field"] for row in rows if "field" in row)
    fields = {name: partition_of(pairing.ground_truth, name) for name in names}
    worst = worst_indices(pairing.matches, pairing.sweeps, pairing.threshold)[0][:most]
    whole = np.append(worst, pairing.matches.images.find_ids([row["image_id"] for row in rows if "image_id" in row]))
    crops = _examples(outcomes, list(fields.values()))
    wanted = Wanted(np.append(whole, crops.image), np.vstack([np.full((len(whole), 4), np.nan), crops.box]))
    images = PageImages(pairing.ground_truth, wanted, outcomes.boxes_per_image(), files, other_bytes)
    shown = ShownOutcomes(outcomes, images)
    owners = {"image": shown.images, "object": shown.objects}
    return shown.to_data() | {
        "images": images.to_data(),
        "fields": [{"owner": each.owner, "codes": packed(each.codes[owners[each.owner]])} for each in fields.values()],
        "rows": [_slice_filter(row, fields) if "field" in row else _image_filter(row, pairing, shown) for row in rows],
    }, images


def _slice_filter(row: Row, fields: Mapping[str, Partition]) -> dict[str, object]:
    """Name the row of a slice, and say which examples belong to it."""
    values = [leading_cells({"value": value})["value"] for value in fields[row["field"]].values]
    name = display.printable(f"{row['field']}: {row['value']}")
    return {"name": name, "field": list(fields).index(row["field"]), "code": values.index(row["value"])}


def _image_filter(row: Row, pairing: Pairing, shown: ShownOutcomes) -> dict[str, object]:
    """Name the row of an image or of a suspect label, and say which examples belong to it."""
    matches, name = pairing.matches, display.printable(row["image"])
    image = matches.images.find_ids([row["image_id"]])[0]
    if "class" not in row:
        return {"name": name, "image": int(shown.image_index[image])}

    def find(annotations: Annotations, label: Indices) -> int:
        rows = rows_of(annotations.image == image)
        rows = rows[(annotations.boxes[rows].as_xywh() == [row[name] for name in BOX_COLUMNS]).all(axis=1)]
        return next(int(each) for each in rows if matches.classes.title(label[each]) == row["class"])

    in_image = {"name": f"{display.printable(row['class'])} in {name}", "image": int(shown.image_index[image])}
    if "iou" in row:
        return in_image | {"object": int(shown.object_index[find(pairing.ground_truth, matches.object_label)])}
    return in_image | {"detection": int(shown.detection_index[find(pairing.detections, matches.label)])}


def _examples(outcomes: Outcomes, fields: Sequence[Partition]) -> Wanted:
    """Order the examples so that each class, error type, confusion and slice gets its worst one in turn."""
    pairing, matches, ground_truth = outcomes.pairing, outcomes.pairing.matches, outcomes.pairing.ground_truth
    rows = rows_of(outcomes.is_judged & pairing.is_kept)
    is_correct = outcomes.error[rows] == NO_ERROR
    rows = rows[np.lexsort((np.where(is_correct, outcomes.iou[rows], -matches.score[rows]), is_correct))]
    missed = rows_of(pairing.is_missed)
    missed = missed[np.argsort(-ground_truth.boxes[missed].areas(), kind="stable")]

    image = np.append(matches.object_image[missed], matches.image[rows])
    objects = np.append(missed, outcomes.object[rows])
    error = np.append(np.where(outcomes.near_at[missed] > -np.inf, NO_ERROR + 1, Error.MISSED), outcomes.error[rows])
    label = np.append(matches.object_label[missed], matches.label[rows]).astype(np.int64)
    other = np.where(error == Error.CLASSIFICATION, np.append(matches.object_label, 0)[objects], 0)
    turn = turns_of((label * len(matches.classes) + other) * (NO_ERROR + 2) + error)
    for field in fields:
        codes = np.append(field.codes, NO_ROW)[image if field.owner == "image" else objects]
        turn = np.minimum(turn, turns_of(codes))
    turn = np.where(error == NO_ERROR, (turn + 1) * TRUE_POSITIVE_TURNS, turn)
    order = np.lexsort((turns_of(error), turn))[:MOST_WANTED]

    own = np.vstack([_corners(ground_truth, missed), _corners(pairing.detections, rows)])[order]
    near, has_object = own.copy(), objects[order] != NO_ROW
    near[has_object] = _corners(ground_truth, objects[order][has_object])
    return Wanted(image[order], np.hstack([np.minimum(own, near)[:, :2], np.maximum(own, near)[:, 2:]]))


def turns_of(groups: Counts | Indices) -> Counts:
    """Number the entries of each group from 0, in their order."""
    order, turns = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    turns[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return turns


def _corners(annotations: Annotations, rows: Indices) -> Floats:
    return annotations.boxes[rows].as_format("xyxy")
