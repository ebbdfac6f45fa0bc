"""The page of a comparison: the models' curves, the classes that moved, and the objects fixed and broken."""

import json
from typing import Any

import numpy as np

from detmap._utils import display
from detmap.analysis.changes import changed_rows
from detmap.analysis.comparison_result import Comparison
from detmap.analysis.error_analysis import MEANINGS, diagnose
from detmap.analysis.pairing import Pairing
from detmap.analysis.thresholds import sweeps
from detmap.data.shapes import SHAPES
from detmap.detection.operating import describe_iou
from detmap.detection.score_threshold import describe_threshold
from detmap.evaluation.result import Result
from detmap.folds.slices import leading_cells
from detmap.report.gallery import MOST_WANTED, turns_of
from detmap.report.outcomes import Outcomes, ShownOutcomes
from detmap.report.page import render
from detmap.report.page_data import curves_data, packed
from detmap.report.page_images import ImageFiles, PageImages, Wanted

MOST_MOVED = 100


def comparison_page(comparison: Comparison, title: str, files: ImageFiles) -> tuple[str, list[str]]:
    """Return the HTML, and the notices on what it leaves out."""
    results, names = comparison.results, [row["name"] for row in comparison.per_class]
    data: dict[str, object] = {
        "labels": list(map(display.printable, names)),
        "errors": list(MEANINGS),
        "names": [display.printable(model["name"]) for model in comparison.models],
        "curves": [_curves(result, names, len(names) * len(results)) for result in results],
    }
    values: dict[str, object] = {"comparison": comparison, "moved": list(map(_moved, comparison.pairs)), "shown": ""}
    values["slices"] = [
        leading_cells(entry) | {"model": pair.names[1]} | entry["metrics"]
        for pair in comparison.pairs
        for entry in pair.slices or ()
    ]
    notices = []
    if results:
        protocol = results[0].protocol
        data["similarity"] = SHAPES[protocol.iou_type].similarity
        values["at"] = describe_iou(protocol, protocol.iou_thresholds[0])
    if results and all(result.detections is not None for result in results):
        pairings = list(map(Pairing, results))
        data["gallery"], data["changes"], images = _changes(pairings, files, len(json.dumps(data)))
        values |= {"shown": images.summary(), "thresholds": [describe_threshold(each.threshold) for each in pairings]}
        notices = images.notices()
    return render("compare", title, [*comparison.notices, *notices], data, **values), notices


def _changes(
    pairings: list[Pairing], files: ImageFiles, other_bytes: int
) -> tuple[dict[str, object], list[dict[str, object]], PageImages]:
    """Return the data of the gallery, the objects that each model changed from the first, and the images."""
    changes, ground_truth = [changed_rows(pairings[0], each) for each in pairings[1:]], pairings[0].ground_truth
    rows = np.concatenate([before for before, _, _ in changes])
    groups = np.concatenate([2 * ground_truth.label[before] + is_fixed for before, _, is_fixed in changes])
    rows = rows[np.argsort(turns_of(groups), kind="stable")[:MOST_WANTED]]
    wanted = Wanted(ground_truth.image[rows], ground_truth.boxes[rows].as_format("xyxy"))
    models = [Outcomes(pairing, diagnose(pairing)) for pairing in pairings]
    boxes = np.sum([model.boxes_per_image() for model in models], axis=0)
    images = PageImages(ground_truth, wanted, boxes, files, other_bytes)
    shown = [ShownOutcomes(model, images) for model in models]
    listed: list[dict[str, object]] = [
        {
            "before": packed(shown[0].object_index[before]),
            "after": packed(own.object_index[after]),
            "isFixed": packed(is_fixed),
            "fixed": int(is_fixed.sum()),
            "broken": int((~is_fixed).sum()),
        }
        for own, (before, after, is_fixed) in zip(shown[1:], changes, strict=True)
    ]
    return {"images": images.to_data(), "models": [each.to_data() for each in shown]}, listed, images


def _curves(result: Result, names: list[str], curve_count: int) -> dict[str, object]:
    swept = sweeps(result, None)
    by_name = {row["name"]: sweep for row, sweep in zip(result.per_class, swept.per_class, strict=True)}
    classes = [curves_data(by_name[name], True, curve_count)["pr"] for name in names]
    return {"overall": curves_data(swept.overall, True)["pr"], "classes": classes}


def _moved(pair: Comparison) -> list[tuple[int, dict[str, Any], str]]:
    """List the classes with their index and direction: first those that clearly moved, each kind by its difference."""

    def direction(row: dict[str, Any]) -> str:
        word = pair.direction(row)
        return f"{word} (few images)" if word and not pair.trusts(row) else word

    rows = [(at, row, direction(row)) for at, row in enumerate(pair.per_class) if row["difference"] is not None]
    return sorted(rows, key=lambda each: (not each[2], -abs(each[1]["difference"])))[:MOST_MOVED]
