"""Make rows refer to the images or classes of another catalog, and refuse the rows whose entry it lacks."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from detmap._utils.arrays import Indices
from detmap.data.catalog import AMBIGUOUS, UNKNOWN, Catalog, Key, folder_of, stem_of
from detmap.data.dataset import Rows
from detmap.data.options import PathLike, ReadOptions
from detmap.errors import Count, InputError, Option, Phrase, more_like_it, quote, some
from detmap.io.source import Source

_IGNORE_UNKNOWN = Phrase("To leave these rows out, pass ", Option(ignore_unknown=True), ".")
_TO_JOIN_CLASSES: list[str | Phrase] = [
    Phrase("To name class numbers, pass ", Option("names"), "."),
    Phrase("To shift them, pass ", Option("class_offset"), "."),
    Phrase("To translate classes, pass ", Option("class_map"), "."),
]


def refer_to_images(rows: Rows, images: Catalog, indices: Indices, listing: str, options: ReadOptions) -> Rows:
    """Make the rows refer to `images`, where `indices` locates each of their own. Messages call it `listing`."""
    remedies: list[str | Phrase] = ["Check that both are of the same split."]
    if images.is_open and not images.image_files:
        remedies.append(Phrase("If these are background images without label files, pass ", Option("images"), "."))
    checked = _check(rows, rows.image, rows.images, rows.origin.image_word, indices, listing, remedies, options)
    return checked.with_images(images, indices)


def refer_to_classes(
    rows: Rows, classes: Catalog, indices: Indices, listing: str, options: ReadOptions, remedy: str | None = None
) -> Rows:
    """Do for classes what `refer_to_images` does. `remedy` replaces the usual advice on an unknown class."""
    if indices.min(initial=0) >= 0:
        return rows.with_classes(classes, indices)
    known = some(f"{key}: {classes.title(index)}" for index, key in enumerate(classes.ids))
    remedies = [f"The classes there are {known}.", *_TO_JOIN_CLASSES] if remedy is None else [remedy]
    checked = _check(rows, rows.label, rows.classes, rows.origin.class_word, indices, listing, remedies, options)
    return checked.with_classes(classes, indices)


def find_images(images: Catalog, wanted: Catalog) -> Indices:
    """Find the `wanted` images by name if both catalogs have names, and otherwise by id. All go by the same rule."""
    if images.names is None:
        return images.find_ids(wanted.ids)
    if images.ids_are_file_names:
        namings = images.names, list(map(str, images.ids))
        return _more_complete(*(find_images(Catalog(images.ids, names), wanted) for names in namings))
    if wanted.names is not None and wanted.ids_are_file_names:
        return _more_complete(images.find_files(wanted.names), images.find_files(list(map(str, wanted.ids))))
    if wanted.names is not None:
        by_name = images.find_files(wanted.names)
        if UNKNOWN not in by_name:
            return by_name
        if wanted.names == wanted.ids:  # a file's stem, or a line of a list, may well be an id
            by_name = _with_flattened_paths(by_name, images, wanted.names)
            return _more_complete(by_name, images.find_ids(wanted.ids))
        return images.find_stems(wanted.ids) if wanted.names == list(map(str, wanted.ids)) else by_name
    by_id = images.find_ids(wanted.ids)
    if UNKNOWN in by_id and str in map(type, wanted.ids):
        return _more_complete(by_id, images.find_stems(wanted.ids))
    if UNKNOWN in by_id and UNKNOWN not in (by_stem := images.find_stems(wanted.ids)):
        return by_stem
    return by_id


def listed_images(images: Catalog, where: str, image_list: PathLike | Iterable[Key], encoding: str | None) -> list[int]:
    """Return the sorted indices of the images in a list or a file of ids or names. `where` names the catalog."""
    if isinstance(image_list, str | os.PathLike):
        lines = Source(image_list).read_list(encoding)
        name, wanted = os.fspath(image_list), Catalog(lines, lines)
    else:
        name, wanted = "image_list", Catalog([key.item() if hasattr(key, "item") else key for key in image_list])
    if not len(wanted):
        raise InputError(f"{name} lists no images.")
    indices = find_images(images, wanted)
    if len(strays := np.flatnonzero(indices < 0)):
        fault = "fits more than one image of" if indices[strays[0]] == AMBIGUOUS else "is not in"
        raise InputError(f"{quote(wanted.ids[strays[0]])} {fault} {where}{more_like_it(len(strays))}.", location=name)
    return sorted(set(indices.tolist()))


def _with_flattened_paths(indices: Indices, images: Catalog, names: Sequence[str]) -> Indices:
    """Find unknown names such as `day_001`, which Ultralytics and `convert` give the file for `day/001.jpg`."""
    if not any("_" in names[query] for query in np.flatnonzero(indices == UNKNOWN).tolist()):
        return indices
    flattened: dict[str, int] = {}
    for image, path in enumerate(images.image_files or [""] * len(images)):
        name = stem_of(path := path or images.title(image))
        for folder in filter(None, reversed(folder_of(path).split("/"))):
            name = f"{folder}_{name}"
            flattened[name] = AMBIGUOUS if name in flattened else image
    return np.where(indices == UNKNOWN, np.array([flattened.get(name, UNKNOWN) for name in names], np.int32), indices)


def _more_complete(first: Indices, second: Indices) -> Indices:
    return second if np.count_nonzero(second == UNKNOWN) < np.count_nonzero(first == UNKNOWN) else first


def _check(
    rows: Rows,
    column: Indices,
    own: Catalog,
    word: str,
    indices: Indices,
    listing: str,
    remedies: Sequence[str | Phrase],
    options: ReadOptions,
) -> Rows:
    """Refuse rows whose entry in `own` has a negative index, or give a notice if they are to be left out."""
    if indices.min(initial=0) >= 0:
        return rows

    def refusal(row: int, fault: str, *remedies: str | Phrase) -> InputError:
        value = (own.ids if own.names is None else own.names)[column[row]]
        return InputError(f"{word} {quote(value)} {fault}.", *remedies, location=rows.location(row))

    if len(ambiguous := np.flatnonzero(indices[column] == AMBIGUOUS)):
        raise refusal(ambiguous[0], f"fits more than one entry of {listing}", "Make the names distinct.")
    if not len(unknown := np.flatnonzero(indices[column] == UNKNOWN)):
        return rows
    if not options.get("ignore_unknown"):
        raise refusal(unknown[0], f"is not in {listing}{more_like_it(len(unknown))}", *remedies, _IGNORE_UNKNOWN)
    count = Count(len(unknown), "row")
    return rows.with_notice(Phrase("Left out ", count, f" of {rows.origin.name} whose {word} is not in {listing}."))
