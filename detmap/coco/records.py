"""The entries of `evalImgs`: one dict per image, class and area range."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from detmap.arrays import Counts, Flags, Floats, Indices
from detmap.catalog import Catalog, Key
from detmap.coco.stored import Record
from detmap.detection.assign_kernel import WORD_BITS
from detmap.detection.matches import Matches
from detmap.errors import InputError
from detmap.protocol import Protocol


class Span(NamedTuple):
    """One cell's part of an `Outcomes`."""

    image_id: Key
    class_id: Key
    detections: slice
    objects: slice


@dataclass(frozen=True)
class Outcomes:
    """One area range of some cells, side by side. In a cell, detections go by score and ignored objects come last."""

    detection_ids: list[Any]
    scores: list[Any]
    object_ids: list[Any]
    object_is_ignored: Flags
    partner: Indices | Counts  # by threshold and detection: the place of the object that it took, or -1
    is_ignored: Flags  # by threshold and detection

    def records(self, spans: Iterable[Span], area_range: Any, cap: int) -> Iterator[Record]:
        thresholds = np.arange(len(self.partner))[:, None]
        taken = np.append(_as_numbers(self.object_ids), 0)[self.partner]
        taker = np.zeros((len(thresholds), len(self.object_ids) + 1))
        taker[thresholds, self.partner] = _as_numbers(self.detection_ids)  # of a crowd's, the last remains
        object_is_ignored = self.object_is_ignored.astype(int)
        for image_id, class_id, detections, objects in spans:
            yield {
                "image_id": image_id,
                "category_id": class_id,
                "aRng": area_range,
                "maxDet": cap,
                "dtIds": self.detection_ids[detections],
                "gtIds": self.object_ids[objects],
                "dtMatches": taken[:, detections],
                "gtMatches": taker[:, objects],
                "dtScores": self.scores[detections],
                "gtIgnore": object_is_ignored[objects],
                "dtIgnore": self.is_ignored[:, detections],
            }


def _as_numbers(ids: list[Any]) -> Floats:
    """Ids for a table in which 0 means none. The id 0 is written -0.0, and one that is no number as 1."""
    try:
        numbers = np.array(ids, np.float64)
    except (TypeError, ValueError, OverflowError):
        return np.ones(len(ids))
    return np.where(numbers == 0, -0.0, numbers)


def matches_of(records_by_class: Sequence[Sequence[Record | None]], protocol: Protocol) -> Matches:
    """The records of one area range as `Matches`. Equal scores keep the order of the records."""
    present = [[record for record in records if record is not None] for records in records_by_class]
    records = [record for some in present for record in some]
    label = np.repeat(np.arange(len(present), dtype=np.int32), list(map(len, present)))
    scores, counts = _joined([record["dtScores"] for record in records])
    object_is_ignored, object_counts = _joined([record["gtIgnore"] for record in records])
    with_detections = [record for record, count in zip(records, counts.tolist(), strict=True) if count]
    shape = len(protocol.iou_thresholds), len(scores)
    taken, is_ignored = (_table(with_detections, key, shape) for key in ("dtMatches", "dtIgnore"))
    is_ignored = is_ignored.astype(bool)
    rows = np.arange(len(scores), dtype=np.int32)
    return Matches(
        protocol=protocol,
        images=Catalog([0]),
        classes=Catalog(range(len(present))),
        image=np.zeros_like(rows),
        label=label.repeat(counts),
        score=scores,
        by_image=rows,
        rank=rows - (counts.cumsum() - counts).repeat(counts).astype(np.int32),
        outcome=rows,
        hits=_packed(((taken != 0) | np.signbit(taken)) & ~is_ignored),
        ignored=_packed(is_ignored),
        shared_outcomes=0,
        object_image=np.zeros(len(object_is_ignored), np.int32),
        object_label=label.repeat(object_counts),
        object_counts=object_is_ignored[:, None] == 0,
    )


def _joined(parts: list[Any]) -> tuple[Floats, Counts]:
    """Lists end to end, and the length of each."""
    counts = np.fromiter(map(len, parts), np.int64, len(parts))
    return np.fromiter(chain.from_iterable(compress(parts, counts.tolist())), np.float64, int(counts.sum())), counts


def _table(records: list[Record], key: str, shape: tuple[int, int]) -> Any:
    try:
        table = np.concatenate([record[key] for record in records], axis=1) if records else np.zeros(shape)
    except ValueError:
        table = np.zeros(0)
    if table.shape != shape:
        raise InputError(f"evalImgs: each {key} needs a row for each of the {shape[0]} iouThrs and a column per score.")
    return table


def _packed(flags: Flags) -> Any:
    """By threshold and detection, into the words that `Matches` has for one area range."""
    words = np.zeros((flags.shape[1], 1, -(-len(flags) // WORD_BITS)), np.uint16)
    for threshold, row in enumerate(flags):
        words[:, 0, threshold // WORD_BITS] |= row.astype(np.uint16) << threshold % WORD_BITS
    return words
