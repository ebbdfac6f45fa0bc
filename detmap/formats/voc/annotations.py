"""Pascal VOC XML: one file per image, in a folder or in a VOCdevkit tree.

An image is named after its file, whatever the `filename` in it says.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.data.attributes import Attribute, AttributeSource, changed_since_read
from detmap.data.attributes import fits as fits_name
from detmap.data.boxes import Boxes
from detmap.data.dataset import GroundTruth, Origin
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Option, Phrase, more_like_it, quote, some
from detmap.formats.folders import image_file_beside, images_named_by
from detmap.formats.registry import ReaderOptions, UnknownFormatError
from detmap.io.batches import Batch, run_batches
from detmap.io.keys import classes_of, coded, flags_of, is_number, refuse_value, sizes_of
from detmap.io.source import Source
from detmap.io.xml import Elements, parse_together, root_tag

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FAULTS = {
    "objects": "keeps its objects under <objects>",
    "outputs": "keeps its objects under <outputs>",
    "object/bndbox[2]": "has an object with two boxes",
}
_CLASS_FLAG = re.compile(r"\s+(-1|0|1)\Z")  # ends each line of a per-class list such as `dog_val.txt`
_YEAR = re.compile(r"voc[ _-]?20(\d\d)", re.IGNORECASE)
_USUAL_ATTRIBUTES = ("truncated", "occluded", "pose", "difficult")

_Texts = dict[str, list[str | None]]  # columns by their tags


def fits(source: Source, options: ReadOptions) -> bool:
    """Tell whether any of the first XML files has the root `annotation`."""
    files = source.files(".xml") or _annotation_files(_find_tree(source))
    return any(root_tag(file, options.get("encoding")) == "annotation" for file in files[:10])


def read_ground_truth(source: Source, options: ReaderOptions) -> GroundTruth:
    """Read a folder of XML files, or one image set of a tree."""
    files, split, tree_name = _choose_files(source, options)
    encoding, columns = options.get("encoding"), defaultdict[str, list[str | None]](list)
    file_indices, corners = [np.empty(0, np.int32)], [np.empty((0, 4))]

    def keep(part: tuple[Indices, Floats, _Texts]) -> None:
        file_indices.append(part[0])
        corners.append(part[1])
        for path, texts in part[2].items():
            columns[path] += texts

    run_batches(source, files, partial(_read_batch, source, encoding), keep)
    image = np.concatenate(file_indices)
    origin = _origin(source, files, image)
    classes, label = classes_of(coded([name or "" for name in columns["name"]]), origin, by_position=False)
    image_files = list(map(image_file_beside, files, columns["filename"]))
    images = replace(images_named_by([("", file) for file in files]), image_files=image_files)
    read_attributes = partial(_read_attributes, source, files, image, columns["folder"], encoding)
    return GroundTruth(
        origin=origin,
        images=images,
        attribute_sources=(AttributeSource(read_attributes, images),),
        classes=classes,
        image=image,
        label=label,
        boxes=Boxes(np.concatenate(corners), options.get("gt_box_format") or "xyxy"),
        is_crowd=np.zeros(len(image), bool),
        is_difficult=flags_of(coded(columns["difficult"]), origin, "difficult"),
        image_sizes=np.column_stack([sizes_of(columns["size/width"]), sizes_of(columns["size/height"])]),
        split=split,
        default_protocol=_default_protocol(tree_name, columns["folder"]),
    )


def _find_tree(source: Source) -> Source | None:
    """Find the folder that holds `Annotations`, at or just below `source`."""
    if source.folder("Annotations"):
        return source
    devkit = source.folder("VOCdevkit") or source
    years = [child for child in devkit.folders() if child.folder("Annotations")]
    if len(years) > 1:
        raise InputError(f"{devkit} holds {some(year.name for year in years)}.", "Give one of those folders.")
    return years[0] if years else None


def _annotation_files(tree: Source | None) -> list[Source]:
    return (tree.folder("Annotations") or tree).files(".xml") if tree else []


def _choose_files(source: Source, options: ReaderOptions) -> tuple[list[Source], str | None, str]:
    """Return the files to read, their image set, and the name of their tree.

    A tree needs its set named, unless it has only one. Its `Annotations` folder by itself means every file.
    """
    own, encoding = source.files(".xml"), options.get("encoding")
    if own and source.name.lower() != "annotations":
        return own, None, ""
    if (tree := source.parent() if own else _find_tree(source)) is None:
        return [], None, ""
    files, sets = own or _annotation_files(tree), _image_sets(tree, encoding)
    implied = options.get("detections_split")
    split = options.get("split") or (implied if implied in sets else None)
    if split is None and not own and sets:
        if len(sets) > 1:
            problem = f"{tree} has the image sets {some(sets, 20)}."
            raise InputError(problem, Phrase("Choose one with ", Option("split"), "."))
        (split,) = sets
    if split is None:
        return files, None, tree.name
    if split not in sets:
        raise InputError(f"{tree} has no image set {quote(split)}. Its sets are: {some(sets, 20) or 'none'}.")
    by_stem, stems = {file.stem: file for file in files}, dict.fromkeys(sets[split].read_list(encoding))
    if missing := [stem for stem in stems if stem not in by_stem]:
        raise InputError(f"{sets[split]} lists {quote(missing[0])}, which has no XML file{more_like_it(len(missing))}.")
    return [by_stem[stem] for stem in stems], split, tree.name


def _image_sets(tree: Source, encoding: str | None) -> dict[str, Source]:
    """Return the list file of each image set, without the per-class lists."""
    folder = tree.folder("ImageSets", "Main") or tree.folder("ImageSets")

    def is_per_class(file: Source) -> bool:
        return "_" in file.stem and all(map(_CLASS_FLAG.search, file.read_list(encoding)[:10]))

    return {file.stem: file for file in folder.files(".txt") if not is_per_class(file)} if folder else {}


def _default_protocol(tree_name: str, folders: Iterable[str | None]) -> str:
    """Choose by the year in the tree's name, or else in every annotation's `<folder>`. Until 2009, AP has 11 points."""
    years = [_YEAR.search(name or "") for name in ([tree_name] if _YEAR.search(tree_name) else set(folders))]
    return "voc07" if years and all(year and year[1] in ("07", "08", "09") for year in years) else "voc12"


def _read_batch(source: Source, encoding: str | None, batch: Batch) -> tuple[Indices, Floats, _Texts]:
    """Return each object's file and corners, and the texts of the files and of the objects."""
    roots, objects = _parse(source, batch, encoding)
    file = objects.parents_among(roots)
    origin = _origin(source, batch.files, file)
    corners = np.column_stack([_numbers(objects.texts(f"bndbox/{tag}"), tag, origin) for tag in _CORNERS])
    texts = {path: roots.texts(path) for path in ("filename", "folder", "size/width", "size/height")}
    return file + batch.first, corners, texts | {tag: objects.texts(tag) for tag in ("name", "difficult")}


def _read_attributes(
    source: Source,
    files: Sequence[Source],
    image: Indices,
    folders: Iterable[str | None],
    encoding: str | None,
    name: str | None,
) -> Iterator[Attribute]:
    """Read the files again for the other tags of their objects, and for the `attributes` that CVAT adds."""
    yield Attribute.of("folder", "image", folders)
    if name is not None and not any(fits_name(f"object.{tag}", name) for tag in _USUAL_ATTRIBUTES):
        return  # the full list has the others
    columns: _Texts = defaultdict(lambda: [None] * len(image))

    def add_objects(batch: Batch) -> None:
        first, end = np.searchsorted(image, [batch.first, batch.first + len(batch.files)]).tolist()
        if len(objects := _parse(source, batch, encoding)[1].all) != end - first:
            raise changed_since_read(str(source))
        for row, element in enumerate(objects, first):
            for child in element:
                if child.tag == "attributes":
                    for each in child:
                        columns[f"attributes.{each.findtext('name')}"][row] = each.findtext("value")
                elif child.tag not in ("name", "bndbox") and not len(child):
                    columns[child.tag][row] = child.text

    run_batches(source, files, lambda batch: batch, add_objects)
    yield from (Attribute.of(tag, "object", texts) for tag, texts in columns.items())


def _parse(source: Source, batch: Batch, encoding: str | None) -> tuple[Elements, Elements]:
    """Return the roots of the files, and their objects. An object's parts are not among those."""
    tree = parse_together(batch, encoding)
    roots = Elements(tree, "file/*")
    for file, root in zip(batch.files, roots.all, strict=True):
        if root.tag != "annotation":
            error = UnknownFormatError if file is source else InputError
            raise error(f"{file} is not a VOC annotation: its root is {quote(root.tag)}, not 'annotation'.")
    for path, fault in _FAULTS.items():
        if faulty := Elements(tree, f"file[*/{path}]").all:
            file = batch.files[tree.index(faulty[0])]
            raise InputError(f"{file} {fault}, which is not VOC.", "Export it as Pascal VOC.")
    return roots, Elements(tree, "file/*/object")


def _origin(source: Source, files: Sequence[Source], file: Indices) -> Origin:
    """Return an origin that numbers the objects within each file, given the index of each object's file."""
    number = (np.arange(len(file)) - np.searchsorted(file, file) + 1).astype(np.int32)
    return Origin(str(source), "object", list(map(str, files)), file, number, box_word="bndbox")


def _numbers(texts: list[str | None], word: str, origin: Origin) -> Floats:
    try:
        return np.fromiter(map(float, texts), np.float64, len(texts))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        column = coded(texts)
        code = next(code for code, text in enumerate(column.values) if not is_number((text or "").strip()))
        refuse_value(column, code, origin, word, "Every object needs a bndbox of four numbers like 12.5.")
