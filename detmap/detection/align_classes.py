"""Find the ground truth's class for each class of the detections."""

import numpy as np

from detmap._utils.arrays import Indices
from detmap._utils.frozen import replace
from detmap.data.catalog import AMBIGUOUS, UNKNOWN, Catalog, Key
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.names import name_key
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Option, Phrase, quote, some
from detmap.formats.class_names import read_class_map, read_names
from detmap.formats.lookup import refer_to_classes


class _Untranslated(str):
    """A class number that `names` or `class_map` lacks. It never becomes a new class, as an unknown name may."""


def align_classes(
    ground_truth: GroundTruth, detections: Detections, options: ReadOptions, is_part: bool = False
) -> tuple[GroundTruth, Detections]:
    """Return both inputs with the same classes. A ground truth without a class list gains those of the detections.

    Inputs that share no class are refused, unless they are only a part of a data set.
    """
    if (detections.origin.instead_of_classes, ground_truth.origin.instead_of_classes) != (None, None):
        return _with_the_only_class(ground_truth, detections, options, is_part)
    if counts_from_one(ground_truth, detections, options):
        options = {**options, "class_offset": -1}
        detections = detections.with_notice(
            f"{detections.origin.name} numbers its classes from 1 and YOLO labels from 0, so 1 was taken off each."
        )
    wanted = translate_classes(detections.classes, ground_truth.classes, options)
    indices = _find(ground_truth, wanted, detections.classes)
    if all(options.get(keyword) is None for keyword in ("names", "class_offset", "class_map")):
        _refuse_numbers_that_are_names(ground_truth, detections, indices)
    detections = replace(detections, classes=Catalog(wanted))
    if ground_truth.classes.is_open:
        ground_truth = _with_detected_classes(ground_truth, detections, indices, is_part)
        indices = _find(ground_truth, wanted, detections.classes)
    return ground_truth, refer_to_classes(detections, ground_truth.classes, indices, ground_truth.origin.name, options)


def _with_the_only_class(
    ground_truth: GroundTruth, detections: Detections, options: ReadOptions, is_part: bool
) -> tuple[GroundTruth, Detections]:
    """Join inputs of which at least one gives no classes. The other must use only one, unless all count as one."""
    has_detected_classes = detections.origin.instead_of_classes is None
    lacking, other = (ground_truth, detections) if has_detected_classes else (detections, ground_truth)
    unread = lacking.origin.instead_of_classes or ()  # the columns that may hold its classes
    # A listed class without objects, such as Roboflow's parent class, counts if a column may hold the classes.
    used = range(len(other.classes)) if is_part or unread or not len(other) else np.unique(other.label).tolist()
    unread_of_other = set(map(name_key, other.origin.instead_of_classes or ()))
    shared = [title for title in unread if name_key(title) in unread_of_other]
    if (len(used) > 1 or shared) and not options.get("class_agnostic"):
        has = f"the column {quote(shared[0])} too" if shared else f"the classes {some(map(other.classes.title, used))}"
        raise InputError(
            f"{lacking.origin.name} has no column for the class, and {other.origin.name} has {has}.",
            "Give the classes in a column called class, label or category_id.",
            Phrase("To treat all classes as one, pass ", Option(class_agnostic=True), "."),
        )
    if unread and not options.get("class_agnostic"):
        notice = f"{lacking.origin.name} has no column for the class, so all its boxes count as one class."
        detections = detections.with_notice(notice, f"If one of {some(unread)} holds the class, call it class.")
    if not len(ground_truth.classes):
        ground_truth = replace(ground_truth, classes=detections.classes)
    label = used[0] if other is ground_truth and len(used) else 0
    labels = np.full(len(detections.classes), label, np.int32)
    return ground_truth, detections.with_classes(ground_truth.classes, labels)


def counts_from_one(ground_truth: GroundTruth, detections: Detections, options: ReadOptions) -> bool:
    """Tell whether results count from 1 the classes that YOLO labels count from 0, as Ultralytics does by version.

    The versions that write a `file_name` do. Without one, the results must name the number after the last class.
    """
    own, listed, numbers = detections.classes, ground_truth.classes, detections.origin.class_numbers
    is_settled = own.names is not None or any(options.get(key) is not None for key in ("class_offset", "class_map"))
    if numbers == "names_or_ids" or not listed.counts_from_zero or is_settled:
        return False
    ids = [key for key in own.ids if isinstance(key, int) and key >= 1]
    if not ids or len(ids) < len(own):
        return False
    if numbers == "ids_from_one" or listed.is_open:
        return numbers == "ids_from_one"
    if names := read_names(options):
        return max(ids) == len(names)
    # The count of a selection says nothing of the last number. A kit of version 0.1.0 shows one only by its gaps.
    return max(ids) == len(listed) and not listed.is_selection and set(listed.ids) == set(range(len(listed)))


def translate_classes(own: Catalog, classes: Catalog, options: ReadOptions) -> list[Key]:
    """Return the name or id to look up for each of the `own` classes, applying the offset, map and names in turn."""
    offset, class_map, names = options.get("class_offset"), read_class_map(options, classes), read_names(options) or []
    goes_by_name = classes.names is not None and offset is None

    if own.names is None and not (offset or names or options.get("class_map") is not None):
        return list(own.ids)

    def translate(index: int) -> Key:
        key = own.ids[index]
        if isinstance(key, int):
            key += int(offset or 0)
        if own.names is not None and own.names[index] in class_map:
            key = class_map[own.names[index]]
        elif key in class_map:
            return class_map[key]
        elif own.names is not None and goes_by_name:
            return own.names[index]
        elif isinstance(key, int) and names:
            # Text, so that a number past the list cannot pass for an id of the ground truth.
            key = names[key] if 0 <= key < len(names) else _Untranslated(f"{key} (not among the class names)")
            return class_map.get(key, key)
        elif isinstance(key, int) and options.get("class_map") == "coco80":
            return _Untranslated(f"{key} (not one of COCO's 80)")
        return key

    return list(map(translate, range(len(own))))


def _find(ground_truth: GroundTruth, wanted: list[Key], own: Catalog) -> Indices:
    """Return the ground truth's index of each wanted class, by name or else by id; or `UNKNOWN` or `AMBIGUOUS`."""
    classes = ground_truth.classes
    indices = classes.find_ids(wanted)
    if classes.names is not None and any(isinstance(key, str) for key in wanted):
        by_name = classes.find_names([key if isinstance(key, str) else "\0" for key in wanted])
        is_name = np.array([isinstance(key, str) and key not in classes.ids for key in wanted], bool)
        indices = np.where((by_name != UNKNOWN) | is_name, by_name, indices)
    for index in np.flatnonzero(indices == AMBIGUOUS).tolist():
        # Roboflow lists a parent class, without objects, that often has the name of a real one.
        namesakes = [label for label in np.unique(ground_truth.label) if classes.title(label) == wanted[index]]
        if len(namesakes) > 1:
            namesakes = [label for label in namesakes if classes.ids[label] == own.ids[index] and not own.is_open]
        indices[index] = namesakes[0] if len(namesakes) == 1 else AMBIGUOUS
    return indices


def _refuse_numbers_that_are_names(ground_truth: GroundTruth, detections: Detections, by_id: Indices) -> None:
    """Refuse a text file in which `7` can be both the class named 7 and another class with the id 7."""
    own = detections.classes
    if own.names is not None or detections.origin.class_numbers != "names_or_ids" or not len(own):
        return
    by_name = ground_truth.classes.find_names(list(map(str, own.ids)))
    if by_name.min() >= 0 and (by_name != by_id).any():
        raise InputError(
            f"the classes {some(own.ids)} can be names or ids of {ground_truth.origin.name}.",
            Phrase("Pass ", Option(class_offset=0), " if they are ids."),
            Phrase("Pass ", Option("names"), " with one name per line if they are names."),
            location=detections.origin.name,
        )


def _with_detected_classes(
    ground_truth: GroundTruth, detections: Detections, indices: Indices, is_part: bool
) -> GroundTruth:
    """Add the classes that only the detections have, unless they look like a mistake."""
    known, wanted = ground_truth.classes, detections.classes.ids
    used = range(len(indices)) if UNKNOWN not in indices else np.flatnonzero(np.bincount(detections.label)).tolist()
    new = list(dict.fromkeys(wanted[index] for index in used if indices[index] == UNKNOWN))
    new = [key for key in new if not isinstance(key, _Untranslated)]
    titles = [known.title(index) for index in range(len(known))]
    _refuse_lookalikes(titles, list(map(str, new)), ground_truth, detections)
    if not new:
        return ground_truth
    if len(known) and not is_part and all(indices[index] == UNKNOWN for index in used):
        raise InputError(
            f"{detections.origin.name} and {ground_truth.origin.name} share no class: one has {some(new)}, "
            f"the other {some(titles)}.",
            Phrase("Translate with ", Option("names"), ", ", Option("class_offset"), " or ", Option("class_map"), "."),
        )
    has_names = known.names is not None or str in map(type, new)
    classes = Catalog([*known.ids, *new], [*titles, *map(str, new)] if has_names else None, is_open=True)
    return replace(ground_truth, classes=classes).select_classes(classes.order_by_id())


def _refuse_lookalikes(titles: list[str], new: list[str], ground_truth: GroundTruth, detections: Detections) -> None:
    """Refuse two classes whose names are probably two spellings of one."""

    def problem(name: str, other: str) -> str:
        return f"the classes {quote(name)} and {quote(other)} differ only in case, width, spacing or quotes."

    seen: dict[str, str] = {}
    for name in titles:
        if (other := seen.setdefault(name_key(name, ignore=""), name)) != name:
            remedy = "Spell them alike, or make them clearly different."
            raise InputError(problem(name, other), remedy, location=ground_truth.origin.name)
    # Formats that allow no spaces write `_` in their place.
    seen = {name_key(name, ignore="_"): name for name in titles}
    for name in new:
        if (other := seen.setdefault(name_key(name.strip("\"'"), ignore="_\"'"), name)) != name:
            translate = Phrase("Translate them with ", Option("class_map"), ".")
            raise InputError(problem(name, other), "Spell them alike.", translate, location=detections.origin.name)
