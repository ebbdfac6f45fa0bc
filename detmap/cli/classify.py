"""Score a classifier from a table of labels and scores.

examples:
  detmap classify results.csv --label label --score score
  detmap classify results.csv --label label --predicted answer --positive spam
  detmap classify results.csv --label species --score cat dog bird --fold fold
  detmap classify labels.csv scores.csv --id id        (multi-label: one column per label)
  detmap classify results.csv --label tags --score beach sunset --best-f1     (cells such as beach;sunset)
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap import analysis
from detmap.classification import (
    ClassificationFoldResult,
    ClassificationOptions,
    ClassificationResult,
    TableOptions,
    evaluate_table,
)
from detmap.classification.result import LOWER_IS_BETTER, threshold_tables
from detmap.cli import flags, output
from detmap.data.options import declarations
from detmap.data.protocol import find_metric
from detmap.errors import InputError
from detmap.folds.result import FoldResult
from detmap.io.output import write_columns

USAGE = "TABLE [SCORES]"
_ROWS_PER_PART = 1 << 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a CSV, Parquet or Excel file, with one row per sample")
    parser.add_argument("scores", metavar="SCORES", nargs="?", help="a second table with the scores, joined by --id")
    measuring = declarations(ClassificationOptions)
    reading = [name for name in declarations(TableOptions) if name not in measuring]
    flags.add_flags(parser.add_argument_group("reading the tables"), reading, TableOptions)
    flags.add_flags(parser.add_argument_group("what to measure"), measuring, TableOptions)
    section = parser.add_argument_group("output")
    output.add_output_flags(section)
    add = section.add_argument
    add("--curves", metavar="FILE", help="write every metric at every threshold as CSV")
    add("--fold-curves", metavar="FILE", help="write the ROC curve of each fold as CSV")
    add("--calibration", action="store_true", help="show the accuracy in each range of scores, and the ECE")


def run(arguments: argparse.Namespace) -> int:
    inputs = list(filter(None, (arguments.table, arguments.scores)))
    if arguments.fold_curves and not arguments.fold:
        raise InputError("--fold-curves needs folds.", "Name their column with --fold.")
    writing = output.check_outputs(arguments, inputs, [arguments.csv, arguments.curves, arguments.fold_curves])
    result = evaluate_table(arguments.table, arguments.scores, **flags.given_options(arguments, TableOptions))
    for spelling, _ in arguments.fail_under:
        if (name := find_metric(spelling, result.metrics, location="--fail-under")) in LOWER_IS_BETTER:
            raise InputError(f"--fail-under would pass a worse model, since a lower {name} is better.", "Name another.")
    whole = result.whole if isinstance(result, FoldResult) else result
    failures = output.missed_minimums(arguments.fail_under, result.metrics)
    sections = {"calibration": analysis.calibration(whole)} if arguments.calibration else {}
    with writing:
        if arguments.curves:
            write_columns(arguments.curves, _curves(whole))
        if arguments.fold_curves and isinstance(result, ClassificationFoldResult):
            write_columns(arguments.fold_curves, _fold_curves(result))
        if arguments.csv:
            output.write_records(arguments.csv, list(whole.per_class[0]), whole.per_class)
        output.draw(result, arguments, inputs)
    output.show(result, arguments, inputs, sections)
    return output.exit_status(failures)


def _curves(result: ClassificationResult) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield the table of thresholds in parts, since the whole may be fifty times the size of the scores."""
    for name in result.samples.columns:
        for table in threshold_tables(result, name, _ROWS_PER_PART):
            yield _with_name_columns({"class": name}, table)


def _fold_curves(result: ClassificationFoldResult) -> Iterator[dict[str, NDArray[Any]]]:
    for name in result.whole.samples.columns:
        for fold, curve in result.roc_curves(name).items():
            yield _with_name_columns({"class": name, "fold": fold}, curve._asdict())


def _with_name_columns(names: dict[str, str], table: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Put columns that repeat one name each before those of a table."""
    return {key: np.full(len(table["threshold"]), name, object) for key, name in names.items()} | table
