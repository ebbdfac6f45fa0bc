"""Explain why two tools give different numbers for the same files, by scoring them under every protocol."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from detmap._utils import progress
from detmap.analysis.explanation import Candidate, Difference, Expected, Explanation, Step, TieRange
from detmap.analysis.protocol_rules import way_between
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import Options, ScoringOptions, check_options, documenting
from detmap.data.presets import ProtocolLike, load_protocol, preset_names
from detmap.data.protocol import Protocol, find_metric
from detmap.data.shapes import SHAPES
from detmap.detection.accumulate import rank_matches
from detmap.detection.align import Inputs
from detmap.detection.matching import match
from detmap.detection.summary import summarize
from detmap.errors import InputError, Notice, Option, Phrase
from detmap.evaluation import pipeline
from detmap.evaluation.result import Result
from detmap.formats.read import DetectionsLike, GroundTruthLike
from detmap.geometry.choose import geometry_of

Metric = Literal["AP50", "AP"]

_AFTER_RANKING = ("name", "integration", "recall_points", "precision_epsilon", "class_weights")  # change no match
MOST_SHUFFLES = 16
ROWS_TO_SHUFFLE = 200_000  # in total; in a large file, one tie changes the AP too little to show


@documenting(ScoringOptions)
def explain(
    ground_truth: GroundTruthLike,
    detections: DetectionsLike,
    *,
    expected: str | float | None = None,
    to: ProtocolLike | None = None,
    metric: str | None = None,
    **options: Unpack[ScoringOptions],
) -> Explanation:
    """Score two inputs under every preset that applies, and trace the differences to their rules.

    The other protocols are compared with `protocol`, at IoU 0.5 unless `iou` is given.

    Args:
        ground_truth: As for `evaluate`.
        detections: As for `evaluate`.
        expected: A reported number to find, such as "0.973" or "97.3". Its digits say how close a match must be.
        to: The protocol to walk to, one rule at a time. By default the one that explains `expected`.
        metric: What the walk follows, in any usual spelling: "AP50", or "AP" over each protocol's own thresholds.

    Returns:
        Each protocol's AP, and the rules that cause the differences.

    Example:
        >>> why = explain("examples/voc/Annotations", "examples/voc/results", expected="86.7")
        >>> why.is_explained
        True
    """
    checked = check_options(options, ScoringOptions, "explain")
    followed = None if metric is None else find_metric(metric, get_args(Metric), load_protocol("coco"))
    sought = None if expected is None else Expected.parse(expected)
    if to is not None and not SHAPES[shape := load_protocol(to).iou_type].is_upright_box:
        checked["iou_type"] = checked.get("iou_type") or shape  # both ends compare the same shapes
    with pipeline.running(checked):
        inputs, start = pipeline.read_inputs(ground_truth, detections, checked)
        result = pipeline.score_inputs(inputs, start)
        explainer = _Explainer(inputs, result, checked)
        end = None if to is None else explainer.add(to)
        explainer.add_presets()
        ranked = sought.ranked(explainer.summaries) if sought else []
        if sought and ranked and sought.fits(ranked[0]):
            end = end or (None if ranked[0].protocol == result.protocol.name else ranked[0].protocol)
            followed = followed or ("AP" if ranked[0].measure == "AP" else None)
        return explainer.explanation(end, "AP" if followed == "AP" else "AP50", sought, ranked)


def _traceable(protocol: Protocol) -> Protocol:
    """Refuse a protocol whose rules cannot be changed one by one."""
    if protocol.matching == "by-object":
        raise InputError(
            f"explain changes one rule at a time, and those of protocol {protocol.name} work only together.",
            Phrase("To compare other protocols on the 2D boxes, start from ", Option(protocol="coco"), "."),
        )
    return protocol


class _Scorer:
    """Scores one pair of inputs under any protocol of the same shape."""

    def __init__(self, inputs: Inputs, result: Result) -> None:
        assert result.ground_truth is not None
        assert result.detections is not None
        try:
            if inputs.ground_truth.invalid_images:
                inputs.aligned()
        except InputError:  # an image that the first protocol skips has no size, so no protocol can score it
            inputs = pipeline.without_skipped(inputs, result.protocol)
        self._inputs, self._ranking = inputs, result.ranking
        self._aligned = {self._row_selection(result.protocol): (result.ground_truth, result.detections)}
        self._known_ap: dict[str, float | None] = {}

    def _row_selection(self, protocol: Protocol) -> tuple[bool, int | None]:
        """Return the settings that decide which rows `pipeline.align_inputs` keeps of these inputs."""
        skips_images = protocol.skip_invalid_images and bool(self._inputs.ground_truth.invalid_images)
        limits_first = protocol.cap_per == "image" and self._inputs.options.get("classes") is not None
        return skips_images, protocol.max_dets if limits_first else None

    def inputs(self, protocol: Protocol) -> tuple[GroundTruth, Detections]:
        if (key := self._row_selection(protocol)) not in self._aligned:
            self._aligned[key] = pipeline.align_inputs(self._inputs, protocol)[:2]
        return self._aligned[key]

    def metrics(self, protocol: Protocol) -> dict[str, float | None]:
        """Compute all metrics. Use the latest ranking again if only the settings that act after it differ."""
        latest = self._ranking.matches
        if replace(latest.protocol, **{name: getattr(protocol, name) for name in _AFTER_RANKING}) != protocol:
            self._ranking = rank_matches(match(*self.inputs(protocol), protocol))
        return summarize(replace(self._ranking, matches=replace(self._ranking.matches, protocol=protocol))).metrics

    def ap(self, protocol: Protocol) -> float | None:
        """Compute the AP of a narrowed protocol only once, since the walks to several protocols share steps."""
        if (key := repr(replace(protocol, name=""))) not in self._known_ap:
            self._known_ap[key] = self.metrics(protocol)["AP"]
        return self._known_ap[key]


class _Explainer:
    """Collects protocols, and traces their differences from the first."""

    def __init__(self, inputs: Inputs, result: Result, options: Options) -> None:
        self._scorer, self._notices = _Scorer(inputs, result), result.notices
        self._ground_truth, self._detections = self._scorer.inputs(result.protocol)
        self._start = start = self._with_sigmas(_traceable(result.protocol))
        self._options: Options = {**options, "iou_type": start.iou_type}
        self._thresholds = (0.5,) if options.get("iou") is None else start.iou_thresholds
        self._protocols = {start.name: start}
        self.summaries = {start.name: result.metrics}
        self._not_applicable: dict[str, str] = {}

    def add(self, chosen: ProtocolLike) -> str:
        """Score under one more protocol, and return its name."""
        protocol = _traceable(pipeline.choose_protocol({**self._options, "protocol": chosen}))
        if protocol.default_sigmas == "coco":  # which fit only one skeleton
            protocol = replace(protocol, sigmas=self._start.sigmas)
        protocol = self._with_sigmas(protocol)
        if self._protocols.get(protocol.name, protocol) != protocol:  # a changed preset that kept its name
            protocol = replace(protocol, name=f"{protocol.name} (2)")
        if protocol.name not in self._protocols:
            self.summaries[protocol.name] = self._scorer.metrics(protocol)
            self._protocols[protocol.name] = protocol
        return protocol.name

    def _with_sigmas(self, protocol: Protocol) -> Protocol:
        """Write out the sigmas that apply, so that two protocols differ on them only if the numbers do."""
        if not SHAPES[protocol.iou_type].uses_sigmas:
            return replace(protocol, sigmas=None)
        from detmap.geometry.pose import sigmas_in_force

        sigmas = sigmas_in_force(self._ground_truth, self._detections, protocol)
        return replace(protocol, sigmas=sigmas, default_sigmas="coco")

    def _notes(self) -> list[str]:
        """Return the first protocol's notices, and the others' on how they treat the shapes."""
        geometry = geometry_of(self._start)
        others = (geometry.warnings(self._ground_truth, protocol) for protocol in self._protocols.values())
        return list(dict.fromkeys(chain(self._notices, *others)))

    def add_presets(self) -> None:
        general = [name for name in preset_names() if not load_protocol(name).specialized]
        for name in _with_progress([name for name in general if name not in self._protocols], "scoring"):
            if obstacle := self._obstacle(load_protocol(name)):
                self._not_applicable[name] = obstacle
            else:
                self.add(name)

    def _obstacle(self, preset: Protocol) -> str | None:
        """Say why a preset cannot score these inputs, or return None if it can."""
        if not (SHAPES[preset.iou_type].is_upright_box or preset.iou_type == self._start.iou_type):
            return f"it is for {SHAPES[preset.iou_type].noun}"
        if preset.verified_only and self._ground_truth.image_labels is None:
            return "the ground truth has no image labels"
        if (
            preset.extra_pixel
            and SHAPES[self._start.iou_type].is_upright_box
            and self._ground_truth.boxes.is_normalized
        ):
            return Notice(Phrase("the extra pixel needs ", Option("images"), " or ", Option("image_sizes")))
        return None

    def explanation(
        self, end: str | None, metric: Metric, sought: Expected | None, ranked: list[Candidate]
    ) -> Explanation:
        start = self._start.name
        differences = {name: self._difference(name, "AP50") for name in _with_progress(self._protocols, "comparing")}
        return Explanation(
            start=start,
            thresholds=self._thresholds,
            differences=differences,
            summaries=self.summaries,
            not_applicable=self._not_applicable,
            walk=None if end is None else self._difference(end, metric),
            ties=[self._tie_range(name, metric) for name in dict.fromkeys([start, end or start])],
            expected=sought,
            candidates=ranked,
            notices=self._notes(),
        )

    def _difference(self, name: str, metric: Metric) -> Difference:
        start, end = self._narrowed(self._start.name, metric), self._narrowed(name, metric)
        before, steps = self._scorer.ap(start), []
        for rule, protocol in way_between(start, end):
            after = self._scorer.ap(protocol)
            change = None if before is None or after is None else after - before
            steps.append(Step(rule.name, rule.settings, rule.describe(start), rule.describe(end), change))
            before = after
        steps.sort(key=lambda step: -abs(step.change or 0))
        return Difference(self._start.name, name, self._title(metric), self._scorer.ap(start), before, steps)

    def _tie_range(self, name: str, metric: Metric) -> TieRange:
        protocol = self._narrowed(name, metric)
        ties = _Ties(*self._scorer.inputs(protocol), protocol)
        values = [self._scorer.ap(protocol), *ties.ap_of_orders()]
        defined = [value for value in values if value is not None]
        return TieRange(name, self._title(metric), len(ties), min(defined, default=None), max(defined, default=None))

    def _title(self, metric: Metric) -> str:
        return metric if self._options.get("iou") is None else "AP"

    def _narrowed(self, name: str, metric: Metric) -> Protocol:
        """Return a protocol that computes only one AP."""
        protocol = self._protocols[name]
        return protocol.narrowed(self._thresholds if metric == "AP50" else protocol.iou_thresholds)


def _with_progress(names: Collection[str], title: str) -> Iterator[str]:
    with progress.task(title, len(names), " protocols") as advance:
        for name in names:
            yield name
            advance(1)


class _Ties:
    """The detections that have the same score as another of their class.

    Each order is a reordering of the input that is scored again, so a real file can give its AP. Reordering only the
    outcomes would overstate the range: of two equal detections on one object, the first is always the true positive.
    """

    def __init__(self, ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> None:
        self._ground_truth, self._detections = ground_truth, detections
        self._protocol = replace(protocol, equal_score="input")
        self._matches = match(
            ground_truth, detections, replace(self._protocol, max_detections=None, max_per_class=None)
        )
        rows = rank_matches(self._matches).rows
        score, label = self._matches.score.take(rows), self._matches.label.take(rows)
        follows = np.zeros(len(rows) + 1, bool)
        follows[1:-1] = (score[1:] == score[:-1]) & (label[1:] == label[:-1])
        is_tied = follows[1:] | follows[:-1]
        self._rows, self._tie = rows[is_tied], np.cumsum(~follows[:-1])[is_tied]
        thresholds = range(len(protocol.iou_thresholds))
        passed = np.sum([self._matches.outcome_flags(at)[0] for at in thresholds], axis=0)
        self._thresholds_passed = passed[self._matches.outcome[self._rows]]

    def __len__(self) -> int:
        return len(self._rows)

    def ap_of_orders(self) -> Iterator[float | None]:
        """Score the likely worst and best orders, then random ones, since order also decides some matches."""
        if len(self):
            yield self._ap_in_order(self._worst_first())
            yield self._ap_in_order([-self._thresholds_passed])
            for seed in range(min(MOST_SHUFFLES, ROWS_TO_SHUFFLE // len(self._detections))):
                yield self._ap_in_order([np.random.PCG64(seed).random_raw(len(self))])

    def _worst_first(self) -> list[NDArray[Any]]:
        """Put first the certain false positives, then those that compete for objects, then the certain matches."""
        matches, rows = self._matches, self._rows
        cell = self._tie * len(matches.images) + matches.image[rows]
        overlaps_an_object = matches.outcome[rows] >= matches.shared_outcomes
        may_match = overlaps_an_object & np.isin(cell, cell[self._thresholds_passed > 0])
        contest = np.unique(cell, return_inverse=True)[1]
        is_alone = may_match & (np.bincount(contest, may_match)[contest] == 1)
        return [self._thresholds_passed, cell, is_alone, may_match]

    def _ap_in_order(self, keys: list[NDArray[Any]]) -> float | None:
        """Sort each tie by `keys`, of which the last decides first. All other rows stay where they are."""
        rows = np.arange(len(self._detections), dtype=np.int32)
        rows[self._rows] = self._rows[np.lexsort([*keys, self._tie])]
        matches = match(self._ground_truth, self._detections.take(rows), self._protocol)
        return summarize(rank_matches(matches)).metrics["AP"]
