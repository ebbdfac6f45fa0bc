"""Turn the batches of an `Evaluator` into the pipeline's inputs, with their own targets or with one ground truth."""

import copy
import math
import zlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from detmap._utils.arrays import Floats
from detmap.checks.misread import MisreadError, draw_sample
from detmap.data.boxes import LARGEST_NORMALIZED
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import Options, ReadOptions, declarations
from detmap.data.shapes import SHAPES
from detmap.data.shapes.poses import Poses
from detmap.data.validation import validate_detections, validate_ground_truth
from detmap.detection.align import Inputs, listed_classes
from detmap.detection.align_classes import align_classes, translate_classes
from detmap.detection.matches import Matches
from detmap.detection.score_threshold import read_threshold
from detmap.errors import InputError, Notice, Option, Phrase, quote, some
from detmap.evaluation import pipeline
from detmap.evaluation.result import Result
from detmap.evaluation.streaming.batch import LABEL, Batch, RowReader, named
from detmap.evaluation.streaming.seen import Unnamed
from detmap.formats.class_names import read_names
from detmap.formats.library_objects import BatchFormat, as_dicts, class_names_in
from detmap.formats.lookup import find_images
from detmap.formats.read import load_ground_truth

_ONLY_FOR_DETECTION_FILES = ("dt_format", "score_column")
_ONLY_FOR_A_GROUND_TRUTH = ("gt_format", "split", "images", "image_labels", "hierarchy", "ignore_unknown")
_NOT_SETTINGS = ("threads", "encoding")  # two evaluators may differ in these, and still be merged


class Scorer:
    """Checks and matches batches, and keeps none. Two scorers give the same metrics if their `settings` are equal."""

    def __init__(self, ground_truth: GroundTruth | None, options: Options) -> None:
        _refuse_unusable_options(options, ground_truth)
        read_threshold(options.get("threshold") or 0, options.get("encoding"))
        self.protocol = (
            pipeline.choose_protocol(options) if ground_truth is None else pipeline.protocol_for(ground_truth, options)
        )
        self.shape = SHAPES[self.protocol.iou_type]
        if self.shape.batch_key is None:
            raise InputError(
                f"an Evaluator takes no {self.shape.noun}.",
                "Write them to a file, and call evaluate().",
                Phrase("To score 2D boxes, pass ", Option(iou_type="bbox"), "."),
            )
        self._takes_names = all(options.get(name) is None for name in ("names", "class_offset"))
        # Batches are aligned one by one, so nothing may be inferred from the classes that happen to be in one.
        self._options: Options = {"class_offset": 0, **options}
        self.ground_truth, self._names = ground_truth, read_names(options)
        self.wanted = BatchFormat.of_predictions(options, self.shape)
        self._wanted_targets = BatchFormat.of_targets(options, self.shape)
        self._prediction_reader = RowReader("predictions", self.shape)
        self._target_reader = RowReader("targets", self.shape) if ground_truth is None else None
        self._image_index = {} if ground_truth is None else {key: at for at, key in enumerate(ground_truth.images.ids)}
        self._known_labels: set[float | Key] = set()
        self._skeleton: int | None = None  # the number of keypoints of the first poses that were matched
        largest_area = max((high for _, high in self.protocol.areas.values()), default=math.inf)
        self._largest_usual_coordinate = math.sqrt(largest_area) / 2  # such a box cannot be beyond every area range
        self.model_names: dict[Key, str] = {}
        self.settings = self._describe_settings()
        # What can never work is refused before the epoch, as is a ground truth with a faulty shape.
        self.match(self.inputs(self.unseen_images(self._image_index if self.shape.is_upright_box else ())))
        if ground_truth is not None and (classes := options.get("classes")) is not None:
            listed_classes(ground_truth.classes, ground_truth.origin.name, classes)

    def _describe_settings(self) -> dict[str, str]:
        """Spell out all that decides the metrics, with an option that is left out as its default."""
        settings: dict[str, object] = {name: self._options.get(name) for name in declarations(ReadOptions)}
        settings |= {"protocol": self.protocol, "iou_type": self.protocol.iou_type, "names": self._names}
        settings |= {"box_format": self.wanted.box_format, "gt_box_format": self._wanted_targets.box_format}
        settings |= {"normalized": self.wanted.is_normalized, "classes": self._options.get("classes")}
        settings["ground_truth"] = _fingerprint(self.ground_truth)
        return {name: repr(value) for name, value in settings.items() if name not in _NOT_SETTINGS}

    def without_ground_truth(self) -> Self:
        """Return a copy that is good only for its settings, and small enough to send to another worker."""
        light = copy.copy(self)
        light.ground_truth, light._image_index = None, {}
        return light

    def read(self, predictions: list[Any], targets: list[Any] | None) -> tuple[Batch, list[Notice]]:
        """Return a batch that passed every check, and the notices on it."""
        if targets is None and self.ground_truth is None:
            raise InputError("update() needs targets, unless the Evaluator was given a ground_truth.")
        predicted = as_dicts(predictions, self.wanted, "predictions")
        labeled = targets and as_dicts(targets, self._wanted_targets, "targets")
        batch = Batch.read(predicted, labeled, self._prediction_reader, self._target_reader)
        if predicted is not predictions or labeled is not targets:  # only other libraries' objects name their classes
            self.learn_names(class_names_in(predicted))
            self._refuse_other_numbering(class_names_in(labeled or ()))
        notices = []
        if not batch.predictions.is_clearly_valid(self.wanted, are_targets=False):
            validate_detections(detections := self._predictions(batch), allow_negative_sizes=True)
            if np.minimum(*detections.boxes.sizes()).min() < 0:
                problem = "Some predictions have a negative size, and were scored as in pycocotools."
                notices.append(Notice(problem, Phrase("Check ", Option("box_format"), ".")))
        if not batch.targets.is_clearly_valid(self._wanted_targets, are_targets=True):
            validate_ground_truth(batch.targets.as_ground_truth(batch.ids, self._wanted_targets))
        if self.ground_truth is not None:
            batch = self._on_known_images(batch, self.ground_truth, notices)
            self._check_classes(batch, self.ground_truth, notices)
        return batch, notices

    def learn_names(self, names: Mapping[Key, str]) -> None:
        """Take the names that came with the predictions, unless an option says what their class numbers mean."""
        if names and self._takes_names and not names.items() <= self.model_names.items():
            protocol = self.protocol
            if self.ground_truth is None and (protocol.class_iou_thresholds or protocol.only_classes):
                problem = f"protocol {protocol.name} has rules by class, so it needs the class names from the start."
                raise InputError(problem, Phrase("Give the Evaluator ", Option("names"), "."))
            self.model_names = {**self.model_names, **names}
            self._known_labels = set()

    def _refuse_other_numbering(self, target_names: Mapping[Key, str]) -> None:
        """Refuse targets that give a class another number than the model does, since batches are joined by number."""
        if not target_names or self.ground_truth is not None or self._options.get("class_map") is not None:
            return
        numbers = {name: key for key, name in self.model_names.items()}
        for key, name in target_names.items():
            if name in numbers and self.model_names.get(key) != name:
                raise InputError(
                    f"{quote(name)} is class {numbers[name]} in the predictions, but class {key} in the targets.",
                    Phrase("To join them by name, give the data set as the ", Option("ground_truth"), "."),
                    Phrase("Or translate the predictions' numbers with ", Option("class_map"), "."),
                )

    def inputs(self, batch: Batch) -> Inputs:
        """Turn a batch that `read` returned into the pipeline's inputs."""
        detections = self._predictions(batch)
        if self.ground_truth is None:
            return self._inputs_from_targets(batch, detections)
        of_batch = self.ground_truth.select_images(self.ground_truth.images.find_ids(batch.ids))
        return Inputs(replace(of_batch, notices=()), detections, self._joining(), is_part=True)

    def _inputs_from_targets(self, batch: Batch, detections: Detections) -> Inputs:
        """Make a ground truth of the targets, whose classes are the labels of the targets and the predictions."""
        targets, options = batch.targets.as_ground_truth(batch.ids, self._wanted_targets), self._options
        by_number: Options = {**options, "names": None}
        labels = translate_classes(detections.classes, Catalog([]), by_number)
        ids = Catalog([*targets.classes.ids, *labels]).sorted_ids()
        names: dict[Key, str] = dict(enumerate(self._names or ()))
        classes = named(ids, names)
        targets = targets.with_classes(classes, classes.find_ids(targets.classes.ids))
        if (sizes := options.get("image_sizes")) is not None:
            targets = replace(targets, image_sizes=np.full((len(batch.ids), 2), np.nan))
            targets = load_ground_truth(targets, {"image_sizes": sizes}) if batch.ids else targets
        joined: Options = {"names": None, "class_offset": 0, "class_map": None}
        options = {**options, **joined, "gt_normalized": options.get("gt_normalized", options.get("normalized"))}
        return Inputs(targets, replace(detections, classes=Catalog(labels)), options, is_part=True)

    def match(self, inputs: Inputs) -> pipeline.Matched:
        matched = pipeline.match_inputs(inputs, self.protocol)
        self._skeleton = self._skeleton or _keypoint_count(matched.ground_truth.shapes, matched.detections.shapes)
        return matched

    def is_sure_to_match(self, batch: Batch) -> bool:
        """Tell whether a batch that `read` returned cannot be refused any more, so that its matching can wait."""
        if self.shape.is_upright_box:
            return True
        largest = self._largest_usual_coordinate
        has_usual_boxes = batch.predictions.is_clearly_valid(self.wanted, are_targets=False, largest=largest)
        if not has_usual_boxes or self.wanted.is_normalized or self._wanted_targets.is_normalized:
            return False
        sizes = self._stated_sizes(batch)
        if self.shape.needs_image_sizes:
            return batch.do_masks_fit(sizes)
        must_scale = self.ground_truth is not None and self.ground_truth.boxes.is_normalized
        if must_scale and (sizes is None or np.isnan(sizes).any()):
            return False
        return batch.predictions.has_skeleton(self._skeleton) and batch.targets.has_skeleton(self._skeleton)

    def _stated_sizes(self, batch: Batch) -> Floats | None:
        """Return each image's height and width, or NaN where only matching finds them. None if nothing states any."""
        if self.ground_truth is None and "image_sizes" not in self._options:
            return None
        if self.ground_truth is None or self.ground_truth.image_sizes is None:
            return np.full((len(batch.ids), 2), np.nan)
        return self.ground_truth.image_sizes.take([self._image_index[key] for key in batch.ids], axis=0)[:, ::-1]

    def with_model_names(self, matches: Matches) -> Matches:
        """Name the classes of the targets, which are only numbers, as the predictions named them."""
        if not self.model_names or self.ground_truth is not None or self._options.get("class_map") is not None:
            return matches
        return replace(matches, classes=named(matches.classes.ids, self.model_names))

    def check_for_misreading(self, inputs: Inputs, result: Result | None = None) -> list[Notice]:
        """Return as a notice what `evaluate` would refuse as misread, since it must not end a training run.

        Without the `result` of these inputs, only a sample of their images is scored.
        """
        if not self.shape.is_upright_box:
            return []
        is_unit_open = "normalized" not in self._options and not inputs.ground_truth.boxes.is_normalized
        has_pixels = inputs.ground_truth.boxes.values.max(initial=0) > LARGEST_NORMALIZED
        if is_unit_open and has_pixels and inputs.detections.boxes.look_normalized():
            problem = "The predictions lie within 0 to 1, but the targets are in pixels."
            return [Notice(problem, "Multiply the predicted boxes by the width and height of their images.")]
        # Nearly every training loop passes a box format, so that is no sign that the user has checked it.
        options: Options = {**inputs.options, "box_format": None, "gt_box_format": None}
        if not self._options.get("class_offset"):  # a given one stays as in `inputs`, which may have applied it
            options["class_offset"] = None
        inputs, scope = replace(inputs, options=options), ""
        if result is None:
            inputs, scope = draw_sample(inputs), "On some of the images, "
            headline_only = replace(self.protocol, summary=tuple(self.protocol.summary_rows().values())[:1])
            result = Result(pipeline.match_inputs(inputs, headline_only).matches)
        try:
            pipeline.check_for_misreading(inputs, result)
        except MisreadError as error:
            return [Notice(Phrase(scope, error.problem), *error.remedies)]
        return []

    def unseen_images(self, seen: Collection[Key]) -> Batch:
        """Return the ground truth's images that are not among `seen`, without any prediction."""
        ids = [key for key in self._image_index if key not in seen]
        empty = Batch.read([], [], self._prediction_reader, self._target_reader)
        return Batch(ids, *(replace(rows, counts=[0] * len(ids)) for rows in (empty.predictions, empty.targets)))

    def notices_on(self, seen: Collection[Key]) -> list[Notice]:
        """Return the notices on the ground truth, and on the images that never came."""
        if self.ground_truth is None:
            return [] if seen else [Notice("There are no images: update() was not called.")]
        notices, images = list(self.ground_truth.notices), len(self.ground_truth.images)
        if unseen := images - len(seen):
            notices.append(
                Notice(f"{unseen:,} of the ground truth's {images:,} images never came, and count as missed.")
            )
        return notices

    def notices_on_labels(self, classes: Catalog) -> list[Notice]:
        """Name the labels that `names` lacks. Most often the labels count from 1, and then every name is wrong."""
        if self.ground_truth is not None or not self._names:
            return []
        if not (unnamed := [label for label in classes.ids if label not in range(len(self._names))]):
            return []
        problem = Phrase(
            Option("names"), f" is for the labels 0 to {len(self._names) - 1}, but {some(unnamed)} occurred."
        )
        return [Notice(problem, 'If the labels count from 1, put a name such as "background" first.')]

    def _on_known_images(self, batch: Batch, ground_truth: GroundTruth, notices: list[Notice]) -> Batch:
        """Give the images the ground truth's own ids, so that each is recognized however it is spelled."""
        if all(map(self._image_index.__contains__, batch.ids)):
            return batch
        if Unnamed in map(type, batch.ids):
            raise InputError("with a ground_truth, the predictions of each image need its image_id.")
        images = ground_truth.all_images or ground_truth.images
        indices = find_images(images, Catalog(batch.ids))
        if indices.min(initial=0) < 0:
            if not self._options.get("ignore_unknown"):
                unknown = quote(batch.ids[indices.argmin()])
                raise InputError(
                    f"image_id {unknown} is not one image of {ground_truth.origin.name}.", "Is it the same split?"
                )
            notices.append(Notice(f"Left out the predictions for images that are not in {ground_truth.origin.name}."))
        ids = {at: images.ids[index] for at, index in enumerate(indices.tolist()) if index >= 0}
        ids = {at: key for at, key in ids.items() if key in self._image_index}  # `image_list` may leave some out
        return replace(batch.take(list(ids)), ids=list(ids.values()))

    def _check_classes(self, batch: Batch, ground_truth: GroundTruth, notices: list[Notice]) -> None:
        """Refuse unknown classes now, and not when the batch is matched."""
        labels = set(batch.predictions.values[:, LABEL].tolist())
        if labels <= self._known_labels:
            return
        # Numbers cannot stand for names, whereas a named class may well have no objects in this batch or any.
        is_named = bool(self.model_names) or self._names is not None or self._options.get("class_map") is not None
        is_part = is_named or ground_truth.classes.names is None
        detections = self._predictions(batch)
        if len(align_classes(ground_truth, detections, self._joining(), is_part)[1]) < len(detections):
            notices.append(Notice(f"Left out the predictions of classes that are not in {ground_truth.origin.name}."))
        else:
            is_by_id = not (is_named or ground_truth.classes.is_open) and self._options["class_offset"] == 0
            self._known_labels.update(labels, ground_truth.classes.ids if is_by_id else ())

    def _predictions(self, batch: Batch) -> Detections:
        detections = batch.predictions.as_detections(batch.ids, self.wanted)
        return replace(detections, classes=named(detections.classes.ids, self.model_names))

    def _joining(self) -> Options:
        """Return the options for joining classes to the ground truth's. Any offset would join them by number."""
        return {**self._options, "class_offset": None} if self.model_names else self._options


def _refuse_unusable_options(options: Options, ground_truth: GroundTruth | None) -> None:
    for name in options:
        if name in _ONLY_FOR_DETECTION_FILES:
            raise InputError(Phrase(Option(name), " is for files of detections, and does not apply to an Evaluator."))
        if name in _ONLY_FOR_A_GROUND_TRUTH and ground_truth is None:
            raise InputError(Phrase(Option(name), " applies only together with ", Option("ground_truth"), "."))


def _keypoint_count(*columns: object) -> int | None:
    return next((poses.points.shape[1] for poses in columns if isinstance(poses, Poses) and len(poses)), None)


def _fingerprint(ground_truth: GroundTruth | None) -> str:
    """Return checksums that tell one ground truth from another."""
    if ground_truth is None:
        return ""
    flags = ground_truth.is_crowd, ground_truth.is_difficult
    columns = ground_truth.boxes.values, ground_truth.image, ground_truth.label, *flags, ground_truth.areas()
    ids = repr([list(ground_truth.images.ids), list(ground_truth.classes.ids)]).encode()
    return repr([zlib.crc32(ids), *(zlib.crc32(np.asarray(column).tobytes()) for column in columns)])
