"""Label Studio's own JSON: a list of tasks, each with an image, its annotations and its predictions."""

import re
from collections import Counter
from dataclasses import replace
from urllib.parse import unquote

import msgspec
import numpy as np

from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth, Origin, Rows
from detmap.data.options import ReadOptions
from detmap.data.validation import WITHOUT_SCORES
from detmap.errors import INPUTS_IN_ORDER, Count, InputError, Location, Phrase, quote, some
from detmap.formats.drawing import Drawing, OtherFields
from detmap.formats.folders import extension_of, stems_or_paths
from detmap.formats.registry import RowColumns
from detmap.io.keys import classes_of, coded, size_of
from detmap.io.source import Source

_UPLOAD_PREFIX = re.compile(r"\A[0-9a-f]{8}-")


class _Value(msgspec.Struct, gc=False):
    """A region's shape, in percent of the image's size, and its labels under the name of the tool that drew it."""

    x: float | None = None
    y: float = np.nan
    width: float = np.nan
    height: float | None = None
    rotation: float | None = None
    radius_x: float | None = msgspec.field(default=None, name="radiusX")
    radius_y: float = msgspec.field(default=np.nan, name="radiusY")
    points: tuple[tuple[float, float], ...] | None = None
    rectanglelabels: tuple[str, ...] = ()
    polygonlabels: tuple[str, ...] = ()
    ellipselabels: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    score: float | None = None
    vertices: object = None
    rle: object = None
    bitmask: object = msgspec.field(default=None, name="imageDataURL")
    sequence: object = None


class _RegionResult(msgspec.Struct, gc=False):
    """What one control says of a region. All results of a region repeat its id and its shape."""

    id: str | int | None = None
    value: _Value | None = None
    original_width: float | None = None
    original_height: float | None = None
    from_name: str | None = None
    to_name: str | None = None
    item_index: int | None = None
    score: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    """An annotation or a prediction."""

    result: tuple[_RegionResult, ...] | None = None
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None
    created_at: str | float | None = None
    updated_at: str | float | None = None
    model_version: object = None
    score: float | None = None


class _Task(msgspec.Struct, gc=False):
    data: dict[str, object]
    annotations: tuple[_Annotation, ...] | None = None
    completions: tuple[_Annotation, ...] | None = None  # the name of annotations before version 1.0
    predictions: tuple[_Annotation | int, ...] | None = None


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read one annotation of each task. A task without any has not been labeled, so it is no background image."""
    regions, fields, labeled, contested = _Regions(source, options), OtherFields(), [], 0
    for index, task in enumerate(regions.tasks):
        given = task.annotations or task.completions or ()
        if annotations := [each for each in given if not (each.was_cancelled or each.skipped)]:
            regions.add(index, max(reversed(annotations), key=_precedence))
            labeled.append(index)
            contested += len(annotations) > 1
        for key, value in task.data.items():
            if value is not regions.links[index]:
                fields.of_images[f"data.{key}"][index] = value
    if not labeled:
        raise InputError(f"{source} has no annotated tasks.", INPUTS_IN_ORDER)
    flags = np.zeros(len(regions.labels), bool)
    rows = GroundTruth(**regions.columns(), is_crowd=flags, is_difficult=flags.copy(), image_sizes=regions.sizes)
    rows = regions.finish(fields.attach(rows), options.get("iou_type"))
    if contested:
        choice = " have several annotations. Took the one marked as ground truth, or else the latest."
        rows = rows.with_notice(Phrase(Count(contested, "task"), f" of {source}{choice}"))
    if unlabeled := len(regions.tasks) - len(labeled):
        problem = Phrase("Left out ", Count(unlabeled, "task"), f" of {source} that nobody has annotated.")
        rows = replace(rows.select_images(labeled), all_images=rows.images).with_notice(problem)
    return rows


def read_detections(source: Source, options: ReadOptions) -> Detections:
    """Read the prediction of each task. If all its regions are polygons, or some are rotated, they keep that shape."""
    regions, scores, models = _Regions(source, options), list[float](), dict[str, None]()
    for index, task in enumerate(regions.tasks):
        if prediction := _only_prediction(task, regions.location(index)):
            models[str(prediction.model_version)] = None
            fallback = np.nan if prediction.score is None else prediction.score
            scores += (fallback if score is None else score for score in regions.add(index, prediction))
    if regions.tasks and not models:
        raise InputError(f"{source} has no predictions.", INPUTS_IN_ORDER, WITHOUT_SCORES)
    drawing, iou_type = regions.drawing, options.get("iou_type")
    if iou_type is None and drawing.polygons:
        iou_type = "segm" if len(drawing.polygons) == len(drawing) else None
    elif iou_type is None and drawing.rotated:
        iou_type = "obb"
    rows = regions.finish(Detections(**regions.columns(), score=np.array(scores, np.float64)), iou_type)
    if rows.shapes is not None:
        rows = replace(rows, area=np.full(len(rows), np.nan))  # each takes the area of its shape
    elif drawing.polygons:
        rows = replace(rows, unread_shapes=("segm",))
    if len(models) > 1:
        rows = rows.with_notice(f"{source} mixes the predictions of the models {some(models)}.")
    return rows


def _precedence(annotation: _Annotation) -> tuple[bool, str]:
    return bool(annotation.ground_truth), str(annotation.updated_at or annotation.created_at or "")


def _only_prediction(task: _Task, location: Location) -> _Annotation | None:
    predictions = [each for each in task.predictions or () if isinstance(each, _Annotation)]
    if len(predictions) < len(task.predictions or ()):
        remedy = "Get the tasks with their whole predictions, as `tasks.list` of Label Studio's SDK returns them."
        raise InputError("the task has only the ids of its predictions.", remedy, location=location)
    if len(predictions) > 1:
        problem = f"the task has several predictions, by {some(each.model_version for each in predictions)}."
        raise InputError(problem, "Keep those of one model.", location=location)
    return predictions[0] if predictions else None


def _read_tasks(source: Source, encoding: str | None) -> list[_Task]:
    text = source.decode(source.read_bytes(), encoding).strip()
    try:
        return msgspec.json.decode(text if text.startswith("[") else f"[{text}]", type=list[_Task], strict=False)
    except msgspec.ValidationError as error:
        problem = f"{source} is not a list of Label Studio's tasks: {error}."
        raise InputError(problem, "Correct that value, or export the project as JSON, not as JSON-MIN.") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{source} is not valid JSON: {error}.", "Repair it or export it again.") from None


class _Regions:
    """The tasks of a file, and their labeled regions as flat lists."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._name = str(source)
        self.tasks = _read_tasks(source, options.get("encoding"))
        self.links = [_image_link(task.data, self.location(index)) for index, task in enumerate(self.tasks)]
        self.drawing, self.sizes = Drawing(), np.full((len(self.tasks), 2), np.nan)
        self.labels: list[str] = []
        self._images: list[int] = []
        self._unsized: list[int] = []
        self._further_labels = 0

    def location(self, index: int) -> Location:
        return Location(self._name, "task", index + 1)

    def add(self, index: int, annotation: _Annotation) -> list[float | None]:
        """Add the regions of an annotation or a prediction of the task with this index, and return their scores."""
        width, height = self.sizes[index] = _image_size(annotation, *self.tasks[index].predictions or ())
        size = (width, height) if width * height > 0 else (1, 1)
        scores, unlabeled, image_tags = [], set[object](), set[object]()
        labeled: dict[object, str | None] = {}  # by a region's id, the control that gave its label
        for result in annotation.result or ():
            if (value := result.value) is None:
                continue
            if value.rle or value.bitmask or value.sequence or result.item_index:
                problem = "detmap does not read brush masks, videos or lists of images from Label Studio."
                remedy = "Draw rectangles or polygons on single images."
                raise InputError(problem, remedy, location=self.location(index))
            labels = value.rectanglelabels or value.polygonlabels or value.ellipselabels or value.labels
            if labels and result.id is not None and labeled.get(result.id, result.from_name) != result.from_name:
                self._further_labels += len(labels)
            elif labels and self._draw(value, size, index):
                self._further_labels += len(labels) - 1
                self.labels.append(labels[0])
                scores.append(value.score if result.score is None else result.score)
                labeled[result.id] = result.from_name
                image_tags.add(result.to_name)
            elif value.x is not None or value.points or value.vertices:
                unlabeled.add(id(result) if result.id is None else result.id)
        if len(image_tags) > 1:
            raise InputError("the task has regions in several images.", location=self.location(index))
        if left_out := len(unlabeled - labeled.keys()):
            self.drawing.left_out["keypoint, vector or unlabeled region"] += left_out
        self._images += [index] * len(scores)
        self._unsized += [index] if scores and not width * height > 0 else []
        return scores

    def _draw(self, value: _Value, size: tuple[float, float], index: int) -> bool:
        """Add a region of an image of this size, if it has an area. Tell whether it has."""
        width, height = size
        x, y = np.nan if value.x is None else value.x * width / 100, value.y * height / 100
        try:
            if value.points is not None:
                self.drawing.add_polygon([n for x, y in value.points for n in (x / 100 * width, y / 100 * height)])
            elif value.radius_x is not None:
                radii = value.radius_x / 100 * width, value.radius_y / 100 * height
                self.drawing.add_ellipse(x, y, *radii, value.rotation or 0)
            elif value.height is not None:
                corners = x, y, x + value.width * width / 100, y + value.height * height / 100
                if value.rotation:
                    self.drawing.add_rotated_box(corners, value.rotation, pivot=complex(x, y))
                else:
                    self.drawing.corners += corners
            elif value.labels:
                return False
            else:
                raise ValueError
        except ValueError:
            raise InputError("a region's numbers are missing or impossible.", location=self.location(index)) from None
        return True

    def columns(self) -> RowColumns:
        image = np.array(self._images, np.int32)
        origin = Origin(self._name, "task", row_number=image + 1, class_word="label")
        classes, label = classes_of(coded(self.labels), origin, by_position=False)
        boxes = Boxes(self.drawing.boxes(), "xyxy", is_normalized=bool(self._unsized))
        return RowColumns(origin=origin, images=self._catalog(), classes=classes, image=image, label=label, boxes=boxes)

    def finish(self, rows: Rows, iou_type: str | None) -> Rows:
        """Give the rows their shapes. Only upright boxes can do without sizes, and then all must."""
        if self._unsized and (self.drawing.polygons or self.drawing.rotated or set(self._images) - set(self._unsized)):
            remedy = "Give each result its image's original_width and original_height."
            raise InputError("the image's size is missing.", remedy, location=self.location(self._unsized[0]))
        if self._further_labels:
            left_out = Phrase("left out ", Count(self._further_labels, "further label"))
            rows = rows.with_notice(Phrase(f"Took each region's first label in {self._name}, and ", left_out, "."))
        return self.drawing.finish(rows, self.sizes, iou_type)

    def _catalog(self) -> Catalog:
        """Name the images as Label Studio stores them. Their ids are the names that they were uploaded under."""
        paths = [_path_of(link).rpartition("/") for link in self.links]
        names = stems_or_paths([(folder + slash, name) for folder, slash, name in paths])
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise InputError(f"{self._name} has two tasks for the image {quote(twice)}.", "Remove one of them.")
        ids = [_UPLOAD_PREFIX.sub("", name) for name in names] if "/upload/" in "".join(self.links[:1]) else names
        return Catalog(ids, names, ids_are_file_names=True) if len(set(ids)) == len(ids) else Catalog(names, names)


def _image_size(*annotations: _Annotation | int) -> tuple[float, float]:
    """Return the first width and height that a result states, or NaN. The task itself has none."""
    for annotation in annotations:
        for result in (annotation.result or ()) if isinstance(annotation, _Annotation) else ():
            if result.original_width is not None:
                return size_of(result.original_width), size_of(result.original_height)
    return np.nan, np.nan


def _image_link(data: dict[str, object], location: Location) -> str:
    """Find the image among a task's data, whose keys the project's owner chose."""
    if isinstance(link := data.get("image"), str) and link:
        return link
    texts = [value for value in data.values() if isinstance(value, str) and value]
    links = [text for text in texts if extension_of(_path_of(text))] or texts
    if len(links) != 1:
        problem = f"it is unclear which of the task's data is the image: {some(data)}."
        raise InputError(problem, "Call its key `image`.", location=location)
    return links[0]


def _path_of(link: str) -> str:
    """Return the path in a link, without a signature. Local storage has it in the query."""
    if "?d=" in link:
        return unquote(link.partition("?d=")[2])
    return unquote(link.partition("?")[0]) if link.startswith(("http:", "https:", "/data/")) else link
