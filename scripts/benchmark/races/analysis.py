"""Analysis of an evaluation that is already done, and the report from files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scripts.benchmark.race import Call, Race, detmap_command
from scripts.benchmark.scenes.write import detection_scene

RESAMPLES = 50


def ours(function: str, ask: Callable[[Any, Any], float]) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        import numpy.ma  # NumPy would import these two on first use, and imports are not timed
        import numpy.random  # noqa: F401

        import detmap

        result, call = detmap.evaluate(folder / "gt.json", folder / "dt.json"), getattr(detmap.analysis, function)
        return lambda: ask(call, result)

    return prepare


def hotcocos(ask: Callable[[Any, Any], float]) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        import hotcoco

        truth = hotcoco.COCO(str(folder / "gt.json"))
        run = hotcoco.COCOeval(truth, truth.loadRes(str(folder / "dt.json")), "bbox")
        run.evaluate()
        return lambda: ask(hotcoco, run)

    return prepare


COCO = detection_scene("coco")
RACES = [
    Race(
        "compare",  # of a detector with itself, which is as much work as with another
        COCO,
        {
            "detmap": ours("compare", lambda call, result: call(result, result, resamples=RESAMPLES).metrics["a"]),
            "hotcoco": hotcocos(lambda peer, run: peer.compare(run, run, n_bootstrap=RESAMPLES)["metrics_a"]["AP"]),
        },
    ),
    Race(
        "error-types",
        COCO,
        {
            "detmap": ours("error_types", lambda call, result: call(result).ap),
            "hotcoco": hotcocos(lambda _, run: run.tide_errors()["ap_base"]),
        },
    ),
    Race(
        "confusion",  # of all detections; the figure is the number of objects
        COCO,
        {
            "detmap": ours("confusion_matrix", lambda call, result: call(result, 0).matrix[:-1].sum()),
            "hotcoco": hotcocos(lambda _, run: run.confusion_matrix()["matrix"][:-1].sum()),
        },
    ),
    Race(
        "report",
        COCO,
        {"detmap": detmap_command("eval", "gt.json", "dt.json", "--report", "report.html")},
    ),
]
