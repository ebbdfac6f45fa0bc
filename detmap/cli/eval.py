"""Score detections against a ground truth.

examples:
  detmap eval instances_val.json results.json
  detmap eval VOCdevkit/VOC2007 results/ --split test
  detmap eval labels/ detections/ --protocol voc12 --box-format xywh --json
"""

import argparse

from detmap.cli import flags, gates
from detmap.cli.output import show
from detmap.detection.evaluate import evaluate
from detmap.detection.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="a file or a folder")
    parser.add_argument("detections", metavar="DETECTIONS", help="a file or a folder")
    flags.add_measuring_flags(parser)
    flags.add_reading_flags(parser)
    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="print one JSON object in place of the table")
    output.add_argument("--csv", metavar="FILE", help="also write the table of classes")
    output.add_argument("--verify", action="store_true", help="run pycocotools too, and exit with 1 if it differs")
    gates.add_gate_flag(output)


def run(arguments: argparse.Namespace) -> int:
    result = evaluate(arguments.ground_truth, arguments.detections, **flags.keywords(arguments))
    failures = gates.missed_gates(arguments.fail_under, result.metrics)
    if arguments.verify:
        failures += _verify(result)
    if arguments.csv:
        from detmap.report.files import refuse_overwriting, write_csv

        refuse_overwriting(arguments.csv, [arguments.ground_truth, arguments.detections])
        columns = ["name", "objects", "detections", "AP", "AP50"]
        write_csv(arguments.csv, columns, ([row[column] for column in columns] for row in result.per_class))
    show(result, arguments.json)
    return gates.exit_status(failures)


def _verify(result: Result) -> list[str]:
    from detmap.detection.verify import verify

    reference = verify(result)
    name = f"pycocotools {reference.version}"
    if not reference.differing:
        result.notices.append(f"Verified: {name} gives the same {len(reference.metrics)} figures, to the last bit.")
    return [
        f"{key} is {result.metrics[key]}, but {name} gives {reference.metrics[key]}." for key in reference.differing
    ]
