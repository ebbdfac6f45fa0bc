"""The sentences under a result's table."""

from collections.abc import Iterator, Mapping

import numpy as np

from detmap.dataset import Detections, GroundTruth
from detmap.detection.accumulate import Ranking
from detmap.detection.matches import Matches
from detmap.errors import counted, some
from detmap.protocol import Protocol


def input_notices(truth: GroundTruth, detections: Detections, protocol: Protocol) -> Iterator[str]:
    """What reading left out, and what the protocol makes of flags from another benchmark."""
    yield from truth.notices
    yield from detections.notices
    if not len(detections):
        yield "There are no detections, so every object is missed."
    crowds, difficult = np.count_nonzero(truth.is_crowd), np.count_nonzero(truth.is_difficult & ~truth.is_crowd)
    if difficult and "difficult" not in protocol.ignore:
        yield f"Under {protocol.name} a difficult box is an ordinary object; the ground truth has {difficult:,}."
    if crowds and ("crowd" not in protocol.ignore or "difficult" in protocol.ignore):
        role = "a difficult box" if "crowd" in protocol.ignore else "an ordinary object"
        yield f"Under {protocol.name} a crowd is {role}; the ground truth has {crowds:,}."


def cap_notices(ranking: Ranking) -> Iterator[str]:
    matches, protocol = ranking.matches, ranking.matches.protocol
    if dropped := np.count_nonzero(matches.rank >= protocol.cap):
        cell = "image" if protocol.class_agnostic else "image and class"
        yield (
            f"The cap of {protocol.cap:,} per {cell} dropped {counted(int(dropped), 'detection')}. "
            f"--max-dets {matches.rank.max() + 1} would keep them all."
        )


def undefined_notices(matches: Matches, reasons: Mapping[str, str]) -> Iterator[str]:
    """The reason for every n/a."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        yield f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} n/a: {reason}."
    if empty := np.flatnonzero(matches.objects_per_class() == 0).tolist():
        yield (
            f"AP is n/a for {counted(len(empty), 'class')} without objects that count, left out of the mean: "
            f"{some(map(matches.classes.title, empty))}."
        )
