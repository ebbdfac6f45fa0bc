"""Test whether models B, C and so on are really better than A. Each difference gets a 95% interval.

examples:
  detmap compare instances_val.json old.json new.json
  detmap compare instances_val.json old.json new.json --metric AP50 --resamples 5000 --json
  detmap compare instances_val.json old.json small.json large.json --markdown --plots plots/
  detmap compare instances_val.json old.json new.json --fail-on-drop 0.02
  detmap compare scores.csv --label label --score old new
"""

import argparse
import os

import numpy as np

from detmap.analysis.comparison import RESAMPLES, compare
from detmap.analysis.comparison_result import Comparison
from detmap.cli import flags, output
from detmap.cli.sections import add_slice_flags
from detmap.data.options import Options
from detmap.errors import InputError
from detmap.evaluation import pipeline
from detmap.evaluation.evaluate import evaluate
from detmap.io.source import common_folder
from detmap.ranking.resampling import Resampler

USAGE = "GT A B [C ...]"
_WRONG_INPUTS = "give a ground truth and two or more sets of detections, or one table with --label COL --score A B."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="the ground truth, or a table of labels and scores")
    parser.add_argument("models", metavar="A B", nargs="*", help="the detections of the baseline, then of new models")
    section = parser.add_argument_group("output")
    output.add_format_flags(section)
    add = section.add_argument
    gate = "exit with 1 if a model is worse than A by more than X: overall, or significantly in one class"
    add("--fail-on-drop", type=flags.number(float, 0, 1, "a fraction, such as 0.02"), metavar="X", help=gate)
    add("--report", metavar="FILE.html", help="write an HTML report with the curves, and the objects fixed and broken")
    output.add_link_images(section)
    output.add_plot_flags(section)
    add("--changes", metavar="FILE", help="write each object that a model fixed or broke as CSV")
    section = parser.add_argument_group("detectors: a paired bootstrap over the images")
    add = section.add_argument
    add("--metric", metavar="NAME", help="the metric to compare, such as mAP50 (default: the protocol's first)")
    add("--resamples", type=int, default=RESAMPLES, metavar="N", help="the number of resamples (default: %(default)s)")
    flags.add_seed(section)
    add_slice_flags(section)
    add = parser.add_argument_group("classifiers: DeLong's test of ROC AUC").add_argument
    add("--label", metavar="COL", help="the column of true classes")
    add("--score", metavar="COL", nargs="+", action="extend", help="the columns of scores, the baseline's first")
    add("--positive", metavar="VALUE", help="the class that high scores stand for (default: 1 or true)")
    flags.add_options(parser, Options)


def run(arguments: argparse.Namespace) -> int:
    is_table = arguments.label or arguments.score or arguments.positive
    if is_table and (arguments.plots or arguments.changes):
        raise InputError("--plots and --changes apply to detectors, not to classifiers.", "Leave them out.")
    inputs = [arguments.ground_truth, *arguments.models]
    writing = output.check_outputs(arguments, inputs, [arguments.changes], bool(arguments.images and arguments.report))
    comparison = _compare_columns(arguments) if is_table else _compare_detectors(arguments)
    with writing:
        if arguments.changes:
            _write_changes(comparison, arguments.changes)
        output.draw(comparison, arguments, arguments.models or inputs, images=arguments.images)
    output.show(comparison, arguments, inputs)
    return output.exit_status([] if arguments.fail_on_drop is None else comparison.drops(arguments.fail_on_drop))


def _write_changes(comparison: Comparison, path: str) -> None:
    from detmap.io.output import write_columns

    tables = [
        {"model": np.full(len(changes.columns["change"]), pair.names[1], object), **changes.columns}
        for pair in comparison.pairs
        if (changes := pair.changes)
    ]
    write_columns(path, {key: np.concatenate([table[key] for table in tables]) for key in tables[0]})


def _model_names(paths: list[str]) -> list[str]:
    """Name each model after its file or folder. Where two would have the same name, add the folders that differ."""
    whole = list(map(os.path.abspath, paths))
    names = list(map(os.path.basename, whole))
    if len(set(names)) == len(set(whole)):
        return names
    shared = common_folder(whole)
    return [path.removeprefix(shared).lstrip(os.sep) for path in whole]


def _compare_columns(arguments: argparse.Namespace) -> Comparison:
    from detmap.classification import ClassificationResult
    from detmap.classification.tables import ColumnNames, samples_in
    from detmap.io.table import open_table

    label, names = arguments.label, arguments.score or []
    if arguments.models or not label or len(names) < 2:
        raise InputError(_WRONG_INPUTS)
    table = open_table(arguments.ground_truth, arguments.encoding, expected=[label, *names])
    if len(set(map(table.index_of, [label, *names]))) <= len(names):
        raise InputError("the label and the scores must all be different columns.")
    choices = (ColumnNames(label, [name]) for name in names)
    a, b, *more = (ClassificationResult(samples_in(table, table, each, arguments.positive).samples) for each in choices)
    return compare(a, b, *more, names=names, metric=arguments.metric, by=arguments.by)


def _compare_detectors(arguments: argparse.Namespace) -> Comparison:
    if len(arguments.models) < 2:
        raise InputError(_WRONG_INPUTS)
    Resampler(arguments.resamples, arguments.seed)  # a mistake in these shows before the reading
    options, ground_truth = flags.given_options(arguments), arguments.ground_truth
    if not os.path.isdir(ground_truth):  # in a folder, the names of the detections' files may choose an image set
        options["iou_type"] = pipeline.named_iou_type(options)
        ground_truth = pipeline.read_ground_truth(ground_truth, options)
        options |= dict.fromkeys(["image_labels", "hierarchy", "images", "image_sizes", "gt_normalized"])
    options["metadata"] = arguments.metadata
    a, b, *more = (evaluate(ground_truth, each, **options) for each in arguments.models)
    keywords = {name: getattr(arguments, name) for name in ("metric", "resamples", "seed", "by")}
    return compare(a, b, *more, names=_model_names(arguments.models), **keywords)
