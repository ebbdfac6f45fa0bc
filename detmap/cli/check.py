"""Count the objects of a ground truth, and find problems in its labels. Exits with 1 if there are any.

examples:
  detmap check instances_train.json
  detmap check instances_train.json --images train2017/ --examples 100 --json
  detmap check data.yaml --split train
"""

import argparse

from detmap.cli import flags, output
from detmap.data.options import GroundTruthOptions
from detmap.evaluation.check import check

USAGE = "GT"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="the ground truth: a file or a folder")
    parser.add_argument("--examples", type=int, default=5, metavar="N", help="examples per problem (default: 5)")
    flags.add_json(parser)
    flags.add_options(parser, GroundTruthOptions)


def run(arguments: argparse.Namespace) -> int:
    result = check(arguments.ground_truth, examples=arguments.examples, **flags.given_options(arguments))
    output.show(result, arguments, [arguments.ground_truth])
    return 1 if result.problems else 0
