"""Find the images, label files and class names of a YOLO data set, from its `data.yaml` or from its folders."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from detmap.data.catalog import Catalog
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Notice, Option, Phrase, counted, quote, some
from detmap.formats.class_names import YAML_SUFFIXES, names_in
from detmap.formats.folders import NestedFiles, images_named_by, stems_or_paths, text_files
from detmap.formats.yolo.data_yaml import DataYaml, read_data_yaml
from detmap.io.image_files import IMAGE_SUFFIXES
from detmap.io.source import Source, as_source

_ABSOLUTE = re.compile(r"([A-Za-z]:)?[/\\]")
_SPLIT_KINDS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class YoloSplit(NamedTuple):
    """The files of the split that is to be read."""

    name: str | None
    images: Catalog  # first those that have label files, in the order of `label_files`
    label_files: list[Source]
    settings: DataYaml
    notices: list[Notice]


class _Files(NamedTuple):
    labels: NestedFiles
    images: NestedFiles


def is_dataset(source: Source) -> bool:
    """Tell whether this is a `data.yaml`, or a folder laid out as a YOLO data set."""
    if not source.is_folder():
        return source.suffix in YAML_SUFFIXES
    return bool((source.folders() and _find_data_yaml(source)) or _split_folders(source.folder("labels") or source))


def find_split(source: Source, options: ReadOptions) -> YoloSplit:
    """Choose a split and find its files. Every label file and every image file stands for an image."""
    is_yaml, asked = source.suffix in YAML_SUFFIXES and not source.is_folder(), options.get("split")
    settings = read_data_yaml(source, options) if is_yaml else _settings([source] if source.folders() else [], options)
    if is_yaml or settings.splits:
        splits = list(settings.splits)
        split: str | None = _choose_split(source, splits, asked)
        parts = [_entry_files(settings, entry, options) for entry in settings.splits[str(split)]]
    else:
        folder, split, splits = _label_folder(source, asked)
        image_folder = (_swapped(folder, "labels", "images") or folder) if folder.is_folder() else None
        parts = [_folder_files(folder, image_folder, options)]
        settings = _settings(_nearby_folders(folder), options)
    images, files = _paired(parts)
    notices = []
    if alone := [file for file, path in zip(files, images.image_files or (), strict=False) if not path]:
        problem = f"There is no image file for {counted(len(alone), 'label file')}, such as {alone[0]}."
        remedy = Phrase("To score these images under every protocol, pass ", Option("image_sizes"), ".")
        notices.append(Notice(problem, *([remedy] if options.get("image_sizes") is None else [])))
    if asked is None and len({tuple(settings.splits.get(each, [each])) for each in splits}) > 1:
        notices.append(Notice(f"Read the split {quote(split)} of {source}.", _choose_among(splits)))
    return YoloSplit(split and (asked or split), images, files, settings, notices)


def _find_data_yaml(folder: Source) -> Source | None:
    files = (child for child in folder.children() if child.suffix in YAML_SUFFIXES)
    return next((file for file in files if file.stem.lower() in ("data", "dataset")), None)


def _settings(folders: list[Source], options: ReadOptions) -> DataYaml:
    """Read the first `data.yaml` or file of class names in these folders."""
    for folder in folders:
        if file := _find_data_yaml(folder):
            return read_data_yaml(file, options)
        if names := names_in(folder, options):
            return DataYaml(folder, names=names)
    return DataYaml(Source("."))


def _nearby_folders(labels: Source) -> list[Source]:
    """List the folders in which a data set may keep its class names, nearest first."""
    folder = labels if labels.is_folder() else labels.parent()
    nearby = [folder, folder.parent()]
    if "labels" in (each.name.lower() for each in nearby):
        nearby.append(nearby[1].parent())
    return [each for each in nearby if each.is_readable()]


def _choose_split(where: Source, splits: Sequence[str], asked: str | None) -> str:
    """Choose the split that was asked for, or the only one, or else validation, as Ultralytics does."""
    if asked is None and len(splits) == 1:
        return splits[0]
    wanted = asked or "val"
    if wanted in splits:
        return wanted
    if len(alike := [each for each in splits if _kind(each) and _kind(each) == _kind(wanted)]) != 1:
        raise InputError(f"{where} has no split {quote(wanted)}.", _choose_among(splits))
    return alike[0]


def _choose_among(splits: Sequence[str]) -> Phrase:
    return Phrase(Option("split"), f" chooses among its splits: {some(splits, 20) or 'none'}.")


def _kind(split: str) -> str | None:
    """Return train, val or test for a name such as `valid` or `train2017`."""
    return _SPLIT_KINDS.get(split.lower().rstrip("0123456789"))


def _label_folder(source: Source, asked: str | None) -> tuple[Source, str | None, list[str]]:
    """Return the folder of one split's label files, that split, and all the splits."""
    folder = source.folder("labels") or source
    if not (splits := _split_folders(folder)):
        return folder, asked if asked in (folder.name, folder.parent().name) else None, []
    split = _choose_split(folder, list(splits), asked)
    return splits[split], split, list(splits)


def _split_folders(folder: Source) -> dict[str, Source]:
    """Find each split's folder of labels: `labels/val`, Roboflow's `valid/labels`, or Darknet's `obj_valid_data`."""
    splits = {}
    for child in folder.folders():
        name = child.name.removeprefix("obj_").removesuffix("_data")
        if name != child.name and _kind(name):
            splits[name] = child
        elif folder.name.lower() == "labels" or (_kind(name) and child.folder("labels")):
            splits[name] = child.folder("labels") or child
    return splits if any(map(_kind, splits)) else {}


def _swapped(folder: Source, old: str, new: str) -> Source | None:
    """Change the last folder called `old` in a path to `new`, in whichever letter case exists."""
    parts = os.path.abspath(folder.path).split(os.sep)
    index = next((index for index in reversed(range(len(parts))) if parts[index].lower() == old), None)
    if index is None:
        return None
    spellings = (new, new.title(), new.upper())
    paths = (folder.joined(os.sep.join([*parts[:index], name, *parts[index + 1 :]])) for name in spellings)
    return next((each for each in paths if each.is_folder()), None)


def _folder_files(labels: Source, image_folder: Source | None, options: ReadOptions) -> _Files:
    if (given := options.get("images")) is not None:
        image_folder = as_source(given).folder(labels.name) or as_source(given)
    image_files = image_folder.walk(IMAGE_SUFFIXES) if image_folder else []
    return _Files(text_files(labels, options, {above for above, _ in image_files}), image_files)


def _entry_files(settings: DataYaml, entry: str, options: ReadOptions) -> _Files:
    """Find the files of one folder or list file that a `data.yaml` names."""
    for path in _candidate_paths(settings, entry):
        if path.suffix == ".txt" and path.exists():
            return _listed_files(path, settings, options)
        labels = _swapped(path, "images", "labels") or path.folder("labels") or path.folder()
        if labels and (files := _folder_files(labels, path.folder(), options)).labels:
            return files
    raise InputError(
        f"found no label files for {quote(entry)}.",
        "Correct the paths in that file, or give the folder of labels instead.",
        *([_choose_among(list(settings.splits))] if len(settings.splits) > 1 else []),
        location=str(settings.file),
    )


def _candidate_paths(settings: DataYaml, entry: str) -> Iterator[Source]:
    """Yield where a path may lead. Paths are often those of another machine, and Roboflow's have a stray `../`."""
    home = settings.file.parent()
    for root in (home.joined(settings.root), home.working_folder().joined(settings.root or home.path), home):
        yield root.joined(entry)
        yield root.joined(entry.removeprefix("../"))
    if _ABSOLUTE.match(entry):
        steps = entry.replace("\\", "/").strip("/").split("/")
        yield from (home.joined("/".join(steps[start:])) for start in range(len(steps) - 1))  # the split's name stays


def _listed_files(listing: Source, settings: DataYaml, options: ReadOptions) -> _Files:
    """Find the files of a list that has the path of one image file per line."""
    by_folder: dict[str, dict[str, str]] = {}  # the file names by their stems
    for line in listing.read_list(options.get("encoding")):
        folder, _, name = line.replace("\\", "/").rpartition("/")
        by_folder.setdefault(folder, {})[os.path.splitext(name)[0]] = name
    files = _Files([], [])
    for folder, names in by_folder.items():
        beside, as_written = listing.parent().joined(folder), listing.working_folder().joined(folder)
        exported = listing.parent().joined(folder.removeprefix("data/"))  # CVAT lists a folder that its export lacks
        for path in [beside, *_candidate_paths(settings, folder), as_written, exported]:
            if labels := _swapped(path, "images", "labels") or path.folder():
                break
        else:
            raise InputError(f"{listing} lists images in {quote(folder)}, for which there is no folder of labels.")
        above = f"{folder.strip('./')}/"
        image_folder = path if (given := options.get("images")) is None else as_source(given)
        files.labels.extend((above, file) for file in labels.files(".txt") if file.stem in names)
        files.images.extend((above, image_folder.joined(name)) for name in names.values())
    if not files.labels:
        raise InputError(f"found no label file for any image that {listing} lists.")
    return files


def _paired(parts: list[_Files]) -> tuple[Catalog, list[Source]]:
    """Pair label files with image files. Return the images, and the label files, whose images come first."""
    labels: NestedFiles = []
    image_files: dict[tuple[str, str], Source] = {}  # by folders and stem
    for number, part in enumerate(parts, 1):
        prefix = f"{number}/" if len(parts) > 1 else ""
        labels += [(prefix + above, file) for above, file in part.labels]
        is_flat = not any(above for above, _ in part.labels)  # then image files are paired by stem, however deep
        stems = {_composed(file.stem) for _, file in part.labels} if is_flat and part.images else set()
        for above, file in part.images:
            stem = _composed(file.stem)
            is_paired = stem in stems and (prefix, stem) not in image_files
            image_files.setdefault((prefix if is_paired else _composed(prefix + above), stem), file)
    images_named_by(labels)  # refuses two files for one image
    label_files = {(_composed(above), _composed(file.stem)): file for above, file in labels}
    if len(label_files) < len(labels):
        raise InputError(f"two label files beside {labels[0][1]} differ only in how accents are stored.", "Remove one.")
    _refuse_misnamed_labels(label_files, image_files)
    keys = list(dict.fromkeys([*label_files, *image_files]))
    names = stems_or_paths(keys)
    paths = [str(image_files.get(key, "")) for key in keys] if image_files else None
    is_open = not paths or not all(paths)
    if not paths and any(above for above, _ in keys):  # Ultralytics names its files of predictions after the folders
        paths = list(map("".join, keys))
    return Catalog(names, names, is_open=is_open, image_files=paths), list(label_files.values())


def _composed(name: str) -> str:
    """Join accents to their letters, since macOS stores them apart in file names."""
    return unicodedata.normalize("NFC", name)


def _refuse_misnamed_labels(labels: dict[tuple[str, str], Source], images: dict[tuple[str, str], Source]) -> None:
    """Refuse `A.txt` or `a.jpg.txt` for `a.jpg`: one image would get only false negatives, another false positives."""
    unlabeled = [image for key, image in images.items() if key not in labels]
    by_name = {name.casefold(): image for image in unlabeled for name in (image.stem, image.name)}
    for key, file in labels.items() if by_name else ():
        if key not in images and (image := by_name.get(file.stem.casefold())) and image.stem != file.stem:
            raise InputError(f"{file} seems to be for {image}, but must then be called {quote(image.stem + '.txt')}.")
