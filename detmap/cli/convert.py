"""Write a ground truth, or detections, in another format.

examples:
  detmap convert Annotations/ instances.json --to coco
  detmap convert instances_val.json dataset/ --to yolo
  detmap convert runs/predict/labels results.json --to coco --ground-truth data.yaml
"""

import argparse

from detmap._utils import display
from detmap.cli import flags, output
from detmap.data.options import ReadOptions
from detmap.evaluation.convert import TARGETS, convert

USAGE = "SOURCE DESTINATION --to FORMAT"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a file or a folder, in any format that eval reads")
    add("destination", metavar="DESTINATION", help="a file for coco, a folder for voc and yolo")
    add("--to", required=True, type=str.lower, choices=TARGETS, help="the format to write")
    add("--ground-truth", metavar="GT", help="convert detections, with the images and classes of this ground truth")
    add("--overwrite", action="store_true", help="replace files that exist")
    flags.add_options(parser, ReadOptions)


def run(arguments: argparse.Namespace) -> int:
    keywords = {name: getattr(arguments, name) for name in ("to", "ground_truth", "overwrite")}
    done = convert(arguments.source, arguments.destination, **keywords, **flags.given_options(arguments))
    print(display.printable(str(done)))
    output.show_notices(done.notices)
    return 0
