"""Questions asked of a result: thresholds, kinds of error, folds, comparisons. Each is imported when first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detmap.analysis.comparison import compare as compare
    from detmap.analysis.confusion import confusion_matrix as confusion_matrix
    from detmap.analysis.diagnosis import error_types as error_types
    from detmap.analysis.reliability import calibration as calibration
    from detmap.analysis.rows import likely_missing_labels as likely_missing_labels
    from detmap.analysis.rows import outcomes as outcomes
    from detmap.analysis.rows import worst_images as worst_images
    from detmap.analysis.thresholds import at_threshold as at_threshold
    from detmap.analysis.thresholds import best_f1 as best_f1
    from detmap.analysis.thresholds import threshold_for_precision as threshold_for_precision
    from detmap.analysis.thresholds import threshold_for_recall as threshold_for_recall

_MODULES = {
    "at_threshold": "thresholds",
    "best_f1": "thresholds",
    "calibration": "reliability",
    "compare": "comparison",
    "confusion_matrix": "confusion",
    "error_types": "diagnosis",
    "likely_missing_labels": "rows",
    "outcomes": "rows",
    "threshold_for_precision": "thresholds",
    "threshold_for_recall": "thresholds",
    "worst_images": "rows",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
