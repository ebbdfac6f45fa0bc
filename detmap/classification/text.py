"""Put a classifier's result into words: the terminal's tables, and the notices on its metrics."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from detmap._utils import display
from detmap.classification.measures import COUNTS
from detmap.classification.samples import Samples
from detmap.errors import Notice, Option, Phrase, counted, quote, some

Report = Mapping[str, Any]  # what `to_dict` gives
Row = Mapping[str, Any]  # the metrics of all classes, or of one

MOST_MATRIX_CLASSES = 20
_AVERAGED = ("precision", "recall", "f1", "f_beta", "roc_auc", "average_precision")
_MEANINGS = {
    "majority_accuracy": "of always answering the most common class",
    "balanced_accuracy": "mean recall of the classes",
    "precision": "TP / (TP + FP)",
    "recall": "TP / (TP + FN)",
    "specificity": "TN / (TN + FP)",
    "type_i_error": "FP / (TN + FP)",
    "type_ii_error": "FN / (TP + FN)",
    "hamming_loss": "wrong yes-or-no decisions; lower is better",
    "subset_accuracy": "rows with every label right",
    "one_error": "rows whose top label is false; lower is better",
    "coverage": "steps down to the last true label; lower is better",
    "ranking_loss": "pairs of labels in the wrong order; lower is better",
    "mAP": "macro mean of the labels' average precision",
    "log_loss": "mean of -ln(probability of the truth); lower is better",
    "brier_score": "mean squared error of the probabilities; lower is better",
}


def as_text(report: Report, sections: Iterable[object] = ()) -> str:
    """Lay out a result for the terminal, with any further sections above its notices."""
    is_binary, matrix = report["task"] == "binary", matrix_table(report)
    tables = [matrix, _summary(report)] if is_binary else [_summary(report), _classes(report), matrix]
    return "\n\n".join(filter(None, [heading(report), *tables, *map(str, sections), display.notes(report["notices"])]))


def titled(metric: str, task: str) -> str:
    """Name a metric for a table. A macro mean has no prefix in its key, so it is labeled here."""
    return f"{metric} (macro)" if task != "binary" and metric in _AVERAGED else metric


def heading(report: Report) -> str:
    """Describe the task in one line."""
    parts = [counted(report["rows"], "row")]
    if report["task"] == "binary":
        parts.append(f"positive class {display.printable(quote(report['positive']))}")
    else:
        parts.append(counted(len(report["classes"]), "label" if report["task"] == "multi-label" else "class"))
    if report["threshold"] is not None:
        parts.append(f"threshold {report['threshold']}")
    return f"{report['task'].capitalize()}: {', '.join(parts)}"


def _summary(report: Report) -> str:
    meanings = _MEANINGS | {"f_beta": f"beta {report['beta']}"}
    if interval := report["roc_auc_interval"]:
        meanings["roc_auc"] = "95% interval {:.3f} to {:.3f} (DeLong)".format(*interval)
    elsewhere = COUNTS if report["task"] == "binary" else _AVERAGED
    rows = [
        [name, value, meanings.get(name, "")]
        for name, value in report["metrics"].items()
        if name.removeprefix("micro_").removeprefix("weighted_") not in elsewhere
    ]
    return display.table(rows, (0, 2))


def _classes(report: Report) -> str:
    metrics = {"average_precision": report["metrics"].get("mAP"), **report["metrics"]}
    columns = [name for name in _AVERAGED if name in metrics]
    means = {"macro mean": "", "weighted mean": "weighted_", "micro mean": "micro_"}
    return display.table(
        [
            ["class", "support", *columns],
            *([row["name"], row["support"], *(row[name] for name in columns)] for row in report["per_class"]),
            [""] * (2 + len(columns)),
            *([title, "", *(metrics[prefix + name] for name in columns)] for title, prefix in means.items()),
        ]
    )


def matrix_table(report: Report) -> str:
    """Lay out the confusion matrix in the order of the JSON, or return "" if there is none."""
    matrix, classes = report["confusion_matrix"], report["classes"]
    if matrix is None:
        return ""
    if len(classes) > MOST_MATRIX_CLASSES:
        return "The confusion matrix is too wide to show here. The JSON output has it."
    if report["task"] == "binary":
        (tn, fp), (fn, tp) = matrix
        matrix = [[f"TN {tn:,}", f"FP {fp:,}"], [f"FN {fn:,}", f"TP {tp:,}"]]
    return display.table(
        [["true \\ predicted", *classes], *([name, *row] for name, row in zip(classes, matrix, strict=True))]
    )


def undefined_notices(samples: Samples, metrics: Row, per_class: Sequence[Row]) -> Iterator[str]:
    """Say why each undefined metric is undefined."""
    if samples.score is None:
        yield "Log loss, the Brier score, AUC and AP are n/a: they need scores, and only predicted classes were given."
    elif not samples.has_predictions:
        yield Notice(
            "The scores are not all within 0 to 1, so 0.5 is no natural threshold. Metrics that need one are n/a.",
            Phrase("Give it with ", Option("threshold"), "."),
        )
    if samples.score is not None and samples.losses is None:
        rule = "lie within 0 to 1" + (" and add up to 1 in each row" if samples.task == "multi-class" else "")
        yield f"Log loss and the Brier score are n/a: the scores are no probabilities, which {rule}."
    if samples.task == "binary":
        yield from _binary_reasons(len(samples), per_class[0])
    else:
        yield from _class_reasons(len(samples), per_class)
    if samples.task == "multi-class" and metrics["mcc"] is None:
        yield "MCC is n/a: all rows have one class, or all are predicted as one."


def cautions(samples: Samples, metrics: Row, per_class: Sequence[Row]) -> Iterator[str]:
    """Say when a metric rests on a convention, or looks good but means little."""
    is_by_top_score = samples.task == "multi-class" and samples.given_predictions is None
    if is_by_top_score and (ties := int(samples.class_rows.is_tied.sum())):
        yield f"In {counted(ties, 'row')} the highest score is tied; the first of those columns counts as predicted."
    if metrics.get("accuracy") is not None and metrics["accuracy"] <= metrics["majority_accuracy"] < 1:
        yield "Accuracy is no better than always answering the most common class."
    support = per_class[0]["support"]
    if samples.task == "binary" and metrics["roc_auc"] is not None and 1 in (support, len(samples) - support):
        yield "The AUC has no interval: that needs two rows of each class."
    if samples.task == "multi-label" and (empty := len(samples) - int(samples.y_true.any(axis=1).sum())):
        yield (
            f"Rows without a true label: {empty:,}. Each counts as a one-error, "
            "with coverage and ranking loss 0 and label-ranking AP 1."
        )


def _binary_reasons(rows: int, positive: Row) -> Iterator[str]:
    name = quote(positive["name"])
    if positive["support"] == 0:
        yield f"No row is truly {name}, so recall, MCC, AUC and AP are n/a."
    elif positive["support"] == rows:
        yield f"Every row is truly {name}, so specificity, MCC and AUC are n/a."
    if positive["tp"] == positive["fp"] == 0:
        yield f"No row is predicted as {name}, so precision and MCC are n/a."
    elif positive["tn"] == positive["fn"] == 0:
        yield f"Every row is predicted as {name}, so MCC is n/a."


def _class_reasons(rows: int, per_class: Sequence[Row]) -> Iterator[str]:
    findings: dict[str, Callable[[Row], bool]] = {
        "No true rows, so recall, AUC and AP are n/a and left out of the means": lambda row: row["support"] == 0,
        "True for every row, so specificity and AUC are n/a": lambda row: row["support"] == rows,
        "Never predicted, so precision is n/a and counts as 0 in the means": (
            lambda row: row["support"] and row["tp"] == row["fp"] == 0
        ),
    }
    for sentence, applies in findings.items():
        if names := [row["name"] for row in per_class if applies(row)]:
            total = f" ({len(names):,} classes)" if len(names) > 5 else ""
            yield f"{sentence}: {some(names)}{total}."
