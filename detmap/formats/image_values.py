"""Tables that give each image a value, such as its size, its fold or its group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.data.attributes import Attribute, AttributeSource
from detmap.data.catalog import AMBIGUOUS, UNKNOWN, Catalog
from detmap.data.dataset import GroundTruth, Origin
from detmap.errors import InputError, Option, Phrase, counted, more_like_it, quote, some
from detmap.formats.box_table import IMAGE_HEIGHTS, IMAGE_IDS, IMAGE_NAMES, IMAGE_WIDTHS, image_sizes_of, images_of
from detmap.formats.lookup import find_images
from detmap.formats.table_attributes import per_image, read_attributes
from detmap.io.labels import Labels, labels_in, spelled_alike
from detmap.io.table import Columns, Table, TableLike, open_table


def read_size_table(source: object, encoding: str | None) -> tuple[Catalog, Floats]:
    """Return the images of a table, and the width and height of each. A repeated row counts once."""
    table = open_table(cast(TableLike, source), encoding, expected=["width", "height"], name="the table of image sizes")
    name, key = table.find(*IMAGE_NAMES, "name"), table.find(*IMAGE_IDS, "id")
    width, height = table.find(*IMAGE_WIDTHS, "width", "w"), table.find(*IMAGE_HEIGHTS, "height", "h")
    if not ((name or key) and width and height):
        header = some(table.header, 20)
        raise InputError(f"{table.name} must have a header with file_name, width and height, but has {header}.")
    columns = table.read(text=list(filter(None, [name, key])), numbers=[width, height])
    images, image = images_of(columns, name, key)
    sizes = image_sizes_of(columns, [width, height], images, image)
    if len(unusable := np.flatnonzero(np.isnan(sizes.sum(axis=1)))):
        raise InputError(f"the size of {quote(images.title(unusable[0]))} must be above zero.", location=table.name)
    return images, sizes


def read_per_image(source: object, column: str, images: Catalog, encoding: str | None, may_have_more: bool) -> Labels:
    """Return the value of each of `images`, from a table with that `column`, or from a dict by image id or name.

    With `may_have_more`, the rows of other images are skipped.
    """
    if hasattr(source, "to_columns"):  # what `split` returns
        source = dict(zip(*source.to_columns(), strict=True))
    elif isinstance(source, Mapping) and column not in source:
        source = {"image": list(source), column: list(source.values())}
    expected = [column, *IMAGE_NAMES, *IMAGE_IDS]
    table = open_table(cast(TableLike, source), encoding, expected=expected, name=f"the {column}s")
    keys = _key_columns(table)
    columns = table.read([*keys, column], may_be_empty=keys[:-1])
    image = _image_of_each_row(columns, keys, images, may_have_more)
    (values,) = spelled_alike(labels_in(columns, column))
    by_row = Attribute(column, "image", values.codes, values.words)
    codes = _one_per_image(by_row, column, image, images, columns.origin).codes
    if len(lacking := np.flatnonzero(codes < 0)):
        title = quote(images.title(lacking[0]))
        raise InputError(
            f"{table.name} gives no {column} for the image {title}{more_like_it(len(lacking))}.",
            "Every image needs one.",
            Phrase("To use only some images, pass ", Option("image_list"), "."),
        )
    used, new_codes = np.unique(codes, return_inverse=True)
    return values._replace(codes=new_codes.astype(np.int32), words=[values.words[code] for code in used])


def with_metadata(ground_truth: GroundTruth, source: object, encoding: str | None) -> GroundTruth:
    """Add the columns of a table with a row per image as attributes. The rows of other images are skipped."""
    table = open_table(cast(TableLike, source), encoding, expected=[*IMAGE_NAMES, *IMAGE_IDS], name="the metadata")
    keys, images = _key_columns(table), ground_truth.all_images or ground_truth.images
    columns = table.read(keys, may_be_empty=keys[:-1])
    image = _image_of_each_row(columns, keys, images, may_have_more=True)
    if not (image >= 0).any():
        examples = some(columns.coded[keys[0]].values, 3) or "none"
        problem = f"{table.name} has no row for any image of the ground truth, such as {quote(images.title(0))}."
        raise InputError(problem, f"Its images: {examples}.")
    by_row = read_attributes(table, keys, "image", None)
    attributes = [_one_per_image(each, quote(each.name), image, images, columns.origin) for each in by_row]
    if lacking := int(np.count_nonzero(~np.isin(images.find_ids(ground_truth.images.ids), image))):
        ground_truth = ground_truth.with_notice(f"{table.name} has no row for {counted(lacking, 'image')}.")
    sources = (*ground_truth.attribute_sources, AttributeSource.of(attributes, images))
    return replace(ground_truth, attribute_sources=sources)


def _one_per_image(by_row: Attribute, title: str, image: Indices, images: Catalog, origin: Origin) -> Attribute:
    """Give each image the value of its rows, where row i is of `image[i]`, and refuse rows that disagree."""
    attribute, clashes = per_image(by_row, image, len(images))
    if len(clashes):
        problem = f"{quote(images.title(image[clashes[0]]))} has another {title} further down."
        raise InputError(problem, "Keep one row per image.", location=origin.location(clashes[0]))
    return attribute


def _key_columns(table: Table) -> list[str]:
    """Return the column of image names, that of ids, or both."""
    if not (keys := list(filter(None, [table.find(*IMAGE_NAMES), table.find(*IMAGE_IDS, "id")]))):
        raise InputError(f"{table.name} needs a column image or image_id. Its columns: {some(table.header, 20)}.")
    return keys


def _image_of_each_row(columns: Columns, keys: list[str], images: Catalog, may_have_more: bool) -> Indices:
    """Find each row's image by its name, and by the id beside it only where the name cannot tell."""
    codes, words = columns.coded[keys[0]]
    image = np.append(find_images(images, Catalog(words, words)), np.int32(AMBIGUOUS))[codes]
    if len(keys) > 1:
        codes, words = columns.coded[keys[1]]
        image = np.where((image == AMBIGUOUS) | (images.names is None), images.find_ids(words)[codes], image)
    if len(strays := np.flatnonzero(image == AMBIGUOUS if may_have_more else image < 0)):
        row = strays[0]
        name = quote(next(filter(None, (columns.coded[key].tolist()[row] for key in keys))))
        fault = "is not in" if image[row] == UNKNOWN else "fits several images of"
        problem = f"{name} {fault} the ground truth{more_like_it(len(strays))}."
        raise InputError(problem, location=columns.origin.location(row))
    return image
