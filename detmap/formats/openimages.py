"""What Open Images has besides its table of boxes: verified image-level labels, and a hierarchy of classes.

The labels are a table of `ImageID, LabelName, Confidence`, with 1 for present and 0 for absent. In the hierarchy, a
class that is present makes its ancestors present, and one that is absent makes its descendants absent.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from detmap._utils.arrays import Indices
from detmap.data.catalog import AMBIGUOUS, UNKNOWN, Catalog, Key
from detmap.data.dataset import GroundTruth
from detmap.data.image_labels import ABSENT, PRESENT, ImageLabels, LabelRows
from detmap.data.names import name_key
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Option, Phrase, counted, quote, some
from detmap.formats.folders import parse_json
from detmap.formats.lookup import find_images
from detmap.io.keys import class_key, coded
from detmap.io.source import Source, as_source
from detmap.io.table import Table, TableLike, open_table
from detmap.ranking.repeats_kernel import first_alike

_COLUMNS = ("ImageID", "LabelName", "Confidence")

Relatives = Mapping[Key, Sequence[Key]]  # each class's ancestors, or its descendants


def with_labels_and_hierarchy(ground_truth: GroundTruth, options: ReadOptions) -> GroundTruth:
    """Apply the options `image_labels` and `hierarchy`, in that order."""
    encoding, labels, hierarchy = options.get("encoding"), options.get("image_labels"), options.get("hierarchy")
    if labels is not None:
        table = open_table(cast(TableLike, labels), encoding, expected=_COLUMNS, name="image_labels")
        ground_truth = _with_labels(ground_truth, table)
    if isinstance(hierarchy, str | os.PathLike | Source):
        file = as_source(hierarchy)
        return _with_hierarchy(ground_truth, parse_json(file.read_text(encoding), file), str(file))
    return ground_truth if hierarchy is None else _with_hierarchy(ground_truth, hierarchy, "the hierarchy")


def _with_labels(ground_truth: GroundTruth, table: Table) -> GroundTruth:
    """Add the verified labels. An image that has some counts, even without a box."""
    if table.find("XMin"):
        remedy = Phrase("Give the image-level labels as ", Option("image_labels"), ".")
        raise InputError(f"{table.name} is a table of boxes.", remedy)
    columns = table.read(text=_COLUMNS[:2], numbers=_COLUMNS[2:])
    image, label = columns.coded["ImageID"], columns.coded["LabelName"]
    confidence = columns.numbers["Confidence"].ravel()
    if (is_guess := (confidence != 0) & (confidence != 1)).any():
        raise InputError(
            f"Confidence is {confidence[is_guess][0]:g}, but must be 1 for present or 0 for absent.",
            "Give the labels that people verified, not those made by a machine.",
            location=columns.origin.location(int(is_guess.argmax())),
        )
    ground_truth, image_index = _with_images(ground_truth, Catalog(image.values, image.values), table.name)
    class_index, ids = coded(_class_ids(ground_truth, label.values, table.name))
    kind = np.where(confidence == 1, PRESENT, ABSENT).astype(np.int32)
    rows = LabelRows(image_index[image.codes], class_index[label.codes], kind)
    labels = ImageLabels.of(ground_truth.images, Catalog(ids), rows)
    return replace(ground_truth, image_labels=labels, default_protocol="openimages")


def _with_images(ground_truth: GroundTruth, labeled: Catalog, where: str) -> tuple[GroundTruth, Indices]:
    """Add the labeled images that the ground truth lacks. Also return the index of each labeled image."""
    images, name = ground_truth.images, ground_truth.origin.name
    indices = find_images(images, labeled)
    if AMBIGUOUS in indices:
        problem = f"{quote(labeled.ids[int(np.argmax(indices == AMBIGUOUS))])} fits more than one image of {name}."
        raise InputError(problem, "Make the names distinct.", location=where)
    if indices.max(initial=UNKNOWN) < 0:
        raise InputError(f"{where} has no image of {name}.", "Check that both are of the same split.")
    if not (new := [str(labeled.ids[index]) for index in np.flatnonzero(indices == UNKNOWN).tolist()]):
        return ground_truth, indices
    _refuse_lookalikes(new, images, where, name)
    indices[indices == UNKNOWN] = np.arange(len(images), len(images) + len(new))
    images = replace(
        images,
        ids=[*images.ids, *new],
        names=images.names and [*images.names, *new],
        image_files=images.image_files and [*images.image_files, *[""] * len(new)],
    )
    sizes = ground_truth.image_sizes
    sizes = None if sizes is None else np.vstack([sizes, np.full((len(new), 2), np.nan)])
    grown = replace(ground_truth, images=images, image_sizes=sizes)
    return grown.with_notice(f"{where} adds {counted(len(new), 'image')} with labels but no box."), indices


def _class_ids(ground_truth: GroundTruth, names: list[str], where: str) -> list[Key]:
    """Return the ground truth's id for each class that another file names. A class that it lacks is its own id."""
    classes = ground_truth.classes
    by_id = classes.find_ids(names)
    pairs = list(zip(names, np.where(by_id >= 0, by_id, classes.find_names(names)).tolist(), strict=True))
    unknown = [name for name, index in pairs if index < 0]
    if len(classes) and len(unknown) == len(names):
        raise InputError(
            f"{where} and {ground_truth.origin.name} share no class: one has {some(names) or 'none'}, "
            f"the other {some(map(classes.title, range(len(classes))))}.",
            "Write the classes alike in both.",
        )
    _refuse_lookalikes(unknown, classes, where, ground_truth.origin.name)
    return [classes.ids[index] if index >= 0 else class_key(name) or name for name, index in pairs]


def _refuse_lookalikes(unknown: list[str], known: Catalog, where: str, listing: str) -> None:
    """Refuse a misspelled class or image. Counted as a new one, it would silently change what is evaluated."""
    if not unknown:
        return
    spellings = {name_key(name, ignore=""): name for name in [*map(str, known.ids), *(known.names or ())]}
    for name in unknown:
        if (other := spellings.get(name_key(name, ignore=""), name)) != name:
            problem = f"{quote(name)} differs only in case or spacing from {quote(other)} of {listing}."
            raise InputError(problem, "Spell them alike.", location=where)


def _with_hierarchy(ground_truth: GroundTruth, root: object, where: str) -> GroundTruth:
    """Expand the boxes and labels along the hierarchy. A ground truth that lists its classes gains no others."""
    by_name, classes = _ancestors_in(root, where), ground_truth.classes
    ids = dict(zip(by_name, _class_ids(ground_truth, list(by_name), where), strict=True))
    ancestors = {ids[name]: [ids[each] for each in above if each != name] for name, above in by_name.items()}
    if labels := ground_truth.image_labels:
        strays = [str(key) for key in labels.classes.ids if key not in ancestors]
        _refuse_lookalikes(strays, Catalog(list(ancestors)), "the image labels", where)
    with_boxes = np.flatnonzero(np.bincount(ground_truth.label)).tolist()
    if lacking := [classes.title(index) for index in with_boxes if classes.ids[index] not in ancestors]:
        notice = f"{where} lacks {counted(len(lacking), 'class')} with boxes: {some(lacking)}."
        ground_truth = ground_truth.with_notice(notice)
    if not classes.is_open:
        listed = set(classes.ids)
        ancestors = {key: [each for each in above if each in listed] for key, above in ancestors.items()}
    return replace(_with_copied_boxes(ground_truth, ancestors), image_labels=labels and _expanded(labels, ancestors))


def _ancestors_in(root: object, where: str) -> dict[str, dict[str, None]]:
    """Return each class's ancestors, in the tree's order. The root is no class, and a class may occur several times."""
    ancestors: dict[str, dict[str, None]] = defaultdict(dict)
    waiting: list[tuple[object, tuple[str, ...]]] = [(root, ())]
    for node, above in waiting:
        fields = {str(key).casefold(): value for key, value in node.items()} if isinstance(node, Mapping) else {}
        name = fields.get("labelname", "" if node is root and fields else None)
        children = fields.get("subcategory", [])
        if not isinstance(name, str | int) or not isinstance(children, list):
            problem = f"expected a LabelName, and any Subcategory as a list, but found {quote(node)}."
            raise InputError(problem, location=where)
        if node is not root:
            ancestors[str(name)] |= dict.fromkeys(above)
        waiting += [(child, () if node is root else (*above, str(name))) for child in children]
    return ancestors


def _with_copied_boxes(ground_truth: GroundTruth, ancestors: Relatives) -> GroundTruth:
    """Copy each box to the ancestors of its class, unless the file has most of those copies already."""
    classes, count = ground_truth.classes, len(ground_truth)
    rows, label, ids = _with_relatives(ground_truth.label, classes.ids, ancestors)
    names = classes.names and [*classes.names, *map(str, ids[len(classes) :])]
    expanded = replace(ground_truth.take(rows), label=label, classes=replace(classes, ids=ids, names=names))
    all_images = np.append(ground_truth.image, expanded.image).astype(np.int64)
    cell = all_images * len(ids) + np.append(ground_truth.label, label)
    is_in_file = first_alike(cell, np.vstack([ground_truth.boxes.values, expanded.boxes.values]))[count:] < count
    is_copy = label != ground_truth.label[rows]
    # Annotators do draw the odd box under both a class and its parent, which the challenge then counts twice.
    if 2 * np.count_nonzero(is_copy & is_in_file) > np.count_nonzero(is_copy):
        expanded = expanded.where(~(is_copy & is_in_file))
        expanded = expanded.with_notice("The ground truth was expanded already, or mostly.")
    added = counted(len(expanded) - count, "box")
    return expanded.with_notice(f"The hierarchy adds {added}. Detections are not expanded.")


def _expanded(labels: ImageLabels, ancestors: Relatives) -> ImageLabels:
    descendants = defaultdict(list)
    for key, above in ancestors.items():
        for ancestor in above:
            descendants[ancestor].append(key)
    own, ids = labels.on(labels.images, labels.classes), list(labels.classes.ids)
    parts = [own]
    for kind, relatives in ((PRESENT, ancestors), (ABSENT, descendants)):
        chosen = np.flatnonzero(own.kind == kind)
        rows, label, ids = _with_relatives(own.label[chosen], ids, relatives)
        parts.append(LabelRows(own.image[chosen[rows]], label, own.kind[chosen[rows]]))
    joined = LabelRows._make(map(np.concatenate, zip(*parts, strict=True)))
    return ImageLabels.of(labels.images, Catalog(ids), joined, labels.frequency)


def _with_relatives(label: Indices, ids: Sequence[Key], relatives: Relatives) -> tuple[Indices, Indices, list[Key]]:
    """Repeat each row for every relative of its class. Return the rows, their classes, and `ids` with the new ones."""
    families = [[key, *relatives.get(key, ())] for key in ids]
    members, all_ids = coded([*ids, *(key for family in families for key in family)])
    sizes = np.array(list(map(len, families)), np.int64)
    counts, starts = sizes[label], (len(ids) + np.cumsum(sizes) - sizes)[label]
    rows = np.repeat(np.arange(len(label), dtype=np.int32), counts)
    return rows, members[np.arange(len(rows)) + (starts - (np.cumsum(counts) - counts))[rows]], all_ids
