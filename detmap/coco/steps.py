"""Answer `computeIoU` and `evaluateImg` from one match of all cells, for programs that call them in their own loop."""

from functools import cached_property
from operator import is_
from typing import Any

import numpy as np

from detmap.coco.comparison import Cell, Comparison
from detmap.coco.stored import Record


class Steps:
    """Each answer is None where the question is not the one that was matched, so that the cell is done by itself."""

    def __init__(self, comparison: Comparison, params: Any) -> None:
        self._comparison = comparison
        self._params = list(vars(params).values())
        self._area_ranges, self._cap = list(params.areaRng), params.maxDets[-1]
        self.cells = comparison.cells

    def overlaps(self, cell: Cell, params: Any) -> Any:
        if not self._is_unchanged(params):
            return None
        overlaps = self._comparison.overlaps.get(cell)
        return [] if overlaps is None else overlaps.copy()

    def take_record(self, cell: Cell, params: Any, overlaps: Any, area_range: Any, cap: int) -> Record | None:
        """Each record is handed out once, since it may then be edited."""
        area = self._areas.get(tuple(area_range))
        if area is None or cap != self._cap or not self._is_unchanged(params):
            return None
        own = self._comparison.overlaps.get(cell)
        if own is not None and not (isinstance(overlaps, np.ndarray) and overlaps.tobytes() == own.tobytes()):
            return None
        return self._records[area].pop(cell, None)

    @cached_property
    def _areas(self) -> dict[tuple[float, ...], int]:
        return {ends: area for area, ends in enumerate(self._comparison.settings.area_ranges)}

    @cached_property
    def _records(self) -> list[dict[Cell, Record]]:
        return self._comparison.records(self._area_ranges, self._cap)

    def _is_unchanged(self, params: Any) -> bool:
        return all(map(is_, vars(params).values(), self._params))
