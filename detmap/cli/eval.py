"""Score detections against a ground truth. The formats and the protocol are recognized from the files.

examples:
  detmap eval instances_val.json results.json
  detmap eval VOCdevkit/VOC2007 results/ --split test
  detmap eval labels/ detections/ --protocol voc12 --box-format xywh --json
  detmap eval gt.json results.json --threshold 0.5 --analyze
  detmap eval gt.json results.json --target-precision 0.9 --save-thresholds thresholds.csv
  detmap eval gt.json results.json --by weather --metadata images.csv
  detmap eval gt.json results.json --report report.html --images val2017/
"""

import argparse
import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, cast

from detmap.cli import flags, output, sections
from detmap.data.options import Options, declarations
from detmap.errors import InputError
from detmap.evaluation.evaluate import evaluate
from detmap.evaluation.result import Result
from detmap.io.source import common_folder

if TYPE_CHECKING:
    from detmap.folds.slices import Slices

USAGE = "GT DETECTIONS"
# The flags that apply with `--no-scores`. The last two ask for what is shown anyway.
_WITH_NO_SCORES = ("no_scores", "json", "markdown", "latex", "csv", "fail_under", "confusion", "mean_iou")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    no_scores = "for detections without scores: give precision, recall, F1, mean IoU and the confusion matrix"
    parser.add_argument("--no-scores", action="store_true", help=no_scores)
    parser.add_argument("--verify", action="store_true", help="run pycocotools too, and exit with 1 if it differs")
    parser.add_argument("--conf", type=_refuse_conf, help=argparse.SUPPRESS)  # else it would abbreviate --confusion
    section = parser.add_argument_group("output")
    output.add_output_flags(section)
    add = section.add_argument
    add("--per-image", metavar="FILE", help="write the counts and metrics of each image as CSV")
    add("--outcomes", metavar="FILE", help="write each true positive, false positive and false negative as CSV")
    add("--overlays", metavar="DIR", help="save the worst images in this folder, with their errors drawn")
    output.add_link_images(section)
    flags.add_options(parser, Options)
    sections.add_analysis_flags(parser)


def _refuse_conf(score: str) -> None:
    raise argparse.ArgumentTypeError("AP needs all detections. For precision and recall at one score, pass --threshold")


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.ground_truth, arguments.detections]
    if arguments.no_scores:
        return _run_without_scores(arguments, inputs)
    writing = _check_outputs(arguments, inputs)
    scored = evaluate(*inputs, folds=arguments.folds, metadata=arguments.metadata, **flags.given_options(arguments))
    result = scored if isinstance(scored, Result) else scored.whole  # with folds, the analysis is of all together
    result.threshold_index(arguments.analysis_iou)  # refuses an IoU threshold that the protocol lacks
    result.analysis_iou = arguments.analysis_iou
    sections.apply_target(result, arguments, scored.notices)
    metrics = result.metrics | sections.metrics_at_threshold(result, arguments) | scored.metrics
    failures = output.missed_minimums(arguments.fail_under, metrics, result.protocol)
    if (arguments.overlays or arguments.link_images) and not arguments.images:
        arguments.images = _image_folder(result, "--overlays" if arguments.overlays else "--link-images")
    if arguments.verify:
        failures += _verify(result, scored.notices)
    with writing:
        analyses = sections.analyze(result, arguments, scored.notices)
        result.slices = cast("Slices", analyses["slices"]) if arguments.by else None  # for the report
        sections.write_tables(result, arguments, scored.notices)
        most = {"most": arguments.worst} if arguments.worst else {}
        output.draw(scored, arguments, inputs, arguments.analysis_iou, images=arguments.images, **most)
    result.slices = None  # their section is among the analyses
    if scored is not result and result.threshold is not None:  # only a `Result` prints this section by itself
        analyses = {"at_threshold": result.at_threshold(iou=result.analysis_iou), **analyses}
    output.show(scored, arguments, inputs, analyses)
    return output.exit_status(failures)


def _run_without_scores(arguments: argparse.Namespace, inputs: list[str]) -> int:
    from detmap.evaluation.unscored import refuse_with_no_scores

    usable = ["ground_truth", "detections", *_WITH_NO_SCORES, *declarations(Options)]
    refuse_with_no_scores([name for name in flags.given_flags(arguments) if name not in usable])
    writing = output.check_outputs(arguments, inputs, [arguments.csv])
    result = evaluate(inputs[0], inputs[1], no_scores=True, **flags.given_options(arguments))
    failures = output.missed_minimums(arguments.fail_under, result.metrics)
    if arguments.csv:
        with writing:
            output.write_records(arguments.csv, ["name", *result.metrics, *result.counts], result.per_class)
    output.show(result, arguments, inputs)
    return output.exit_status(failures)


def _check_outputs(arguments: argparse.Namespace, inputs: list[str]) -> AbstractContextManager[object]:
    draws_images = bool(arguments.overlays or arguments.link_images or (arguments.images and arguments.report))
    tables = [arguments.csv, arguments.outcomes, arguments.per_image, arguments.save_thresholds]
    writing = output.check_outputs(arguments, inputs, tables, draws_images)
    if arguments.overlays:
        from detmap.io.guard import check_folder

        check_folder(arguments.overlays, arguments.images)
    return writing


def _image_folder(result: Result, flag: str) -> str:
    """Return the folder of the image files that the ground truth leads to, as a data.yaml does."""
    files = filter(os.path.isfile, result.matches.images.image_files or ())
    if not (folder := common_folder(files)):
        raise InputError(f"{flag} needs the image files.", "Give their folder with --images.")
    return folder


def _verify(result: Result, notices: list[str]) -> list[str]:
    """Return one sentence for each metric that pycocotools computes differently."""
    from detmap.evaluation.verify import verify

    reference = verify(result)
    name = f"pycocotools {reference.version}"
    if not reference.differing:
        notices.append(f"Verified: {name} gives the same {len(reference.metrics)} metrics, to the last bit.")
    return [
        f"{key} is {result.metrics[key]}, but {name} gives {reference.metrics[key]}." for key in reference.differing
    ]
