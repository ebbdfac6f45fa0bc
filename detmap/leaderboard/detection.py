"""A competition in detection: its ground truth, and how a submission is read and matched."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from detmap._utils.arrays import Flags, Indices
from detmap.data.catalog import UNKNOWN, Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import GroundTruthOptions, Options, ReadOptions, declarations, select_options
from detmap.data.presets import FALLBACK_PRESET
from detmap.data.protocol import NO_LIMIT, Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.accumulate import Ranking, rank_matches
from detmap.detection.align import Inputs, align_images
from detmap.detection.matches import Matches
from detmap.detection.matching import match
from detmap.detection.notices import objects_beyond_max_detections
from detmap.detection.summary import summarize, terms_of
from detmap.errors import InputError, Notice, Option, Phrase, invalid_option, some
from detmap.evaluation import pipeline
from detmap.formats.class_names import read_class_map, read_names
from detmap.formats.lookup import listed_images
from detmap.formats.read import load_detections
from detmap.formats.registry import DETECTION_FORMATS
from detmap.geometry.choose import load_shapes
from detmap.io.scanner.columns import row_limit
from detmap.io.source import Source, as_source
from detmap.leaderboard import vetting
from detmap.leaderboard.outline import outline_as_json, outline_of, read_outline, sample_submission, with_listed_classes
from detmap.leaderboard.settings import SPARE_ROWS, CompetitionSettings
from detmap.leaderboard.submission import Submission, pick_results

if TYPE_CHECKING:
    from detmap.io.table import Table

# The options that apply to the host's files alone. No submission is read with them, and no kit holds them.
_HOST_OPTIONS = declarations(GroundTruthOptions).keys() - {"iou_type", "split", "names", "ignore_unknown"}
_UNBOUNDED_AREA = 1e10  # how COCO's area ranges write infinity
_AMBIGUOUS_PROTOCOL = Phrase("The labels fit several protocols, and ", Option("protocol"), " is not set.")
_OBJECTS_BEYOND_LIMIT = Phrase("Objects lie beyond the limit on detections, and ", Option("max_dets"), " is not set.")


class DetectionScores:
    """An accepted submission on one split. `ClassificationScores` has the same members."""

    def __init__(self, matches: Matches, in_split: Flags) -> None:
        self._ranking = rank_matches(matches if in_split.all() else matches.within(in_split))
        self._rows = matches.protocol.summary_rows()
        self.metrics = summarize(self._ranking).metrics

    def measure(self, metric: str, weights: Indices) -> float | None:
        """Compute one metric with each image of the competition taken a whole number of times."""
        return terms_of(self._ranking, self._rows[metric], weights).mean()

    def per_class(self, metric: str) -> tuple[str, dict[str, float]]:
        """Return the name of the metric that is given by class, and its value for each class that has one."""
        classes = self._ranking.matches.classes
        values = terms_of(self._ranking, self._rows[metric]).per_class(len(classes)).tolist()
        return metric, {classes.title(index): value for index, value in enumerate(values) if not math.isnan(value)}


class DetectionTask:
    """The ground truth and the protocol of a competition, from settings that `prepare_settings` returned."""

    unit = "image"  # what a split lists and a resample draws

    def __init__(self, ground_truth: GroundTruth, settings: CompetitionSettings) -> None:
        options = settings.options
        self._settings = settings
        self.protocol = _choose_protocol(options, ground_truth.default_protocol)
        self.metric_names, self.lower_is_better = list(self.protocol.summary_rows()), self.protocol.lower_is_better
        # The shape is always named, so that a submission cannot choose it.
        read_options = {name: value for name, value in options.items() if name not in _HOST_OPTIONS}
        self._read_options = select_options(read_options | {"iou_type": self.protocol.iou_type}, ReadOptions)
        self._align_options: Options = {**self._read_options, "class_agnostic": self.protocol.class_agnostic}
        if settings.classes:
            ground_truth = with_listed_classes(ground_truth, settings.classes, bool(options.get("ignore_unknown")))
        _check_ground_truth(ground_truth, options, self.protocol)
        # Aligning with no detections settles the units: pixels, or normalized if the image sizes are unknown.
        nothing = load_detections({"annotations": []}, {"iou_type": self.protocol.iou_type})
        inputs = Inputs(*align_images(ground_truth, nothing, {}), {"gt_normalized": options.get("gt_normalized")})
        aligned, self._nothing = inputs.aligned()
        self.ground_truth = load_shapes(aligned, self._nothing, self.protocol)[0] if len(aligned) else ground_truth
        self.outline = outline_of(self.ground_truth)

    def __len__(self) -> int:
        return len(self.ground_truth.images)

    def read_split(self, path: str) -> Flags:
        """Mark the images that a file lists."""
        ground_truth, in_split = self.ground_truth, np.zeros(len(self), bool)
        encoding = self._settings.options.get("encoding")
        in_split[listed_images(ground_truth.images, ground_truth.origin.name, path, encoding)] = True
        return in_split

    def is_defined(self, metric: str, in_split: Flags) -> bool:
        """Tell whether a split has anything for this metric to count."""
        row = {metric: self.protocol.summary_rows()[metric]}
        return summarize(self.without_detections, row, in_split.astype(np.int32)).metrics[metric] is not None

    @cached_property
    def without_detections(self) -> Ranking:
        return rank_matches(match(self.ground_truth, self._nothing, self.protocol))

    def count_answers(self, in_split: Flags) -> tuple[int | None, int | None, list[str]]:
        """Count a split's objects, and those beyond the max detections. Name the classes that it has no object of."""
        matches = replace(self.without_detections.matches.within(in_split), rank=np.array([NO_LIMIT], np.int32))
        objects = matches.objects_per_class()
        missing = [matches.classes.title(index) for index in np.flatnonzero(objects == 0).tolist()]
        return int(objects.sum()), objects_beyond_max_detections(matches), missing

    def tolerated_faults(self) -> Iterator[tuple[Notice, InputError]]:
        """Yield each refusal that `evaluate` would give for this ground truth, after a notice without its counts."""
        options, matches = self._settings.options, self.without_detections.matches
        # A perfect detector has as many detections in each image and class as there are objects.
        perfect = replace(matches, rank=np.array([_most_objects_per_limit(matches) - 1], np.int32))
        perfect = replace(perfect, is_limit_assumed=pipeline.is_limit_assumed(self.ground_truth, options))
        checks: list[tuple[Callable[[], object], Phrase]] = [
            (partial(pipeline.protocol_for, self.ground_truth, options), _AMBIGUOUS_PROTOCOL),
            (partial(pipeline.check_max_detections, perfect), _OBJECTS_BEYOND_LIMIT),
            (partial(pipeline.check_pose_areas, matches), Phrase("Many labelled poses have an area of 0.")),
        ]
        for check, summary in checks:
            try:
                check()
            except InputError as fault:
                yield Notice(summary, "`detmap rank` without submissions gives the details."), fault

    def check(self, submission: Submission, metric: str) -> Sequence[Notice]:
        """Refuse a submission, or return its notices. Neither depends on the objects."""
        return self._vet(self._read(submission)).notices

    def accept(
        self, submission: Submission, metric: str, is_published: Flags
    ) -> tuple[Callable[[Flags], DetectionScores], Sequence[Notice]]:
        """Check and match a submission. Return a function that scores it on a split, and its notices."""
        detections = self._read(submission)
        vetted = self._vet(detections)
        if is_published.any() and vetting.may_count_from_one(self.outline, detections, self._align_options):
            options = self._align_options
            vetting.refuse_classes_from_one(self.ground_truth, detections, self.protocol, options, is_published)
        return partial(DetectionScores, self._match(vetted)), vetted.notices

    def score_table(self, table: "Table", id_column: str) -> DetectionScores:
        """Score a table in Kaggle's layout on all images."""
        detections = self._vet(self._from_strings(table, id_column))
        return DetectionScores(self._match(detections), np.ones(len(self), bool))

    def _read(self, submission: Submission) -> Detections:
        """Find and read the results among the files of a submission."""
        source, notices = pick_results(submission, self.outline.images)
        limits = submission.limits
        with row_limit(limits.detections + SPARE_ROWS, partial(limits.check, "detections", submission.name)):
            table = _prediction_strings(source, self._settings)
            if table is not None:
                detections = self._from_strings(table)
            elif source.suffix == ".csv" and "predictionstring" in source.head().lower():
                problem = f"{source} has a PredictionString, which this competition does not take."
                raise InputError(problem, "Give one row per box.")
            else:
                detections = load_detections(source, self._read_options)
        return replace(detections, notices=(*notices, *detections.notices))

    def _from_strings(self, table: "Table", id_column: str | None = None) -> Detections:
        """Read a table in Kaggle's layout."""
        from detmap.formats.prediction_string import read_detections

        grouping, classes = self._settings.grouping(), self.outline.classes
        detections = read_detections(table, grouping, bool(self._read_options.get("normalized")), id_column)
        if "class" in grouping.words:
            return detections
        any_class = classes.take([0]) if len(classes) else Catalog([0 if classes.names is None else "object"])
        return replace(detections, classes=any_class)

    def _vet(self, detections: Detections) -> Detections:
        return vetting.vet(self.outline, detections, self.protocol, self._align_options, self._settings.limits)

    def _match(self, detections: Detections) -> Matches:
        """Match detections that were vetted. Unlisted classes without objects all become one extra class."""
        ground_truth, classes = self.ground_truth, self.ground_truth.classes
        if classes.is_open:
            indices = classes.find_ids(detections.classes.ids)
            ground_truth = replace(ground_truth, classes=Catalog([*classes.ids, ""], is_open=True))
            indices = np.where(indices == UNKNOWN, len(classes), indices).astype(np.int32)
            detections = detections.with_classes(ground_truth.classes, indices)
        else:
            detections = replace(detections, classes=classes)
        # OKS does not bound the extent of a pose, so a participant could choose the size of each false positive.
        size_by_image = not SHAPES[self.protocol.iou_type].has_trusted_size
        return match(ground_truth, detections, self.protocol, size_by_image=size_by_image)

    def describe(self) -> Mapping[str, object]:
        """Say how the metrics are computed, for the record of a ranking."""
        return self.protocol.to_dict()

    def answers(self) -> list[Iterable[object]]:
        """Return the ground truth as it was read, to be hashed."""
        objects = self.ground_truth
        return [objects.images.ids, objects.classes.ids, objects.image, objects.label, objects.boxes.values]

    def kit(self) -> tuple[str, str, dict[str, object]]:
        """Return the file name and the text of a ground truth without answers, and the settings that go with it."""
        withheld = dict.fromkeys([*_HOST_OPTIONS, "classes"])
        protocol = self._settings.options.get("protocol") or self.ground_truth.default_protocol or FALLBACK_PRESET
        settings = self._settings.as_table() | withheld | {"protocol": protocol}
        return "images.json", outline_as_json(self.outline), settings

    def sample(self) -> tuple[str, str]:
        """Return the file name and the text of a submission that is made up from the outline alone."""
        return sample_submission(self.outline, self._settings, self.protocol)


def _most_objects_per_limit(matches: Matches) -> int:
    """Count the objects in the fullest image, or image and class, whichever the max detections apply to."""
    cells = matches.object_image.astype(np.int64)
    if matches.protocol.cap_per != "image":
        cells = cells * len(matches.classes) + matches.object_label
    return int(np.unique(cells, return_counts=True)[1].max(initial=1))


def _check_ground_truth(ground_truth: GroundTruth, options: Options, protocol: Protocol) -> None:
    """Refuse the faults for which every participant would otherwise be blamed."""
    name, classes, sizes = ground_truth.origin.name, ground_truth.classes, ground_truth.image_sizes
    if classes.is_open and len(set(map(type, classes.ids))) > 1:
        remedy = Phrase("Set ", Option("classes"), ".")
        raise InputError(f"the classes of {name} are partly numbers and partly names.", remedy)
    class_map = options.get("class_map")
    if isinstance(class_map, Mapping) and not (classes.is_open or options.get("ignore_unknown")):
        known = {*map(str, classes.ids), *(classes.names or ())}
        if unknown := [target for target in class_map.values() if str(target) not in known]:
            raise InputError(Phrase(Option("class_map"), f" leads to {some(unknown)}, which {name} does not list."))
    # Without the image sizes, the size of a mask could be checked only against the objects.
    needs_sizes = SHAPES[protocol.iou_type].needs_image_sizes or protocol.clip_boxes
    if needs_sizes and (sizes is None or np.isnan(sizes).any()):
        remedy = Phrase("Add them, or set ", Option("image_sizes"), ".")
        raise InputError(f"{name} must give the width and height of each image.", remedy)


def prepare_settings(settings: CompetitionSettings) -> CompetitionSettings:
    """Refuse the mistakes that show without a ground truth, and read the files that every submission needs."""
    options = settings.options.copy()
    pipeline.choose_protocol(options)
    if options.get("dt_format") not in (None, *DETECTION_FORMATS):
        raise invalid_option("dt_format", options["dt_format"], f"one of {', '.join(DETECTION_FORMATS)}")
    if settings.prediction_string is not None and "class" not in settings.grouping().words:
        options["class_agnostic"] = True
    if "class_map" in settings.files():
        options["class_map"] = {str(own): listed for own, listed in read_class_map(options, Catalog([])).items()}
    options["names"] = read_names(options) or None
    return replace(settings, options=options)


def read_ground_truth(settings: CompetitionSettings, may_be_outline: bool) -> GroundTruth:
    """Read the ground truth of a competition, or of its kit."""
    options, source = select_options(settings.options, ReadOptions), as_source(settings.ground_truth)
    options.pop("ignore_unknown", None)  # it is for submissions, and must not drop objects
    if settings.options.get("protocol") is not None:
        options["iou_type"] = pipeline.choose_protocol(settings.options).iou_type
    table = _prediction_strings(source, settings, options.get("encoding")) if source.suffix == ".csv" else None
    if table is not None:
        return ground_truth_from_strings(table, settings)
    outline = read_outline(source, options) if may_be_outline else None
    return pipeline.read_ground_truth(source, options, is_strict=False) if outline is None else outline


def ground_truth_from_strings(
    table: "Table", settings: CompetitionSettings, id_column: str | None = None
) -> GroundTruth:
    """Read a table in Kaggle's layout."""
    from detmap.formats.prediction_string import read_ground_truth

    return read_ground_truth(table, settings.grouping(), bool(settings.options.get("normalized")), id_column)


def _prediction_strings(source: Source, settings: CompetitionSettings, encoding: str | None = None) -> "Table | None":
    """Open a table if it has Kaggle's layout. Any table of two columns counts, so that its refusal names the column."""
    if settings.prediction_string is None or source.is_folder() or source.suffix in (".json", ".jsonl", ".txt"):
        return None
    from detmap.formats.prediction_string import COLUMN, open_strings

    table = open_strings(source, encoding)
    return table if table.find(COLUMN) or len(table.header) <= 2 else None


def _choose_protocol(options: Options, default: str | None) -> Protocol:
    """Return the host's protocol, changed so that no detection is too large to be a false positive."""
    protocol = pipeline.choose_protocol(options, default)
    areas = {name: (low, math.inf if high >= _UNBOUNDED_AREA else high) for name, (low, high) in protocol.areas.items()}
    return replace(protocol, areas=areas)
