"""Analyses of an evaluation that is already done, and the commands that analyze files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scripts.benchmark.race import Call, Command, Race, Scene, detmap_command
from scripts.benchmark.scenes.write import detection_scene

RESAMPLES = 10  # hotcoco takes too long with more
SLICES = 4


def ours(ask: Callable[[Any, Any], float]) -> Call:
    """Time `ask(detmap.analysis, result)`."""

    def prepare(folder: Path) -> Callable[[], float]:
        import numpy.ma  # NumPy would import these two on first use, and imports are not timed
        import numpy.random  # noqa: F401

        import detmap

        for name in detmap.analysis.__all__:
            getattr(detmap.analysis, name)
        result = detmap.evaluate(folder / "gt.json", folder / "dt.json", protocol="coco")
        return lambda: ask(detmap.analysis, result)

    return prepare


def hotcocos(ask: Callable[[Any], float]) -> Call:
    """Time `ask(run)`, where the run has matched the files."""

    def prepare(folder: Path) -> Callable[[], float]:
        import hotcoco
        import numpy  # noqa: F401

        truth = hotcoco.COCO(str(folder / "gt.json"))
        run = hotcoco.COCOeval(truth, truth.loadRes(str(folder / "dt.json")), "bbox")
        run.evaluate()
        return lambda: ask(run)

    return prepare


def hotcoco_compare(run: Any) -> float:
    import hotcoco

    return float(hotcoco.compare(run, run, n_bootstrap=RESAMPLES)["metrics_a"]["AP"])


def hotcoco_slices(run: Any) -> float:
    images = run.params.imgIds
    return len(run.slice_by({str(number): images[number::SLICES] for number in range(SLICES)})) - 1


def diagnostics(analysis: Any, result: Any) -> float:
    """Compute what hotcoco's `image_diagnostics` does: the metrics of each image, and two kinds of label error."""
    analysis.likely_missing_labels(result, 0.5), analysis.likely_wrong_classes(result, 0.5)
    return len(analysis.per_image(result, 0.5)["image"])


def against_hotcoco(size: str, scene: Scene) -> list[Race]:
    def race(name: str, own: Callable[[Any, Any], float], peer: Callable[[Any], float], agrees: bool = True) -> Race:
        contestants = {"detmap": ours(own), "hotcoco": hotcocos(peer)}
        return Race(f"{name}-{size}", scene, contestants, 1e-12 if agrees else None)

    return [
        # A detector is compared with itself, which is as much work as with another.
        race(
            "compare",
            lambda module, result: module.compare(result, result, resamples=RESAMPLES).metrics["a"],
            hotcoco_compare,
        ),
        race(
            "error-types",
            lambda module, result: module.error_types(result).ap,
            lambda run: run.tide_errors()["ap_base"],
        ),
        race(
            "confusion",  # of all detections; the number is that of the objects
            lambda module, result: module.confusion_matrix(result, 0).matrix[:-1].sum(),
            lambda run: run.confusion_matrix()["matrix"][:-1].sum(),
        ),
        race(
            "confusion-from-0.5",
            lambda module, result: module.confusion_matrix(result, 0.5).matrix[:-1].sum(),
            lambda run: run.confusion_matrix(min_score=0.5)["matrix"][:-1].sum(),
        ),
        # In these three, the two differ in which side of a bin is closed, in the slices, and in the images listed.
        race(
            "calibration",
            lambda module, result: module.calibration(result).ece,
            lambda run: run.calibration()["ece"],
            False,
        ),
        race(
            "slices",
            lambda module, result: len(module.by_field(result, "objects_per_image", resamples=0)),
            hotcoco_slices,
            False,
        ),
        race("diagnostics", diagnostics, lambda run: len(run.image_diagnostics()["img_summary"]), False),
    ]


def without_peer(size: str, scene: Scene) -> list[Race]:
    files = "gt.json", "dt.json", "--protocol", "coco"
    contestants: dict[str, Call | Command] = {
        "best-f1": ours(lambda module, result: module.best_f1(result).overall.f1),
        "froc": ours(lambda module, result: module.froc(result).score),
        "weak-slices": ours(lambda module, result: len(module.weak_slices(result))),
        "analyze": detmap_command("eval", *files, "--analyze"),
        "report": detmap_command("eval", *files, "--report", "report.html"),
        "explain": detmap_command("explain", *files, metric="coco"),
    }
    return [Race(f"{name}-{size}", scene, {"detmap": contestant}) for name, contestant in contestants.items()]


RACES = [
    race
    for size in ("small", "coco", "dense", "longtail")
    for races in (against_hotcoco, without_peer)
    for race in races(size, detection_scene(size))
]
