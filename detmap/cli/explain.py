"""Score under every protocol that applies, and show which rules cause the differences.

examples:
  detmap explain instances_val.json results.json
  detmap explain Annotations/ results/ --from coco --to voc07
  detmap explain data.yaml predictions.json --expected 97.3
"""

import argparse

from detmap.analysis.explain import explain
from detmap.cli import flags, output
from detmap.data.options import ScoringOptions

USAGE = "GT DETECTIONS"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    flags.add_json(parser)
    add = parser.add_argument_group("what to explain").add_argument
    add("--expected", metavar="VALUE", help="another tool's result, such as 0.973 or 97.3, with all its digits")
    add("--from", dest="protocol", metavar="NAME|FILE", help="the protocol to start from; the same as --protocol")
    add("--to", metavar="NAME|FILE", help="show the steps to this protocol, changing one rule at a time")
    add("--metric", metavar="NAME", help="the metric of those steps: AP50, or AP over all IoU thresholds")
    flags.add_options(parser, ScoringOptions)


def run(arguments: argparse.Namespace) -> int:
    keywords = {name: getattr(arguments, name) for name in ("expected", "to", "metric")}
    inputs = arguments.ground_truth, arguments.detections
    keywords |= flags.given_options(arguments)
    output.show(explain(*inputs, **keywords), arguments, inputs)
    return 0
