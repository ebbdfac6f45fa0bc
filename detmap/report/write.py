"""The writers. Each imports the optional libraries that it needs, and no others."""

from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detmap._utils.files_read import FilesRead
from detmap.analysis.comparison_result import Comparison
from detmap.analysis.image_metrics import per_image
from detmap.analysis.outcome_table import outcomes
from detmap.analysis.pairing import NO_ROW, Pairing
from detmap.analysis.thresholds import DetectionResult, check_most, detection_result
from detmap.classification import ClassificationFoldResult, ClassificationResult
from detmap.data.options import PathLike
from detmap.errors import InputError, Notice, Option, Phrase, invalid_option
from detmap.evaluation.result import Result
from detmap.folds.result import FoldResult
from detmap.io.guard import check_files, check_folder
from detmap.io.output import all_or_none, make_folder, replacing, write_columns, write_csv
from detmap.report.contents import contents_of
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
    from detmap.report.comparison_plots import comparison_figures
    from detmap.report.plots import result_figures, save_figures

    check_folder(folder)
    if isinstance(result, Comparison):
        figures, notices = partial(comparison_figures, result, iou), list[str]()
        names = [row["name"] for row in (*result.models, *result.per_class)]
    else:
        contents = contents_of(result, iou)
        if isinstance(result, ClassificationFoldResult) and len(contents.sweeps) == 1:
            contents = replace(contents, fold_rocs=list(result.roc_curves().values()))
        figures, notices = partial(result_figures, contents), list(contents.notices)
        names = [row["name"] for row in contents.per_class]
    with all_or_none(*_files_read(result)):
        files, on_fonts = save_figures(figures, names, folder, plot_format)
    return Written(files, [*notices, *on_fonts])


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
    require(*(["reports"] if images is None else ["reports", "overlays"]))
    if link_images and images is None:
        remedy = Phrase("Give their folder with ", Option("images"), ".")
        raise InputError(Phrase(Option(link_images=True), " needs the image files."), remedy)
    check_files((path, "HTML"))
    check_most(most)
    from detmap.report.comparison_page import comparison_page
    from detmap.report.page import result_page
    from detmap.report.page_images import ImageFiles

    files = ImageFiles(images, path if link_images else None)
    if isinstance(result, Comparison):
        html, notices = comparison_page(result, title, files)
    else:
        if images is not None:
            detection_result(result)  # a classifier has no images
        html, notices = result_page(result, title, iou, files, most)
    with all_or_none(*_files_read(result)), replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")
    return Written([Path(path)], notices)


def write_overlays(
    result: DetectionResult, folder: PathLike, *, images: PathLike, most: int = WORST_IMAGES, iou: float | None = None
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
        ["Skipped 2 images, not found under `images` ('street.jpg', 'hall.jpg')."]
    """
    require("overlays")
    check_folder(folder, images)
    check_most(most)
    from detmap.report.images import ImageFolder
    from detmap.report.overlays import overlays

    pairing = Pairing(result, iou=iou)
    image_folder = ImageFolder(pairing.ground_truth, images)
    jpegs, files = dict(islice(overlays(pairing, image_folder), most)), []
    with all_or_none(*_files_read(result)):
        for name, jpeg in jpegs.items():
            files.append(make_folder(folder) / name)
            with replacing(files[-1]) as draft:
                draft.write_bytes(jpeg)
    notices = image_folder.notices()
    if not (files or notices):
        notices.append(Notice("No image has an error, so there are no overlays."))
    return Written(files, notices)


def write_outcomes(result: DetectionResult, path: PathLike, *, iou: float | None = None) -> Written:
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
    with all_or_none(*_files_read(result)):
        write_columns(path, columns | rows)
    return Written([Path(path)], [])


def write_per_image(result: DetectionResult, path: PathLike, *, iou: float | None = None) -> Written:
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
    with all_or_none(*_files_read(result)):
        cells = (np.ma.masked_invalid(each) if each.dtype.kind == "f" else each for each in columns.values())
        write_csv(path, list(columns), zip(*(each.tolist() for each in cells), strict=True))
    return Written([Path(path)], [])


def _files_read(result: AnyResult | Comparison) -> list[FilesRead]:
    """Return the logs of the files that a result came from, which no writer may replace."""
    if isinstance(result, Comparison):
        return [log for each in result.results for log in each.files_read]
    return (result.whole if isinstance(result, FoldResult) else result).files_read
