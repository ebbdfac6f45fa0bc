"""The writers. Each imports the optional libraries that it needs, and no others."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detmap.analysis.compared import Comparison
from detmap.analysis.image_metrics import per_image
from detmap.analysis.pairing import NO_ROW, Pairing
from detmap.analysis.rows import check_most, outcomes, worst_indices
from detmap.analysis.thresholds import detection_result, working_threshold
from detmap.classification import ClassificationFoldResult, ClassificationResult
from detmap.data.options import PathLike
from detmap.errors import InputError, Notice, Option, Phrase, invalid_option
from detmap.evaluation.result import Result
from detmap.folds.result import FoldResult
from detmap.io.guard import check_files, check_folder
from detmap.io.output import all_or_none, make_folder, replacing, write_columns, write_csv
from detmap.report.contents import Contents, contents_of, with_slices
from detmap.report.extras import require

AnyResult = Result | ClassificationResult | FoldResult[Any]

PLOT_FORMATS = ("png", "pdf", "svg")
WORST_IMAGES = 12


class Written(NamedTuple):
    """The files that were written, and notices on what was left out."""

    files: list[Path]
    notices: list[str]


def write_plots(
    result: AnyResult | Comparison, folder: PathLike, *, plot_format: str = "png", iou: float | None = None
) -> Written:
    """Save the curves and charts of a result. docs/reference/report.md lists them.

    Args:
        result: A detector's or a classifier's result, or a comparison of detectors. Folds are pooled.
        folder: Where to save the plots. It is made if needed.
        plot_format: "png", "pdf" or "svg".
        iou: One of the protocol's IoU thresholds. The default is the first.

    Returns:
        The files, and notices on what was left out.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> write_plots(result, "plots", plot_format="svg").files[0].name
        'precision-recall.svg'
    """
    require("plots")
    if plot_format not in PLOT_FORMATS:
        raise invalid_option("plot_format", plot_format, f"one of {', '.join(PLOT_FORMATS)}")
    from detmap.report.comparison_plots import save_comparison_plots
    from detmap.report.plots import save_plots

    check_folder(folder)
    if isinstance(result, Comparison):
        files, notices = save_comparison_plots(result, folder, plot_format, iou)
        return Written(files, [*notices])
    contents = contents_of(_pooled(result), iou)
    if isinstance(result, ClassificationFoldResult) and len(contents.sweeps) == 1:
        contents = replace(contents, fold_rocs=list(result.roc_curves().values()))
    with all_or_none(*_pooled(result).files_read):
        files, notices = save_plots(contents, folder, plot_format)
    return Written(files, [*contents.notices, *notices])


def write_report(
    result: AnyResult | Comparison,
    path: PathLike,
    *,
    images: PathLike | None = None,
    link_images: bool = False,
    most: int = WORST_IMAGES,
    title: str = "Evaluation report",
    iou: float | None = None,
) -> Written:
    """Save one HTML page that works offline. Its score threshold is the result's own, or else that of the best F1.

    Args:
        result: A detector's or a classifier's result, or a comparison.
        path: The HTML file.
        images: The folder of image files. The page embeds as many images and crops as fit in about 10 MB.
        link_images: Whether to refer to the image files by their relative paths instead, so that all can be browsed.
        most: How many of the worst images to embed before any others.
        title: The page's title.
        iou: One of the protocol's IoU thresholds. The default is the first, which a comparison always uses.

    Returns:
        The file, and notices on what was left out.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> write_report(result, "report.html", title="Epoch 30").files[0].name
        'report.html'
    """
    _check_page(path, images, link_images)
    check_most(most)
    if isinstance(result, Comparison):
        return _write_comparison(result, path, images, link_images, title)
    from detmap.report.page import Report

    if images is not None:
        detection_result(result)  # a classifier has no images
    contents = with_slices(contents_of(_pooled(result), iou), _pooled(result))
    report = Report(contents, images, path if link_images else None, most)
    left_out = [*contents.notices, *report.left_out]
    contents = replace(contents, notices=list(map(_hide_own_folders, dict.fromkeys([*result.notices, *left_out]))))
    if isinstance(result, FoldResult):
        contents = _with_mean_of_folds(contents, result)
    with all_or_none(*_pooled(result).files_read), replacing(path) as draft:
        draft.write_text(report.html(contents, title), encoding="utf-8")
    return Written([Path(path)], left_out)


def write_overlays(
    result: AnyResult, folder: PathLike, *, images: PathLike, most: int = WORST_IMAGES, iou: float | None = None
) -> Written:
    """Save the worst images with their true positives, false positives and false negatives drawn in.

    Args:
        result: A detector's result. The score threshold is its own, or else that of the best F1.
        folder: Where to save the overlays. It is made if needed.
        images: The folder of image files.
        most: How many images to save.
        iou: One of the protocol's IoU thresholds. The default is the first.

    Returns:
        The files, the worst image first, and notices on images that were skipped.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> write_overlays(result, "worst", images="examples/coco").notices  # the examples have no image files
        ["Skipped 2 images among the worst, not found under `images` ('street.jpg', 'hall.jpg')."]
    """
    require("overlays")
    check_folder(folder, images)
    check_most(most)
    from detmap.report.overlays import Painter

    pairing = Pairing(detection_result(result), iou)
    threshold = working_threshold(pairing.result, None, pairing.sweeps)
    painter = Painter(pairing, threshold, images)
    overlays = list(islice(painter.overlays(worst_indices(pairing.matches, pairing.sweeps, threshold)[0]), most))
    notices = painter.notices()
    with all_or_none(*_pooled(result).files_read):
        files = [make_folder(folder) / overlay.file_name(rank) for rank, overlay in enumerate(overlays, 1)]
        for file, overlay in zip(files, overlays, strict=True):
            with replacing(file) as draft:
                draft.write_bytes(overlay.jpeg)
    if not (files or notices):
        notices.append(Notice("No image has an error, so there are no overlays."))
    return Written(files, notices)


def write_outcomes(result: Result, path: PathLike, *, iou: float | None = None) -> Written:
    """Save `detmap.analysis.outcomes` as CSV. A cell is empty where that has NaN, or no row to refer to.

    Args:
        result: A detector's result.
        path: The CSV file.
        iou: One of the protocol's IoU thresholds. The default is the first.

    Returns:
        The file, and no notices.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> write_outcomes(result, "outcomes.csv").files[0].name
        'outcomes.csv'
    """
    check_files((path, "CSV"))
    columns = outcomes(result, iou=iou)
    rows = {name: np.ma.masked_equal(columns[name], NO_ROW) for name in ("detection", "object", "near_object")}
    with all_or_none(*_pooled(result).files_read):
        write_columns(path, columns | rows)
    return Written([Path(path)], [])


def write_per_image(result: Result, path: PathLike, *, iou: float | None = None) -> Written:
    """Save `detmap.analysis.per_image` as CSV. A cell is empty where a metric is undefined.

    Args:
        result: A detector's result.
        path: The CSV file.
        iou: One of the protocol's IoU thresholds. The default is the first.

    Returns:
        The file, and no notices.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> write_per_image(result, "images.csv").files[0].name
        'images.csv'
    """
    check_files((path, "CSV"))
    columns = per_image(result, iou=iou)
    with all_or_none(*_pooled(result).files_read):
        cells = (np.ma.masked_invalid(each) if each.dtype.kind == "f" else each for each in columns.values())
        write_csv(path, list(columns), zip(*(each.tolist() for each in cells), strict=True))
    return Written([Path(path)], [])


def _write_comparison(
    comparison: Comparison, path: PathLike, images: PathLike | None, link_images: bool, title: str
) -> Written:
    from detmap.report.comparison_page import ComparisonReport

    report = ComparisonReport(comparison, images, path if link_images else None)
    notices = list(map(_hide_own_folders, dict.fromkeys([*comparison.notices, *report.left_out])))
    logs = [log for pair in comparison.pairs for result in pair.detectors or () for log in result.files_read]
    with all_or_none(*logs), replacing(path) as draft:
        draft.write_text(report.html(title, notices), encoding="utf-8")
    return Written([Path(path)], report.left_out)


def _pooled(result: AnyResult) -> Result | ClassificationResult:
    return result.whole if isinstance(result, FoldResult) else result


def _with_mean_of_folds(contents: Contents, result: FoldResult[Any]) -> Contents:
    return replace(
        contents,
        heading=f"{contents.heading}. These metrics are the mean and standard deviation of {len(result.folds)} folds; "
        "everything below pools the folds.",
        metrics={name: result.metrics[name] for name in contents.metrics},
        std={name: result.std[name] for name in contents.metrics},
    )


def _hide_own_folders(notice: str) -> str:
    """Remove the working folder and the home folder from paths, since the page may be sent to others."""
    for folder, short in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if os.path.dirname(folder) != folder:
            notice = notice.replace(folder + os.sep, short)
    return notice


def _check_page(path: PathLike, images: PathLike | None, link_images: bool) -> None:
    """Refuse a page that cannot be written."""
    require(*(["reports"] if images is None else ["reports", "overlays"]))
    if link_images and images is None:
        remedy = Phrase("Give their folder with ", Option("images"), ".")
        raise InputError(Phrase(Option(link_images=True), " needs the image files."), remedy)
    check_files((path, "HTML"))
