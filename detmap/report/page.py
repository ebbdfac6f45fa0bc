"""The report on one result: an HTML file with its style, script, data and images inside."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import detmap
from detmap._utils import display
from detmap.analysis.error_analysis import MEANINGS
from detmap.analysis.image_metrics import worst_images
from detmap.analysis.slices import weak_slices
from detmap.analysis.suspect_labels import Suspects
from detmap.analysis.thresholds import sweeps, working_threshold
from detmap.classification import ClassificationResult
from detmap.data.shapes import SHAPES
from detmap.detection.score_threshold import describe_threshold
from detmap.evaluation.result import Result
from detmap.folds.result import FoldResult
from detmap.report.contents import Contents, Row, contents_of
from detmap.report.gallery import gallery_of
from detmap.report.outcomes import Outcomes
from detmap.report.page_data import scores_data
from detmap.report.page_images import ImageFiles

TEMPLATES = Path(__file__).with_name("templates")
MOST_LISTED = 10
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.*)";\n', re.MULTILINE)

_CLASSIFIER_METRICS = {  # the name and the meaning of each
    "accuracy": ("Accuracy", "samples that are classified correctly"),
    "majority_accuracy": ("Majority accuracy", "of always answering the most common class"),
    "balanced_accuracy": ("Balanced accuracy", "mean recall of the classes"),
    "precision": ("Precision", "predicted positives that are right"),
    "recall": ("Recall", "positives that are found"),
    "specificity": ("Specificity", "negatives that are rejected"),
    "type_i_error": ("Type I error", "false positive rate: FP / (TN + FP)"),
    "type_ii_error": ("Type II error", "false negative rate: FN / (TP + FN)"),
    "f1": ("F1", "harmonic mean of precision and recall"),
    "f_beta": ("F-beta", "F1 with recall weighted by beta"),
    "mcc": ("MCC", "Matthews correlation; 0 is chance"),
    "kappa": ("Cohen's kappa", "agreement beyond chance"),
    "roc_auc": ("ROC AUC", "area under the ROC curve; 0.5 is chance"),
    "average_precision": ("Average precision", "area under the precision-recall curve"),
    "mAP": ("mAP", "mean of the labels' average precision"),
    "log_loss": ("Log loss", "cross-entropy; lower is better"),
    "brier_score": ("Brier score", "squared error of the scores; lower is better"),
    "hamming_loss": ("Hamming loss", "wrong yes-or-no decisions; lower is better"),
    "subset_accuracy": ("Subset accuracy", "samples with every label right"),
    "one_error": ("One-error", "samples whose top label is false; lower is better"),
    "coverage": ("Coverage", "steps down to the last true label; lower is better"),
    "ranking_loss": ("Ranking loss", "pairs of labels in the wrong order; lower is better"),
    "label_ranking_average_precision": ("Label ranking AP", "average precision of each sample's labels"),
}
_AVERAGED = ("precision", "recall", "f1", "f_beta", "roc_auc", "average_precision")


def result_page(
    result: Result | ClassificationResult | FoldResult[Any], title: str, iou: float | None, files: ImageFiles, most: int
) -> tuple[str, list[str]]:
    """Return the HTML, and the notices on what it leaves out."""
    whole, contents = result.whole if isinstance(result, FoldResult) else result, contents_of(result, iou)
    tables, notices = _tables(whole, contents, iou)
    matrix = contents.label_confusion or contents.confusion
    data: dict[str, object] = {
        "labels": list(map(display.printable, contents.labels)),
        "errors": list(MEANINGS),
        "isBinary": contents.is_binary,
        "calibration": contents.calibration and contents.calibration.bins,
        "scores": None,
        "cells": None,
    }
    if matrix and not (contents.diagnosis or contents.is_binary):  # otherwise the page counts at each threshold
        data["cells"] = np.column_stack([matrix.ground_truth, matrix.predicted, matrix.count]).tolist()
    shown = ""
    if contents.overall:
        data["scores"], only = scores_data(contents, contents.overall)
    if contents.overall and contents.pairing and contents.diagnosis:
        outcomes = Outcomes(contents.pairing, contents.diagnosis)
        data["errorScores"] = outcomes.error_scores(only)
        data["similarity"] = SHAPES[contents.pairing.protocol.iou_type].similarity
        rows = [row for table in tables.values() for row in table]
        data["gallery"], images = gallery_of(outcomes, rows, most, files, len(json.dumps(data)))
        shown, notices = images.summary(), [*notices, *images.notices()]
    bins = contents.calibration.bins if contents.calibration else []
    return render(
        "report",
        title,
        [*result.notices, *notices],
        data,
        contents=contents,
        folds=result if isinstance(result, FoldResult) else None,
        explained={key: _explained(key, whole) for key in contents.metrics},
        class_order=np.argsort([row[contents.ranked_by] is None for row in contents.per_class], kind="stable").tolist(),
        meanings=MEANINGS,
        matrix=matrix,
        calibration_bins=[{key.replace("share_right", "precision"): row[key] for key in row} for row in bins],
        tables=tables,
        shown=shown,
    ), notices


def _tables(
    result: Result | ClassificationResult, contents: Contents, iou: float | None
) -> tuple[dict[str, Sequence[Row]], list[str]]:
    """Return the tables at the end of the page by their title, and the notices on them and on the contents."""
    slices = [result.slices, weak_slices(result) if isinstance(result, Result) and contents.pairing else None]
    tables: dict[str, Sequence[Row]] = {each.title: each.records() for each in slices if each}
    if isinstance(result, Result):
        threshold = working_threshold(
            result, None, contents.pairing.sweeps if contents.pairing else sweeps(result, iou)
        )
        tables[f"The worst images at {describe_threshold(threshold)}"] = worst_images(result, threshold, iou=iou)
    if contents.pairing:
        suspects = Suspects(contents.pairing)
        tables["Likely missing labels: confident detections on no object"] = suspects.missing_labels(MOST_LISTED)
        tables["Likely wrong classes: objects detected as another class"] = suspects.wrong_classes(MOST_LISTED)
        tables["Likely bad boxes: objects detected with a low IoU"] = suspects.bad_boxes(MOST_LISTED)
    return tables, [*contents.notices, *(notice for each in slices if each is not None for notice in each.notices)]


def _explained(key: str, result: Result | ClassificationResult) -> tuple[str, str]:
    """Return the name and the meaning of a metric. A detector's metrics are known by their keys."""
    if isinstance(result, Result):
        return key, ""
    name, meaning = _CLASSIFIER_METRICS.get(key, (key.replace("_", " ").capitalize(), ""))
    if key.startswith("top_"):
        return name.replace(" ", "-", 1), "the true class is among this many best scores"
    is_macro = key in _AVERAGED and result.task != "binary"
    return (f"{name} (macro)", "unweighted mean over the classes") if is_macro else (name, meaning)


def render(page: str, title: str, notices: Sequence[str], data: Mapping[str, object], **values: object) -> str:
    """Fill in the template of a page. Its script, which has the same name, gets `data`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": display.cell, "records": display.records}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    notices = list(map(_hide_own_folders, dict.fromkeys(notices)))
    script = "\n".join(_modules(f"{page}.js", set()))
    return environment.get_template(f"{page}.html").render(
        title=title, notices=notices, data=data, script=script, version=detmap.__version__, **values
    )


def _modules(name: str, done: set[str]) -> Iterator[str]:
    """Yield a module's code after that of the modules it imports. They share one scope, so their names must differ."""
    if name not in done:
        done.add(name)
        code = (TEMPLATES / name).read_text(encoding="utf-8")
        for imported in _IMPORT.findall(code):
            yield from _modules(imported, done)
        yield _IMPORT.sub("", code)


def _hide_own_folders(notice: str) -> str:
    """Remove the working folder and the home folder from paths, since the page may be sent to others."""
    for folder, short in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if os.path.dirname(folder) != folder:
            notice = notice.replace(folder + os.sep, short)
    return notice
