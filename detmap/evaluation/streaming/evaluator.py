"""`Evaluator`: score a validation loop batch by batch."""

import copy
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

import numpy as np

from detmap._utils.parallel import thread_limit
from detmap.data.catalog import Catalog, Key
from detmap.data.options import EvaluatorOptions, Options, check_options, documenting
from detmap.data.presets import ProtocolLike
from detmap.data.protocol import Protocol
from detmap.data.shapes import IouType
from detmap.detection.align import Inputs
from detmap.detection.matches import keep_images
from detmap.detection.notices import other_shape_notice
from detmap.errors import InputError, Notice, counted, quote
from detmap.evaluation import pipeline
from detmap.evaluation.pipeline import Part
from detmap.evaluation.result import Result
from detmap.evaluation.streaming.batch import Batch
from detmap.evaluation.streaming.scorer import Scorer
from detmap.evaluation.streaming.seen import SeenImages, Unnamed
from detmap.formats.library_objects import as_image_dict, list_images, shapes_in
from detmap.formats.read import GroundTruthLike

if TYPE_CHECKING:
    from detmap.evaluation.streaming.several import SeveralShapes

ROWS_PER_MATCHING = 1 << 17  # batches wait until there are enough to be worth sharing between threads
SMALL_PARTS = 64  # this many parts of fewer images than this are merged, since each part takes some kilobytes
_NO_LIMIT = nullcontext()  # far quicker to enter than `thread_limit(None)`


class _State:
    """An evaluator's settings and images. Type checkers heed `__new__` only if `__init__` is in a base class."""

    def __init__(
        self,
        protocol: ProtocolLike | None = None,
        *,
        ground_truth: GroundTruthLike | None = None,
        keep_boxes: bool = False,
        **options: Unpack[EvaluatorOptions],
    ) -> None:
        self._options: Options = {**check_options(options, EvaluatorOptions, "Evaluator"), "protocol": protocol}
        self._options["iou_type"] = pipeline.named_iou_type(self._options)
        self._keep_boxes = keep_boxes
        with pipeline.running(self._options):
            if ground_truth is not None:
                ground_truth = pipeline.read_ground_truth(ground_truth, self._options)
                self._options["image_list"] = None  # the ground truth now has only those images
            self._scorer = Scorer(ground_truth, self._options)
        self.reset()

    @property
    def protocol(self) -> Protocol:
        """The protocol in force."""
        return self._scorer.protocol

    def reset(self) -> None:
        """Forget every image, as is needed before the next epoch."""
        self._seen = SeenImages()
        self._waiting: list[Batch] = []
        self._waiting_rows = 0
        self._matched: list[Part] = []
        self._notices: set[Notice] = set()
        self._is_gathered = False


@documenting(EvaluatorOptions)
class Evaluator(_State):
    """Scores a validation loop: call `update` for each batch, `compute` for the `Result`, and `reset` after the epoch.

    Args:
        protocol: A preset's name, a TOML file or a `Protocol`. By default `coco`, or the ground truth's own.
        ground_truth: A ground truth, as for `evaluate`, to use instead of the targets. Its images that never come
            count as missed.
        keep_boxes: Also keep the boxes and shapes, which error analysis and overlays need.

    With several shapes, as in `iou_type=("bbox", "segm")`, `compute` returns a dict with a `Result` for each.
    `box_format` (by default `xyxy`) and `normalized` describe both the predictions and the targets.

    Example:
        >>> evaluator = Evaluator()
        >>> predictions = [{"boxes": [[12, 10, 110, 108]], "scores": [0.9], "labels": [1]}]
        >>> evaluator.update(predictions, [{"boxes": [[10, 10, 110, 110]], "labels": [1]}])
        >>> round(evaluator.compute().metrics["AP50"], 3)
        1.0
    """

    @overload
    def __new__(  # type: ignore[misc]
        cls, protocol: ProtocolLike | None = None, *, iou_type: tuple[IouType, ...] | list[IouType], **options: Any
    ) -> "SeveralShapes": ...
    @overload
    def __new__(
        cls,
        protocol: ProtocolLike | None = None,
        *,
        ground_truth: GroundTruthLike | None = None,
        keep_boxes: bool = False,
        **options: Unpack[EvaluatorOptions],
    ) -> Self: ...
    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if isinstance(options.get("iou_type"), list | tuple):
            from detmap.evaluation.streaming.several import SeveralShapes

            return SeveralShapes(cls, *arguments, **options)
        return super().__new__(cls)

    def update(self, predictions: Iterable[object], targets: Iterable[object] | None = None) -> None:
        """Add a batch. Each argument has one dict of arrays or tensors per image.

        Ultralytics' `Results`, supervision's `Detections` and Hugging Face's labels may stand in place of the dicts.

        Args:
            predictions: `boxes` (N x 4), `scores` and `labels`, and `masks` or `keypoints` if those are scored.
            targets: `boxes`, `labels` and the shapes, and optionally `iscrowd`, `difficult`, `area` and `image_id`.
                They are not needed with a `ground_truth`; the predictions then hold the `image_id`.

        Raises:
            InputError: If the batch cannot be scored. It then adds nothing.
        """
        listed = None if targets is None else list_images(targets, "targets")
        self._check(list_images(predictions, "predictions"), listed)()

    def _check(self, predictions: list[Any], targets: list[Any] | None) -> Callable[[], None]:
        """Read and check a batch, and return the function that adds it."""
        shape_notices = self._choose_shape(predictions) if self._may_choose_shape() else []
        threads = self._options.get("threads")
        with _NO_LIMIT if threads is None else thread_limit(threads):
            batch, notices = self._scorer.read(predictions, targets)
        indices, new = self._seen.find_new(batch.ids, batch.checksums())
        if len(indices) < len(batch.ids):
            batch = batch.take(indices)
        part = None
        if not self._scorer.is_sure_to_match(batch):
            with pipeline.running(self._options):
                part = self._scorer.match(self._scorer.inputs(batch)).as_part()

        def add() -> None:
            if part is not None and not self._keep_boxes:
                self._keep(part)
            elif batch.ids:
                self._hold(batch)
            self._seen.add(new)
            self._notices.update(shape_notices, notices)
            self._is_gathered = False

        return add

    def merge(self, other: "Evaluator") -> Self:
        """Add the images of another evaluator to this one.

        Of two copies of an image whose predictions differ, the same one stays in any order of merging. Without ids,
        an evaluator's last images count once if they exactly repeat another's, as a sampler's padding does.

        Args:
            other: An evaluator with the same settings. It keeps its images.

        Returns:
            This evaluator.

        Example:
            >>> first, second = Evaluator(), Evaluator()
            >>> second.update([{"image_id": 7}], [{"boxes": [[10, 10, 110, 110]], "labels": [1]}])
            >>> first.merge(second).compute().metrics["AP"]
            0.0
        """
        if isinstance(other, Evaluator) and other.protocol.iou_type != self.protocol.iou_type:
            if other._may_choose_shape():  # a worker that had no batch
                return self
            if self._may_choose_shape():
                self._use_shape(other.protocol.iou_type)
        self._refuse_unlike(other)
        self._scorer.learn_names(other._scorer.model_names)
        shared = self._seen.merge(other._seen)
        other_waiting, other_matched = other._parts_without(shared.ours)
        waiting, matched = self._parts_without(shared.theirs)
        self._waiting, self._waiting_rows, self._matched = [], 0, matched + other_matched
        for batch in waiting + other_waiting:
            self._hold(batch)
        self._notices |= other._notices
        if shared.has_other_predictions:
            self._notices.add(
                Notice("Some images came twice with other predictions, as by rounding.", "One copy of each counts.")
            )
        return self

    def gather(self, group: object = None) -> Self:
        """Merge the evaluators of all `torch.distributed` workers into each one. Every worker must call it.

        Outside a distributed run it does nothing.

        Args:
            group: The process group. By default, all workers.

        Returns:
            This evaluator.
        """
        if (workers := _worker_count(group)) > 1:
            message = copy.copy(self)
            message._scorer = self._scorer.without_ground_truth()
            everyone = [message] * workers
            sys.modules["torch.distributed"].all_gather_object(everyone, message, group)
            whole = copy.copy(self)  # so that a refusal leaves this worker's images as they are
            whole.reset()
            for evaluator in everyone:
                whole.merge(evaluator)
            whole._seen.replays = self._seen.replays  # this worker's next epoch would replay only its own batches
            vars(self).update(vars(whole))
        self._is_gathered = True
        return self

    def compute(self) -> Result:
        """Compute the metrics of all images so far. More batches may follow.

        Returns:
            A `Result`, as from `evaluate`.
        """
        is_whole = self._keep_boxes or not self._matched  # then no parts have to be merged
        if not is_whole:
            self._match_waiting()
        self._seen.mark_computed()
        padding = self._seen.padding()
        seen = self._seen.without(padding)
        waiting, matched = self._parts_without(padding) if padding else (self._waiting, self._matched)
        notices = sorted(self._notices) + self._scorer.notices_on(seen)
        if padding:
            repeats = counted(len(padding), "exact repeat")
            notices.append(Notice(f"Left out as a sampler's padding: {repeats} of other images."))
        if not self._is_gathered and _worker_count() > 1:
            notices.append(Notice("These metrics are of one worker's images.", "Call gather() on every worker first."))
        # Equal scores in images without ids are ranked in order of arrival.
        names: dict[Key, Key] = {key: f"#{at:09d}" for at, key in enumerate(seen) if isinstance(key, Unnamed)}
        with pipeline.running(self._options):
            unseen = self._scorer.unseen_images(seen)
            if is_whole:
                result = self._score_whole(waiting, unseen, names, notices)
            else:
                parts = [_with_image_names(part, names) for part in matched]
                if unseen.ids or not parts:
                    parts.append(self._scorer.match(self._scorer.inputs(unseen)).as_part())
                parts = [part._replace(matches=self._scorer.with_model_names(part.matches)) for part in parts]
                result = pipeline.combine_parts(parts, self._options, notices)
        result.input_notices += self._scorer.notices_on_labels(result.matches.classes)
        return result

    def __getstate__(self) -> dict[str, object]:
        self._match_waiting()
        return vars(self)

    def _refuse_unlike(self, other: object) -> None:
        if not isinstance(other, Evaluator):
            raise InputError(f"merge takes one Evaluator, but was given {quote(other)}.")
        ours, theirs = ({**each._scorer.settings, "keep_boxes": str(each._keep_boxes)} for each in (self, other))
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise InputError(f"only evaluators with the same settings can be merged, but {differing[0]} differs.")

    def _choose_shape(self, predictions: list[Any]) -> list[Notice]:
        """Where no shape was named, score the one that the first predictions hold in place of boxes."""
        wanted = self._scorer.wanted._replace(shape=None)
        images = (as_image_dict(each, wanted, f"image {at} of the predictions") for at, each in enumerate(predictions))
        own, beside = shapes_in(next((image for image in images if "labels" in image), {}))
        if own is not None:
            self._use_shape(own)
        return list(map(other_shape_notice, beside))

    def _may_choose_shape(self) -> bool:
        """Tell whether the shape is still open: none was named, and no image has come."""
        return self._options["iou_type"] is None and not (self._waiting or self._matched)

    def _use_shape(self, iou_type: IouType) -> None:
        self._scorer = Scorer(self._scorer.ground_truth, {**self._options, "iou_type": iou_type})

    def _score_whole(
        self, batches: list[Batch], unseen: Batch, names: Mapping[Key, Key], notices: list[Notice]
    ) -> Result:
        """Match and score all images at once."""
        batch = Batch.join([*batches, unseen])
        batch = replace(batch, ids=[names.get(key, key) for key in batch.ids])
        batch = batch.take(Catalog(batch.ids).order_by_id().tolist())
        inputs = _on_listed_images(self._scorer.inputs(batch), self._options)
        matched = self._scorer.match(inputs)
        pipeline.check_listed_classes(matched.matches, self._options)
        matches = self._scorer.with_model_names(matched.matches)
        matched = matched._replace(matches=matches, notices=notices + matched.notices)
        result = pipeline.make_result(matched if self._keep_boxes else matched.as_part(), self._options)
        # Images that never came lower every metric, which would hide how much better another interpretation is.
        result.input_notices += self._scorer.check_for_misreading(inputs, None if unseen.ids else result)
        return result

    def _hold(self, batch: Batch) -> None:
        if self._waiting_rows >= ROWS_PER_MATCHING:
            self._match_waiting()
        self._waiting.append(batch)
        self._waiting_rows += batch.predictions.weight() + batch.targets.weight()

    def _match_waiting(self) -> None:
        if self._keep_boxes or not self._waiting:
            return
        with pipeline.running(self._options):
            inputs = self._scorer.inputs(Batch.join(self._waiting))
            part = self._scorer.match(inputs).as_part()
            if not self._matched:
                self._notices.update(self._scorer.check_for_misreading(inputs))
        self._keep(part)
        self._waiting, self._waiting_rows = [], 0

    def _keep(self, part: Part) -> None:
        self._matched.append(part)
        if len(small := [each for each in self._matched if len(each.matches.images) < SMALL_PARTS]) >= SMALL_PARTS:
            large = [each for each in self._matched if len(each.matches.images) >= SMALL_PARTS]
            self._matched = [*large, Part.merge(small)]

    def _parts_without(self, ids: Collection[Key]) -> tuple[list[Batch], list[Part]]:
        """Return the waiting batches and the matched parts without these images."""
        waiting = [batch.take([at for at, key in enumerate(batch.ids) if key not in ids]) for batch in self._waiting]
        matched = []
        for matches, notices in self._matched:
            if (is_kept := np.array([key not in ids for key in matches.images.ids], bool)).any():
                matched.append(Part(keep_images(matches, is_kept), notices))
        return waiting, matched


def _on_listed_images(inputs: Inputs, options: Options) -> Inputs:
    """Keep the images of `image_list`. The classes of the other images stay, as they do when parts are combined."""
    listed = np.flatnonzero(pipeline.is_listed(inputs.ground_truth.images, options)).astype(np.int32)
    if len(listed) == len(inputs.ground_truth.images):
        return inputs
    ground_truth, detections = inputs.ground_truth.select_images(listed), inputs.detections.select_images(listed)
    return replace(inputs, ground_truth=ground_truth, detections=detections)


def _with_image_names(part: Part, names: Mapping[Key, Key]) -> Part:
    if not names:
        return part
    images = Catalog([names.get(key, key) for key in part.matches.images.ids])
    return part._replace(matches=replace(part.matches, images=images))


def _worker_count(group: object = None) -> int:
    distributed = sys.modules.get("torch.distributed")  # a run that has not imported it cannot be distributed
    is_running = distributed is not None and distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_world_size(group)) if distributed and is_running else 1
