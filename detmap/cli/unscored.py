"""`eval --no-scores`, which has no use for most flags of `eval`."""

import argparse
from operator import itemgetter

from detmap.cli import flags, output
from detmap.data.options import Options, declarations
from detmap.evaluation.evaluate import evaluate
from detmap.evaluation.unscored import refuse_with_no_scores

# `--confusion` and `--mean-iou` ask for what is shown anyway.
_USED = ("ground_truth", "detections", "run", "no_scores", "confusion", "mean_iou")
_USED_FOR_OUTPUT = ("json", "markdown", "latex", "csv", "fail_under")


def run(arguments: argparse.Namespace) -> int:
    given = [name for name, value in vars(arguments).items() if value not in (None, []) and value is not False]
    refuse_with_no_scores([name for name in given if name not in (*_USED, *_USED_FOR_OUTPUT, *declarations(Options))])
    inputs = [arguments.ground_truth, arguments.detections]
    writing = output.check_outputs(arguments, inputs, [arguments.csv])
    result = evaluate(inputs[0], inputs[1], no_scores=True, **flags.given_options(arguments))
    failures = output.missed_minimums(arguments.fail_under, result.metrics)
    if arguments.csv:
        from detmap.io.output import write_csv

        columns = ["name", *result.metrics, *result.counts]
        with writing:
            write_csv(arguments.csv, columns, map(itemgetter(*columns), result.per_class))
    output.show(result, arguments, inputs)
    return output.exit_status(failures)
