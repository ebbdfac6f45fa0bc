"""Read a ground truth or detections in any format, validate them, and refuse options that would have no effect."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

from detmap.data.dataset import Annotations, Detections, GroundTruth, Rows
from detmap.data.options import PathLike, ReadOptions
from detmap.data.shapes import column_type
from detmap.data.validation import validate_detections, validate_ground_truth, without_scores
from detmap.errors import InputError, Option, Phrase, quote, some
from detmap.formats import registry
from detmap.formats.class_names import read_names, with_names
from detmap.formats.lookup import listed_images
from detmap.formats.registry import DETECTIONS, GROUND_TRUTH, InputRole, ReaderOptions
from detmap.io.source import Source, as_source


class Array(Protocol):
    """A NumPy array, a tensor, a data frame, an Arrow table, or a data set of Hugging Face."""

    @property
    def shape(self) -> Sequence[int]: ...


class DetectionDataset(Protocol):
    """A data set of supervision."""

    @property
    def image_paths(self) -> object: ...


# An iterable holds records, rows, or one object per image. Such an object is known only by its attributes.
_Input = PathLike | Source | Mapping[Any, Any] | Iterable[object] | Array | DetectionDataset
GroundTruthLike = GroundTruth | _Input
DetectionsLike = Detections | _Input


def load_ground_truth(
    source: GroundTruthLike, options: ReadOptions, detections_split: str | None = None, *, is_strict: bool = False
) -> GroundTruth:
    """Read a ground truth, or complete one that was read before, and keep only the images of `image_list`.

    `detections_split` is the image set that the detections' files are named after. For `is_strict`, see
    `load_detections`.
    """
    if isinstance(source, GroundTruth):
        _refuse_late_options(source, GROUND_TRUTH, options)
        ground_truth = _completed(source, options)
        if (len(ground_truth.images), len(ground_truth.classes)) != (len(source.images), len(source.classes)):
            ground_truth = ground_truth.in_order()
    else:
        ground_truth = _completed(_read_ground_truth(source, options, detections_split, is_strict), options).in_order()
    if (image_list := options.get("image_list")) is None:
        return ground_truth
    listed = listed_images(ground_truth.images, ground_truth.origin.name, image_list, options.get("encoding"))
    return replace(ground_truth.select_images(listed), all_images=ground_truth.all_images or ground_truth.images)


def load_detections(
    source: DetectionsLike, options: ReadOptions, ground_truth: object = None, *, is_strict: bool = False
) -> Detections:
    """Read detections, or check those that were read before. `ground_truth` is the other input, if it is known.

    With `is_strict`, an option that the format would drop is refused. A competition does without, since its settings
    must serve submissions in any format.
    """
    if isinstance(source, Detections):
        _refuse_late_options(source, DETECTIONS, options)
        if (iou_type := options.get("iou_type")) and column_type(iou_type) in source.unread_shapes:
            problem = f"{source.origin.name} was read without the shapes that are to be scored."
            raise InputError(problem, Phrase("Pass ", Option(iou_type=iou_type), " to read_detections too."))
        return source
    for_reader: ReaderOptions = {**options, "detections_split": None, "ground_truth": ground_truth}
    detections = _read(source, DETECTIONS, for_reader, is_strict)
    if options.get("no_scores"):
        detections = without_scores(detections)
    validate_detections(detections)
    return _in_units(detections, options.get("normalized"))


def refuse_unused_options(options: ReadOptions, *inputs: Annotations) -> None:
    """Refuse `split` and `names`, which can serve either input, if they serve none of these."""
    where = " and ".join(each.origin.name for each in inputs)
    if (split := options.get("split")) is not None and all(each.split != split for each in inputs):
        problem = Phrase(Option("split"), f" is {quote(split)}, but there is no such image set in {where}.")
        raise InputError(problem, Phrase("To use only some images, pass ", Option("image_list"), "."))
    if options.get("names") is None or options.get("class_offset") is not None:
        return
    if any(each.classes.names is None for each in inputs):
        if not any(isinstance(each, GroundTruth) for each in inputs):
            problem = Phrase(Option("names"), " takes effect only when the detections are joined to a ground truth.")
            raise InputError(problem, "Pass it to the call that scores them.")
        return
    names = set(read_names(options) or ())
    if not any(names.issuperset(each.classes.names or ()) for each in inputs):  # a list that agrees does no harm
        problem = Phrase(Option("names"), f" would have no effect: the classes of {where} have names of their own.")
        raise InputError(problem, "Leave it out.")


def _read_ground_truth(
    source: _Input, options: ReadOptions, detections_split: str | None, is_strict: bool
) -> GroundTruth:
    split = None
    if isinstance(source, str | os.PathLike | Source) and (folder := as_source(source)).is_folder():
        from detmap.formats.splits import split_within

        source, split = split_within(folder, options)
    for_reader: ReaderOptions = {**options, "detections_split": detections_split, "ground_truth": None}
    ground_truth = _read(source, GROUND_TRUTH, for_reader, is_strict)
    validate_ground_truth(ground_truth)
    return _in_units(replace(ground_truth, split=split) if split else ground_truth, options.get("gt_normalized"))


def _read(given: object, role: InputRole[Rows], options: ReaderOptions, is_strict: bool) -> Rows:
    """Recognize the format of an input, and call its reader."""
    if iou_type := options.get("iou_type"):
        options = {**options, "iou_type": column_type(iou_type)}
    is_path = isinstance(given, str | os.PathLike | Source)
    # A reader that lists a kind of object among its inputs takes the object in place of a `Source`.
    source = as_source(given) if isinstance(given, str | os.PathLike) else cast(Source, given)
    name = None if is_path else _format_in_memory(source, role, options, is_strict)
    try:
        if name is None:
            name, source = registry.recognize(source, role, options)
        rows = role.readers[name].read(source, options)
    except InputError as error:
        from detmap.formats.foreign import other_format_error

        raise other_format_error(error, source, role, options) or error from None
    is_plain_text = isinstance(rows, Detections) and rows.score_column is not None  # as DOTA's task 2 is
    if "box_format" not in role.readers[name].honors and not is_plain_text:
        rows = replace(rows, origin=replace(rows.origin, has_fixed_box_format=True))
    if is_strict:
        _refuse_dropped_options(rows, name, role, options)
    return _noting_unread_folders(rows, source) if is_path else rows


def _format_in_memory(data: Source, role: InputRole[Rows], options: ReadOptions, is_strict: bool) -> str:
    if isinstance(data, Mapping) and hasattr(data, "column_names"):  # Hugging Face's DatasetDict
        raise InputError(f"the data set has the splits {some(data)}.", 'Give one of them, as in data["test"].')
    kind, named = _kind_of(data), registry.named_format(role, options)
    if named is not None and kind in role.readers[named].inputs:
        return named
    if (name := registry.fitting_format(data, registry.readers_of({kind}, role), role, options)) is None:
        raise InputError(
            f"the ground truth is a {type(data).__name__}, but must be a path, a COCO dict or a data frame."
        )
    if named is not None and is_strict:
        option = Option(**{role.format_option: named})
        raise InputError(Phrase(option, f" does not apply to {kind}, whose format is {name}."), "Leave it out.")
    return name


def _kind_of(data: object) -> str:
    """Return the kind of an object in memory. A data frame whose columns have no names counts as an array."""
    if isinstance(data, Mapping) or (isinstance(data, list | tuple) and data and isinstance(data[0], Mapping)):
        return registry.DICTS
    columns = getattr(data, "column_names", getattr(data, "columns", ()))
    return registry.FRAME if any(isinstance(name, str) for name in columns) else registry.ARRAY


def _refuse_dropped_options(rows: Rows, name: str, role: InputRole[Rows], options: ReadOptions) -> None:
    """Refuse an option that the format's reader does not honor, unless it says how the rows were read anyway."""
    reader, as_read = role.readers[name], dict[str, str | None]()
    if "box_format" not in reader.honors:
        as_read[role.box_format_option] = rows.boxes.box_format
    if "score_column" not in reader.honors and isinstance(rows, Detections):
        as_read["score_column"] = rows.score_column or reader.score_column
    for option, value in as_read.items():
        if (given := options.get(option)) not in (None, value):
            problem = Phrase(Option(**{option: given}), f" does not apply to the format {name}.")
            raise InputError(problem, "Leave it out.", location=rows.origin.name)


def _refuse_late_options(rows: Rows, role: InputRole[Rows], options: ReadOptions) -> None:
    """Refuse options that contradict how rows were read earlier."""
    as_read = {role.box_format_option: rows.boxes.box_format, role.normalized_option: rows.boxes.is_normalized}
    for option, value in as_read.items():
        if options.get(option) not in (None, value):
            earlier = Option(**{option: value})
            problem = Phrase(f"{rows.origin.name} was read with ", earlier, ", which cannot change now.")
            raise InputError(problem, Phrase("Pass ", Option(option), " to the call that reads it."))


def _completed(ground_truth: GroundTruth, options: ReadOptions) -> GroundTruth:
    """Add what other files say of the classes and images."""
    ground_truth = with_names(ground_truth, options)
    if options.get("image_labels") is not None or options.get("hierarchy") is not None:
        from detmap.formats.openimages import with_labels_and_hierarchy

        ground_truth = with_labels_and_hierarchy(ground_truth, options)
    has_unmeasured_files = ground_truth.images.image_files and ground_truth.image_sizes is None
    if has_unmeasured_files or options.get("images") is not None or options.get("image_sizes") is not None:
        from detmap.formats.image_sizes import with_sizes

        ground_truth = with_sizes(ground_truth, options)
    return ground_truth


def _noting_unread_folders(rows: Rows, source: Source) -> Rows:
    """Give a notice on the folders among the files. They were skipped as backups, but may be parts of the data."""
    files = rows.origin.files
    if not files or not (folders := source.folders()):
        return rows
    read, suffix = set(map(os.path.dirname, files)), Source(files[0]).suffix
    if os.path.dirname(folders[0].path) not in read:
        return rows
    if unread := [folder.name for folder in folders if folder.path not in read and folder.files(suffix)]:
        return rows.with_notice(f"Skipped the {suffix} files in these folders of {source}: {some(unread)}.")
    return rows


def _in_units(rows: Rows, is_normalized: bool | None) -> Rows:
    return rows if is_normalized is None else rows.as_normalized(is_normalized)
