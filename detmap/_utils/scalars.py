"""Metrics in the form that training loggers take."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

MetricsAndRows = tuple[Mapping[str, Any], Sequence[Mapping[str, Any]]]

_NOT_METRICS = ("name", "id", "objects", "detections", "images", "support")  # among the columns of a class
_UNFIT_FOR_A_KEY = r"[^\w\- ]"  # MLflow refuses most punctuation, and takes a slash for a folder


class Loggable:
    """Gives a result the method `scalars`. One that lacks `metrics` or `per_class` overrides `_loggable`."""

    def scalars(self, prefix: str = "", per_class: bool = False) -> dict[str, float]:
        """Return the metrics as plain floats, for any logger. Undefined metrics are left out.

        Args:
            prefix: The start of every key, such as "val/".
            per_class: Also give the metrics of each class, under keys such as `AP_per_class/cat`.

        Returns:
            A flat dict, as Lightning's `log_dict` and MLflow's `log_metrics` take it.

        Example:
            >>> import detmap
            >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
            >>> round(result.scalars(prefix="val/")["val/AP"], 3)
            0.573
        """
        metrics, rows = self._loggable(per_class)
        named = dict(metrics)
        if per_class:
            for name, row in zip(_class_keys(rows), rows, strict=True):
                named |= {f"{key}_per_class/{name}": value for key, value in row.items() if key not in _NOT_METRICS}
        return {
            prefix + key: float(value)
            for key, value in named.items()
            if isinstance(value, Real) and math.isfinite(value)
        }

    def _loggable(self: Any, per_class: bool) -> MetricsAndRows:
        """Return the overall metrics, and one row per class. The rows are needed only with `per_class`."""
        return self.metrics, self.per_class if per_class else ()


def _class_keys(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Spell each class's name so that loggers accept it, and tell equal ones apart by their index."""
    names = [re.sub(_UNFIT_FOR_A_KEY, "_", str(row["name"])) or "_" for row in rows]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name}.{index}" for index, name in enumerate(names)]
