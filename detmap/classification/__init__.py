"""Score binary, multi-class and multi-label classifiers.

`evaluate` and `evaluate_table` return every metric at once. The other functions each return one number, or None where
it is undefined. As in scikit-learn, they take `y_true` and then the scores, as lists, arrays, Series or tensors.
"""

from detmap.classification.evaluation import ClassificationOptions, TableOptions, evaluate, evaluate_table
from detmap.classification.functions import (
    average_precision,
    coverage,
    hamming_loss,
    label_ranking_average_precision,
    one_error,
    ranking_loss,
    roc_auc,
)
from detmap.classification.result import ClassificationResult
from detmap.classification.subsets import ClassificationFoldResult

__all__ = [
    "ClassificationFoldResult",
    "ClassificationOptions",
    "ClassificationResult",
    "TableOptions",
    "average_precision",
    "coverage",
    "evaluate",
    "evaluate_table",
    "hamming_loss",
    "label_ranking_average_precision",
    "one_error",
    "ranking_loss",
    "roc_auc",
]
