"""`evaluate`, and the functions that read one of its inputs ahead of time."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Unpack, overload

from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import DetectionOptions, GroundTruthOptions, Options, check_options, documenting
from detmap.evaluation import pipeline
from detmap.evaluation.result import Result
from detmap.formats.read import DetectionsLike, GroundTruthLike, refuse_unused_options

if TYPE_CHECKING:
    from detmap.evaluation.by_fold import FoldsLike
    from detmap.evaluation.unscored import UnscoredResult
    from detmap.folds.result import FoldResult
    from detmap.folds.slices import By
    from detmap.io.table import TableLike


@overload
def evaluate(
    ground_truth: GroundTruthLike,
    detections: DetectionsLike,
    *,
    folds: None = None,
    by: "By | None" = None,
    metadata: "TableLike | None" = None,
    no_scores: Literal[False] = False,
    **options: Unpack[Options],
) -> Result: ...
@overload
def evaluate(
    ground_truth: GroundTruthLike,
    detections: DetectionsLike,
    *,
    folds: "FoldsLike",
    by: "By | None" = None,
    metadata: "TableLike | None" = None,
    no_scores: Literal[False] = False,
    **options: Unpack[Options],
) -> "FoldResult[Result]": ...
@overload
def evaluate(
    ground_truth: GroundTruthLike,
    detections: DetectionsLike,
    *,
    no_scores: Literal[True],
    **options: Unpack[Options],
) -> "UnscoredResult": ...
@documenting(Options)
def evaluate(
    ground_truth: GroundTruthLike,
    detections: DetectionsLike,
    *,
    folds: "FoldsLike | None" = None,
    by: "By | None" = None,
    metadata: "TableLike | None" = None,
    no_scores: bool = False,
    **options: Unpack[Options],
) -> "Result | FoldResult[Result] | UnscoredResult":
    """Score detections against a ground truth. For the analyses of `detmap eval`, see `detmap.analysis`.

    Args:
        ground_truth: A file or folder, a COCO dict, a data frame, or what `read_ground_truth` returned.
        detections: A file or folder, a list of COCO result dicts, a data frame, what `read_detections` returned, or
            an N x 7 array of image_id, x, y, width, height, score and category_id. Either input may also hold one
            object per image, such as Ultralytics' `Results` or supervision's `Detections`.
            docs/reference/evaluator.md lists them.
        folds: A table with the columns image and fold, or a dict from image to fold.
        by: A field of the images or objects, or several. The result's `slices` then has the metrics of each value.
        metadata: A table with a row per image, whose other columns become fields.
        no_scores: The detections have no scores, and may be in any format of a ground truth. Gives an `UnscoredResult`,
            with precision, recall, F1, mean IoU and the confusion matrix.

    Returns:
        A `Result`, or with `folds` a `FoldResult`, which has the metrics of each fold and their mean.

    Raises:
        InputError: The input cannot be scored, or can be read in two ways that give different results.

    Example:
        >>> result = evaluate("examples/coco/truth.json", "examples/coco/detections.json", max_dets=300)
        >>> round(result.metrics["AP50"], 3)
        0.833
    """
    options = check_options(options, Options, "evaluate")
    with pipeline.running(options):
        if no_scores:
            from detmap.evaluation.unscored import evaluate_unscored

            return evaluate_unscored(ground_truth, detections, options, folds=folds, by=by, metadata=metadata)
        inputs, protocol = pipeline.read_inputs(ground_truth, detections, options)
        if metadata is not None:
            from detmap.formats.image_values import with_metadata

            inputs = replace(inputs, ground_truth=with_metadata(inputs.ground_truth, metadata, options.get("encoding")))
        result = pipeline.score_inputs(inputs, protocol)
        if by is not None:
            from detmap.evaluation.by_field import score_slices

            result.slices = score_slices(result, by)
        return pipeline.split_by_fold(result, folds, options)


@documenting(GroundTruthOptions)
def read_ground_truth(source: GroundTruthLike, **options: Unpack[GroundTruthOptions]) -> GroundTruth:
    """Read a ground truth once, to score against it many times.

    Args:
        source: A file or folder, a COCO dict, or a data frame.

    Returns:
        The objects as columns. Scoring against them equals scoring against `source` with these options.

    Example:
        >>> ground_truth = read_ground_truth("examples/coco/truth.json", image_list=[1, 2])
        >>> len(ground_truth.images)
        2
    """
    checked = check_options(options, GroundTruthOptions, "read_ground_truth")
    with pipeline.running(checked):
        ground_truth = pipeline.read_ground_truth(source, checked)
        refuse_unused_options(checked, ground_truth)
        return ground_truth


@documenting(DetectionOptions)
def read_detections(source: DetectionsLike, **options: Unpack[DetectionOptions]) -> Detections:
    """Read detections once, to score them in several ways.

    Args:
        source: A file or folder, a list of COCO result dicts, a data frame, or an N x 7 array.

    Returns:
        The detections as columns. Masks or keypoints that stand beside a box are read only if `iou_type` names them.

    Example:
        >>> len(read_detections("examples/coco/detections.json"))
        10
    """
    checked = check_options(options, DetectionOptions, "read_detections")
    with pipeline.running(checked):
        detections = pipeline.read_detections(source, checked)
        refuse_unused_options(checked, detections)
        return detections
