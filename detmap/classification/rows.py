"""Compute the metrics that each row has by itself. Scores and true labels have the shape (rows, columns)."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats, Indices
from detmap.classification.blocks import row_blocks
from detmap.classification.row_kernel import find_binary_losses, find_coverages, rank_classes, rank_labels
from detmap.ranking.ties import Scores

ROUNDING_PER_CLASS = 0.0051  # of a probability that is written with two decimals
MOST_ROUNDING = 0.05


class Losses(NamedTuple):
    log_loss: Floats
    brier_score: Floats


class ClassRows(NamedTuple):
    """How each row of a multi-class task ranks the classes."""

    top: Indices  # the first class with the highest score
    is_tied: Flags  # whether another class has that score too
    rank: Indices  # of the true class, from 0. Of tied classes the later comes first, as in scikit-learn
    losses: Losses | None  # None if the scores are no probabilities


class LabelRows(NamedTuple):
    """How each row of a multi-label task ranks the labels. Of tied labels, the false ones come first."""

    one_error: Floats
    coverage: Floats
    ranking_loss: Floats
    precision: Floats  # the average precision of its labels
    losses: Losses | None  # the means over its labels, if they were asked for


def class_rows(true_class: Indices, score: Scores) -> ClassRows:
    """Rank the classes in each row."""
    top, rank = np.empty((2, len(score)), np.int32)
    is_tied, losses = np.empty(len(score), np.uint8), Losses(*np.empty((2, len(score))))
    kernel = partial(rank_classes, rounding=min(score.shape[1] * ROUNDING_PER_CLASS, MOST_ROUNDING))
    _run_on_rows(kernel, score, true_class=true_class, top=top, is_tied=is_tied, rank=rank, **losses._asdict())
    return ClassRows(top, is_tied.view(bool), rank, None if np.isnan(losses.brier_score).any() else losses)


def binary_losses(is_positive: Flags, score: Floats) -> Losses:
    """Compute the losses of one column of probabilities."""
    losses = Losses(*np.empty((2, len(score))))
    _run_on_rows(find_binary_losses, score, is_positive=is_positive, **losses._asdict())
    return losses


def coverages(is_true: Flags, score: Scores) -> Floats:
    """Compute the coverage of each row. By itself, it needs no ranking of the true labels."""
    coverage = np.empty(len(score))
    _run_on_rows(find_coverages, score, is_true=is_true, coverage=coverage)
    return coverage


def label_rows(is_true: Flags, score: Scores, with_losses: bool = False) -> LabelRows:
    """Rank the labels in each row. For the losses, the scores must be probabilities."""
    metrics = {name: np.empty(len(score)) for name in LabelRows._fields if name != "losses"}
    losses = Losses(*np.empty((2, len(score)))) if with_losses else None
    _run_on_rows(rank_labels, score, is_true=is_true, **metrics, **(losses._asdict() if losses else {}))
    return LabelRows(**metrics, losses=losses)


def _run_on_rows(kernel: Callable[..., None], score: Scores, **arrays: NDArray[Any]) -> None:
    """Call a kernel whose arguments all have one entry per row, on several threads."""

    def run_block(rows: slice) -> None:
        kernel(score[rows], **{name: array[rows] for name, array in arrays.items()})

    parallel.map_parallel(run_block, row_blocks(score))
