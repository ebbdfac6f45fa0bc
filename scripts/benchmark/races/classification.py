"""Classifiers: long columns, wide tables, small calls, and the whole command."""

import importlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.benchmark.race import Call, Command, Race, Scene, detmap_command

ROWS, SMALL_CALLS, RESAMPLES = 10_000_000, 200, 200
IMAGES, CLASSES = 50_000, 1_000
OURS, SKLEARN = "detmap.classification", "sklearn.metrics"
SKLEARN_NAMES = {
    "roc_auc": "roc_auc_score",
    "average_precision": "average_precision_score",
    "hamming_loss": "hamming_loss",
    "coverage": "coverage_error",
    "ranking_loss": "label_ranking_loss",
}
WITH_PANDAS = (
    "import pandas; from sklearn import metrics; table = pandas.read_csv('table.csv')"
    "; metrics.confusion_matrix(table.label, table.score >= 0.5)"
    "; metrics.average_precision_score(table.label, table.score)"
    "; print(metrics.roc_auc_score(table.label, table.score))"
)


def simulate(seed: int, rows: int, labels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """One column in which a fifth is true, or a table with a few true labels in every row."""
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.2 if labels is None else random.random((rows, labels)) < 0.04
    if labels is not None:
        truth[np.arange(rows), random.integers(0, labels, rows)] = True
    return truth, 1 / (1 + np.exp(-random.normal(truth * 1.5)))


def arrays(rows: int, labels: int | None = None) -> Scene:
    def write(folder: Path, seed: int) -> None:
        np.savez(folder / "arrays.npz", *simulate(seed, rows, labels))

    return Scene(f"scores-{rows}x{labels or 1}", write)


def write_table(folder: Path, seed: int) -> None:
    import pyarrow.csv

    truth, score = simulate(seed, ROWS, None)
    pyarrow.csv.write_csv(pyarrow.table({"label": truth.astype(np.int8), "score": score}), folder / "table.csv")


def write_classes(folder: Path, seed: int) -> None:
    """Softmax scores of ImageNet's shape, as arrays and as two Parquet files whose rows are in different orders."""
    import pyarrow.parquet

    random = np.random.default_rng(seed)
    truth, order = random.integers(0, CLASSES, IMAGES), random.permutation(IMAGES)
    score = random.standard_normal((IMAGES, CLASSES), np.float32)
    score[np.arange(IMAGES), truth] += 3
    np.exp(score, out=score)
    score /= score.sum(axis=1, keepdims=True)
    np.savez(folder / "arrays.npz", truth, score)
    pyarrow.parquet.write_table(pyarrow.table({"id": np.arange(IMAGES), "label": truth}), folder / "labels.parquet")
    columns = {"id": order} | {str(index): column[order] for index, column in enumerate(score.T)}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "scores.parquet", use_dictionary=False)


def write_tags(folder: Path, seed: int) -> None:
    """The same scores against a column per label. Each row has about three more labels, which the model has missed."""
    import pyarrow.parquet

    write_classes(folder, seed)
    truth, score = np.load(folder / "arrays.npz").values()
    is_true = np.random.default_rng(seed).random(score.shape, np.float32) < 3 / CLASSES
    is_true[np.arange(IMAGES), truth] = True
    np.savez(folder / "arrays.npz", is_true, score)
    columns = {"id": np.arange(IMAGES)} | {str(index): column.astype(np.int8) for index, column in enumerate(is_true.T)}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "labels.parquet")


def bootstrap(folder: Path) -> Callable[[], float]:
    from detmap.classification import evaluate

    truth, score = np.load(folder / "arrays.npz").values()

    def lower_end() -> float:
        result = evaluate(truth, score)
        drawn = np.random.default_rng(0).integers(0, len(truth), (RESAMPLES, len(truth)))
        return np.quantile([result.measure("roc_auc", np.bincount(each, minlength=len(each))) for each in drawn], 0.025)

    return lower_end


def bootstrap_in_rust(folder: Path) -> Callable[[], float]:
    from rapidstats import Bootstrap

    truth, score = np.load(folder / "arrays.npz").values()
    return lambda: Bootstrap(RESAMPLES, method="percentile", seed=0).roc_auc(truth, score)[0]


def every_metric(folder: Path) -> Callable[[], float]:
    from detmap.classification import evaluate

    truth, score = np.load(folder / "arrays.npz").values()
    return lambda: evaluate(truth, score).metrics["roc_auc"]


def auc_of_classes(folder: Path) -> Callable[[], float]:
    from sklearn.metrics import roc_auc_score

    truth, score = np.load(folder / "arrays.npz").values()
    return lambda: roc_auc_score(truth, score, multi_class="ovr")


def call(module: str, name: str, times: int = 1) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        function = getattr(importlib.import_module(module), name)
        truth, score = np.load(folder / "arrays.npz").values()
        score = score >= 0.5 if name == "hamming_loss" else score
        return lambda: [function(truth, score) for _ in range(times)][-1] - (name == "coverage_error")

    return prepare


def against_sklearn(name: str, times: int = 1) -> dict[str, Call]:
    return {"detmap": call(OURS, name, times), "scikit-learn": call(SKLEARN, SKLEARN_NAMES[name], times)}


def against_rust(name: str, times: int = 1) -> dict[str, Call]:
    modules = {"detmap": OURS, "scors": "scors", "rapidstats": "rapidstats.metrics"}
    return {title: call(module, name, times) for title, module in modules.items()}


AREAS, BY_ROW = ("roc_auc", "average_precision"), ("coverage", "ranking_loss")
COMMAND = detmap_command("classify", "table.csv", "--label", "label", "--score", "score", metric="roc_auc")
JOINED = detmap_command("classify", "labels.parquet", "scores.parquet", "--id=id", "--label=label", metric="roc_auc")
TAGGED = detmap_command("classify", "labels.parquet", "scores.parquet", "--id=id", metric="roc_auc")
MANY_TAGS = Scene(f"tags-{IMAGES}x{CLASSES}", write_tags)
MANY_CLASSES = Scene(f"classes-{IMAGES}x{CLASSES}", write_classes)

RACES = [
    *(Race(f"long-{name}", arrays(ROWS), against_rust(name), tolerance=1e-9) for name in AREAS),
    *(Race(f"wide-{name}", arrays(50_000, 80), against_sklearn(name)) for name in BY_ROW),
    *(Race(f"small-{name}", arrays(100), against_rust(name, SMALL_CALLS), tolerance=1e-9) for name in AREAS),
    Race("small-first-call", arrays(100), against_rust("roc_auc"), tolerance=1e-9),
    Race("small-bootstrap", arrays(100), {"detmap": bootstrap, "rapidstats": bootstrap_in_rust}, tolerance=None),
    *(Race(f"small-{name}", arrays(100, 10), against_sklearn(name, SMALL_CALLS)) for name in (*BY_ROW, "hamming_loss")),
    Race("many-classes", MANY_CLASSES, {"detmap": every_metric, "scikit-learn, AUC alone": auc_of_classes}),
    Race("many-classes-command", MANY_CLASSES, {"detmap": JOINED, "scikit-learn, AUC alone": auc_of_classes}),
    Race("many-labels-command", MANY_TAGS, {"detmap": TAGGED, "scikit-learn, AUC alone": auc_of_classes}),
    Race("command", Scene("table-10m", write_table), {"detmap": COMMAND, "pandas": Command(["-c", WITH_PANDAS])}),
]
