"""Open Images' tree of classes: what is present is so under each ancestor, and what is absent under each descendant."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from detmap.arrays import Floats, Indices
from detmap.catalog import Catalog, Key
from detmap.dataset import GroundTruth
from detmap.errors import InputError, counted, quote
from detmap.formats.keys import coded
from detmap.formats.options import Reading
from detmap.formats.source import Source
from detmap.formats.verified_labels import own_ids
from detmap.image_labels import ABSENT, PRESENT, ImageLabels, LabelRows

Relatives = Mapping[Key, Sequence[Key]]


def with_hierarchy(truth: GroundTruth, file: Source, reading: Reading) -> GroundTruth:
    """A ground truth that lists its classes gains no others. One that is expanded already keeps its boxes."""
    lines = _read_ancestors(file, reading.get("encoding"))
    ids = dict(zip(lines, own_ids(truth, list(lines), str(file)), strict=True))
    ancestors = {ids[name]: [ids[above] for above in line if above != name] for name, line in lines.items()}
    if not truth.classes.is_open:
        listed = set(truth.classes.ids)
        ancestors = {key: [above for above in line if above in listed] for key, line in ancestors.items()}
    truth = _with_copied_boxes(truth, ancestors)
    return replace(truth, image_labels=truth.image_labels and _expanded(truth.image_labels, ancestors))


def _read_ancestors(file: Source, encoding: str | None) -> dict[str, dict[str, None]]:
    """By class, in the tree's order. The root is no class, and a class may stand in several places."""
    try:
        root = json.loads(file.read_text(encoding))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None
    ancestors: dict[str, dict[str, None]] = defaultdict(dict)
    waiting: list[tuple[object, tuple[str, ...]]] = [(root, ())]
    for node, above in waiting:
        name = node.get("LabelName", "" if node is root else None) if isinstance(node, dict) else None
        children = node.get("Subcategory", []) if isinstance(node, dict) else None
        if not isinstance(name, str | int) or not isinstance(children, list):
            raise InputError(f"{file}: expected a LabelName, and any Subcategory as a list, but found {quote(node)}.")
        if node is not root:
            ancestors[str(name)] |= dict.fromkeys(above)
        waiting += [(child, () if node is root else (*above, str(name))) for child in children]
    return ancestors


def _with_copied_boxes(truth: GroundTruth, ancestors: Relatives) -> GroundTruth:
    classes = truth.classes
    rows, label, ids = _with_relatives(truth.label, classes.ids, ancestors)
    names = classes.names and [*classes.names, *map(str, ids[len(classes) :])]
    expanded = replace(truth.take(rows), label=label, classes=replace(classes, ids=ids, names=names))
    if np.isin(_fingerprints(expanded), _fingerprints(truth)).all():
        return truth.noting("The hierarchy adds no box: each stands under all its ancestors already.")
    return expanded.noting(f"The hierarchy adds {counted(len(rows) - len(truth), 'box')}. Detections are not expanded.")


def _fingerprints(truth: GroundTruth) -> Floats:
    columns = [*truth.boxes.values.T, truth.image, truth.label]
    fingerprints = np.zeros(len(truth))
    for column, prime in zip(columns, (2, 3, 5, 7, 11, 13), strict=True):
        fingerprints += column * np.sqrt(prime)
    return fingerprints


def _expanded(labels: ImageLabels, ancestors: Relatives) -> ImageLabels:
    descendants = defaultdict(list)
    for key, line in ancestors.items():
        for above in line:
            descendants[above].append(key)
    own, ids = labels.on(labels.images, labels.classes), list(labels.classes.ids)
    parts = [own]
    for kind, relatives in ((PRESENT, ancestors), (ABSENT, descendants)):
        chosen = np.flatnonzero(own.kind == kind)
        rows, label, ids = _with_relatives(own.label[chosen], ids, relatives)
        parts.append(LabelRows(own.image[chosen[rows]], label, own.kind[chosen[rows]]))
    joined = LabelRows._make(map(np.concatenate, zip(*parts, strict=True)))
    return ImageLabels.of(labels.images, Catalog(ids), joined, labels.frequency)


def _with_relatives(label: Indices, ids: Sequence[Key], relatives: Relatives) -> tuple[Indices, Indices, list[Key]]:
    """Each row once for its own class and once per relative: the rows, their classes, and `ids` with the new ones."""
    families = [[key, *relatives.get(key, ())] for key in ids]
    members, all_ids = coded([*ids, *(key for family in families for key in family)])
    sizes = np.array(list(map(len, families)), np.int64)
    counts, starts = sizes[label], (len(ids) + np.cumsum(sizes) - sizes)[label]
    rows = np.repeat(np.arange(len(label), dtype=np.int32), counts)
    return rows, members[np.arange(len(rows)) + (starts - (np.cumsum(counts) - counts))[rows]], all_ids
