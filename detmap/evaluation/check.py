"""`check`: count the objects of a ground truth and list its problems, before any model exists."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from detmap._utils import display
from detmap.checks.labels import MEANINGS, Problem, ProblemFinder
from detmap.data.dataset import GroundTruth
from detmap.data.options import GroundTruthOptions, Options, check_options, documenting
from detmap.data.presets import load_protocol
from detmap.data.protocol import BOXES, Protocol
from detmap.data.shapes import SHAPES, IouType, column_type
from detmap.detection.align import in_the_same_units
from detmap.detection.overlaps import as_detections
from detmap.detection.roles import named_classes
from detmap.errors import GIVE_IMAGE_SIZES, Notice, Option, Phrase, counted, invalid_option
from detmap.evaluation import pipeline
from detmap.formats.image_sizes import known_sizes
from detmap.formats.read import GroundTruthLike, refuse_unused_options
from detmap.geometry.choose import geometry_of
from detmap.io.source import as_source

_SIZES = ("small", "medium", "large")


@dataclass(frozen=True, repr=False)
class LabelCheck:
    """What `check` found.

    Attributes:
        counts: The numbers of `images`, `images_without_objects`, `objects` and `classes`.
        per_class: For each class, `name`, `id`, and the numbers of `objects`, of the `images` that they are in, and of
            `small`, `medium` and `large` objects. Those leave out objects of unknown size, and are None if all are.
        problems: One entry for each kind of problem that occurs, with its `kind`, `count` and `examples`.
        notices: What reading left out, and what could not be checked.
    """

    counts: dict[str, int]
    per_class: list[dict[str, Any]]
    problems: list[Problem]
    notices: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain values, which is what the command prints as JSON."""
        problems = [problem._asdict() for problem in self.problems]
        return {"counts": self.counts, "per_class": self.per_class, "problems": problems, "notices": self.notices}

    def __repr__(self) -> str:
        return f"<LabelCheck with {counted(sum(problem.count for problem in self.problems), 'problem')}>"

    def __str__(self) -> str:
        images, empty, objects, classes = self.counts.values()
        heading = f"{counted(images, 'image')} ({empty:,} without objects), {counted(objects, 'object')}"
        header, *rows = display.records(self.per_class, without=["id"])
        table = display.table([["class", *header[1:]], *rows]) if rows else ""
        problems = list(map(_problem_text, self.problems)) or ["No problems found."]
        parts = [f"{heading}, {counted(classes, 'class')}", table, *problems, display.notes(self.notices)]
        return "\n\n".join(filter(None, parts))


def _problem_text(problem: Problem) -> str:
    lines = [f"{problem.kind} ({problem.count:,}): {MEANINGS[problem.kind]}"]
    lines += [display.printable(example["description"]) for example in problem.examples]
    more = problem.count - len(problem.examples)
    return "\n  ".join([*lines, f"and {more:,} more"] if more else lines)


@documenting(GroundTruthOptions)
def check(ground_truth: GroundTruthLike, *, examples: int = 5, **options: Unpack[GroundTruthOptions]) -> LabelCheck:
    """Count the objects of a ground truth by class and size, and find problems in its labels and image files.

    Args:
        ground_truth: As for `evaluate`.
        examples: The largest number of examples to give of each kind of problem.

    Returns:
        The counts and the problems. docs/reference/labels.md describes each kind.

    Raises:
        InputError: The ground truth cannot be read.

    Example:
        >>> check("examples/coco/truth.json").problems
        []
    """
    checked = check_options(options, GroundTruthOptions, "check")
    if not (isinstance(examples, Integral) and examples >= 0):
        raise invalid_option("examples", examples, "a whole number from 0 up")
    with pipeline.running(checked):
        labels = pipeline.read_ground_truth(ground_truth, checked)
        refuse_unused_options(checked, labels)
        if checked.get("gt_normalized") is None and labels.shapes is None and labels.boxes.look_normalized():
            labels = labels.as_normalized(True)
        labels = in_the_same_units(labels, as_detections(labels))[0]
        protocol = Protocol(name="check", iou_type=_compared_shape(labels, checked))
        is_region = named_classes(labels.classes, pipeline.choose_protocol({}, labels.default_protocol).region_classes)
        finder, paths = ProblemFinder(labels, protocol, examples), _image_paths(labels, checked)
        problems = [*finder.in_boxes(~is_region[labels.label])]
        problems += [*(finder.in_image_files(paths) if paths else ()), *finder.in_class_names()]
        notices = [*labels.notices, *_not_checked(labels, has_files=bool(paths))]
        return LabelCheck(_counts(labels), _per_class(labels, protocol), problems, list(notices))


def _compared_shape(ground_truth: GroundTruth, options: Options) -> IouType:
    """Choose the shape that tells whether two objects are the same. Poses go by their boxes, since OKS is no IoU."""
    iou_type = options.get("iou_type") or (ground_truth.shapes.IOU_TYPE if ground_truth.shapes else BOXES)
    return BOXES if SHAPES[iou_type].uses_sigmas else column_type(iou_type)


def _image_paths(ground_truth: GroundTruth, options: Options) -> list[str]:
    """Return each image's file, or "" for a missing one. Return no paths if the labels came without their images."""
    named = ground_truth.images.image_files or [""] * len(ground_truth.images)
    paths = [path if path and as_source(path).stamp() else "" for path in named]
    return paths if any(paths) or options.get("images") is not None else []


def _not_checked(ground_truth: GroundTruth, has_files: bool) -> list[Notice]:
    notices = []
    if not has_files:
        notices.append(Notice("The image files were not checked.", Phrase("Pass ", Option("images"), ".")))
    if unsized := int(np.isnan(known_sizes(ground_truth).sum(axis=1)).sum()):
        problem = f"The size of {counted(unsized, 'image')} is unknown, so some boxes were checked only in part."
        notices.append(Notice(problem, GIVE_IMAGE_SIZES))
    return notices


def _counts(ground_truth: GroundTruth) -> dict[str, int]:
    images = len(ground_truth.images)
    return {
        "images": images,
        "images_without_objects": images - int(np.count_nonzero(np.bincount(ground_truth.image))),
        "objects": len(ground_truth),
        "classes": len(ground_truth.classes),
    }


def _per_class(ground_truth: GroundTruth, protocol: Protocol) -> list[dict[str, Any]]:
    """Count by COCO's area ranges. An area on the border of two goes to the larger, so that the counts add up."""
    classes, label = ground_truth.classes, ground_truth.label
    cells = np.unique(ground_truth.image.astype(np.int64) * len(classes) + label)
    borders = [load_protocol("coco").areas[name][0] for name in _SIZES[1:]]
    areas = geometry_of(protocol).object_areas(ground_truth)
    if ground_truth.boxes.is_normalized:  # as they stay if even one image has no size
        areas = ground_truth.boxes.areas() * known_sizes(ground_truth).prod(axis=1)[ground_truth.image]
    size = np.where(np.isnan(areas), -1, np.digitize(areas, borders))
    counted_labels = {"objects": label, "images": cells % max(len(classes), 1)}
    counted_labels |= {name: label[size == index] for index, name in enumerate(_SIZES)}
    columns = {name: np.bincount(labels, minlength=len(classes)).tolist() for name, labels in counted_labels.items()}
    if len(areas) and np.isnan(areas).all():
        columns |= dict.fromkeys(_SIZES, [None] * len(classes))
    return [
        {"name": classes.title(at), "id": classes.ids[at], **{name: column[at] for name, column in columns.items()}}
        for at in range(len(classes))
    ]
