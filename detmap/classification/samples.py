"""A classifier's labels and scores in one checked layout, and their rankings by column and by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Indices
from detmap.classification import blocks, rows
from detmap.ranking.levels import LevelCounts, count_around
from detmap.ranking.ties import Areas, Scores, TiedRanking, rank_scores

Task = Literal["binary", "multi-class", "multi-label"]
Done = TypeVar("Done")

CELLS_PER_POSITIVE = 8  # from here on, counting around the positives is faster than ranking every score
COLUMNS_PER_TASK = 16  # what one cache line of a row holds
ROWS_PER_TILE = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """One row per sample. `score` has one column per entry of `columns`.

    `y_true` and the predictions hold each row's index into `classes`, or for multi-label a yes or no per class.
    A binary task's classes are the negative and the positive, in that order.
    """

    task: Task
    classes: list[str]
    y_true: NDArray[Any]
    score: Scores | None
    given_predictions: NDArray[Any] | None = None
    threshold: float | None = None
    notices: tuple[str, ...] = ()
    has_raw_scores: bool = False  # known to be no probabilities, whatever their range

    def __len__(self) -> int:
        return len(self.y_true)

    @property
    def columns(self) -> list[str]:
        """The classes that are each measured against the rest: of a binary task, only the positive."""
        return self.classes[1:] if self.task == "binary" else self.classes

    @property
    def has_predictions(self) -> bool:
        """Whether predictions are given, or the scores make them: by the highest, or by a threshold."""
        can_predict = self.score is not None and (self.task == "multi-class" or self.threshold is not None)
        return can_predict or self.given_predictions is not None

    @cached_property
    def predicted(self) -> NDArray[Any] | None:
        """The given predictions, or else those that the scores make. None if they need a threshold and have none."""
        if self.given_predictions is not None or not self.has_predictions:
            return self.given_predictions
        if self.task == "multi-class":
            return self.class_rows.top
        is_yes = self.predicted_cells(blocks.WHOLE)
        return is_yes[:, 0].view(np.uint8) if self.task == "binary" else is_yes

    def predicted_cells(self, block: blocks.Block) -> Flags:
        """Mark the predicted labels in a block of a multi-label task. Without predictions, none is marked."""
        if self.given_predictions is not None:
            return self.given_predictions[block]
        return blocks.reaches(self.scores()[block], np.inf if self.threshold is None else self.threshold)

    def with_notice(self, notice: str) -> Self:
        return replace(self, notices=(*self.notices, notice))

    def take(self, chosen: Any) -> Self:
        """Select rows, and keep the classes and the threshold."""
        columns = {"y_true": self.y_true, "score": self.score, "given_predictions": self.given_predictions}
        taken: dict[str, Any] = {name: column[chosen] for name, column in columns.items() if column is not None}
        return replace(self, notices=(), **taken)

    def positive_cells(self, columns: slice = slice(None)) -> Flags:
        """Mark the scores that belong to a true class, in the shape of `score[:, columns]`."""
        if self.task == "multi-class":
            classes = np.arange(len(self.classes), dtype=np.int32)[columns]
            return np.asarray(classes[:, None] == self.y_true).T
        return self.y_true.view(bool).reshape(len(self), -1)[:, columns]

    def is_positive(self, column: int) -> Flags:
        """Mark the rows that truly have the class `columns[column]`."""
        return self.positive_cells(slice(column, column + 1))[:, 0]

    def each_column(self, work: Callable[[int], Done]) -> list[Done]:
        """Call `work(column)` for each column of scores, on several threads."""
        return parallel.map_parallel(work, range(len(self.columns)), len(self) * len(self.columns))

    def ranking(self, column: int) -> TiedRanking:
        """Rank one column of scores. One of many is not kept, so that going through all needs little memory."""
        if len(self.columns) == 1:
            return self.rankings[0]
        return rank_scores(self.scores()[:, column], self.is_positive(column))

    def areas(self, weights: Indices | None) -> Sequence[Areas]:
        """Compute the areas of each column against the rest."""
        if weights is None and self.has_few_positives:
            return [counts.areas() for counts in self.counts_by_column()]
        rankings = self.rankings
        return self.each_column(lambda column: rankings[column].areas(weights))

    def micro_areas(self, weights: Indices | None) -> Areas:
        """Compute the areas of all scores together."""
        if weights is None and self.has_few_positives:
            return self.counts_of_cells().areas()
        return self.ranking_of_cells.areas(None if weights is None else weights.repeat(len(self.columns)))

    def counts_by_column(self) -> list[LevelCounts]:
        """Count each column's scores around those of its positives."""

        def of_columns(start: int) -> list[LevelCounts]:
            columns = slice(start, start + COLUMNS_PER_TASK)
            scores, flags = _transposed(self.scores()[:, columns]), _transposed(self.positive_cells(columns))
            return [count_around(own[is_positive], [own]) for own, is_positive in zip(scores, flags, strict=True)]

        starts = range(0, len(self.columns), COLUMNS_PER_TASK)
        return [counts for group in parallel.map_parallel(of_columns, starts, self.scores().size) for counts in group]

    def counts_of_cells(self) -> LevelCounts:
        """Count all scores around those of all positives."""
        score, y_true = self.scores(), self.y_true
        if self.task == "multi-class":
            positives = score[np.arange(len(self)), y_true]
        else:
            positives = np.concatenate(blocks.each_block(lambda block: _marked(score[block], y_true[block]), score))
        lines = score.T if blocks.is_by_column(score) else score
        parts = blocks.row_blocks(lines, 32 * len(positives))  # each has a count per positive
        return count_around(positives, [lines[part] for part in parts])

    @cached_property
    def has_few_positives(self) -> bool:
        """Whether counting the scores around those of the positives is faster than sorting them all."""
        if self.task == "binary":
            return False
        positives = len(self) if self.task == "multi-class" else np.count_nonzero(self.y_true)
        return bool(positives * CELLS_PER_POSITIVE <= len(self) * len(self.columns))

    # The properties below need scores. They are cached, so that scoring with other row weights sorts nothing again.

    @cached_property
    def rankings(self) -> Sequence[TiedRanking]:
        score = self.scores()
        return self.each_column(lambda column: rank_scores(score[:, column], self.is_positive(column)))

    @cached_property
    def ranking_of_cells(self) -> TiedRanking:
        """Every score of every row in one ranking, for micro averages."""
        return rank_scores(self.scores().ravel(), self.positive_cells().ravel())

    @cached_property
    def losses(self) -> rows.Losses | None:
        """Each row's log loss and Brier score, or None if the scores are no probabilities."""
        if self.score is None or self.has_raw_scores:
            return None
        if self.task == "multi-class":
            return self.class_rows.losses
        if self.task == "multi-label":
            return self.label_rows.losses
        return rows.binary_losses(self.is_positive(0), self.score[:, 0]) if self._are_probabilities else None

    @cached_property
    def class_rows(self) -> rows.ClassRows:
        return rows.class_rows(self.y_true, self.scores())

    @cached_property
    def label_rows(self) -> rows.LabelRows:
        return rows.label_rows(self.y_true, self.scores(), with_losses=self._are_probabilities)

    @property
    def _are_probabilities(self) -> bool:
        return blocks.are_within(self.scores(), 0, 1)

    def scores(self) -> Scores:
        """Return `score`, where it is known that there is one."""
        assert self.score is not None
        return self.score


def _marked(score: Scores, flags: Flags) -> Scores:
    """Select the marked scores, in any order. NumPy goes through a mask row by row, however it lies in memory."""
    return score.T[flags.T] if flags.flags.f_contiguous else score[flags]


def _transposed(table: NDArray[Any]) -> NDArray[Any]:
    """Copy each column into a row. A few rows at a time stay in the CPU's cache until all their columns are read."""
    if table.flags.f_contiguous:
        return table.T
    columns = np.empty(table.shape[::-1], table.dtype)
    for start in range(0, len(table), ROWS_PER_TILE):
        columns[:, start : start + ROWS_PER_TILE] = table[start : start + ROWS_PER_TILE].T
    return columns
