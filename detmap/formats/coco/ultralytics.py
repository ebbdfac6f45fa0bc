"""Ultralytics' `predictions.json`: COCO results whose `image_id` is the picture's stem, as a number if it is one."""

import re
from dataclasses import replace

from detmap.catalog import Catalog, as_number, stem_of
from detmap.dataset import Detections
from detmap.formats.coco import reader as coco
from detmap.formats.options import Reading
from detmap.formats.source import Source

_FIRST_RECORD = re.compile(r'\s*\[\s*\{\s*"image_id":\s*"?([^",]*)"?,\s*"file_name":\s*"([^"]*)"')


def fits_detections(source: Source, reading: Reading) -> bool:
    """Recent versions write the file's name after the id. Older files are told only by ids that are not COCO's."""
    first = _FIRST_RECORD.match(source.head(reading.get("encoding")))
    return first is not None and as_number(first[1]) == as_number(stem_of(first[2]))


def read_detections(source: Source, reading: Reading) -> Detections:
    found = coco.read_detections(source, reading)
    return replace(found, images=Catalog(found.images.ids, list(map(str, found.images.ids))))
