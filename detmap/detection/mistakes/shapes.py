"""Why masks or poses have next to no hits."""

from detmap.dataset import Detections, GroundTruth
from detmap.detection.mistakes.check import MisreadError
from detmap.detection.shape_suspicions import looks_normalized
from detmap.shapes.masks import Masks

HARDLY_ANY, FEWEST_ROWS = 0.02, 8


def check_low_shape_score(truth: GroundTruth, detections: Detections, score: float, is_settled: bool) -> list[str]:
    """Refuse fractions of the image, unless the unit `is_settled`. Else name the usual causes."""
    if score >= HARDLY_ANY:
        return []
    has_masks = isinstance(detections.shapes, Masks)
    if not is_settled and looks_normalized(detections) and not looks_normalized(truth):
        bitmaps = " or bitmaps, which pycocotools.mask.encode turns into runs" * has_masks
        raise MisreadError(
            detections.origin.name,
            f"the shapes lie in the first pixels of their images, like fractions of the image{bitmaps}",
            "Write them in pixels, or pass --no-normalized to score them as read.",
        )
    if min(len(truth), len(detections)) < FEWEST_ROWS:
        return []
    cause = "runs go down the columns and start with background" if has_masks else "points are x, y in the same order"
    return [f"Hardly any shape fits an object. Unless the model is untrained, check that the {cause}."]
