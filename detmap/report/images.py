"""Find the image files of a ground truth, and read them as they were labeled."""

import os
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

import cv2
import numpy as np

from detmap._utils.arrays import Bytes, Floats
from detmap.data.dataset import GroundTruth
from detmap.data.options import PathLike
from detmap.errors import InputError, Notice, Option, Phrase, counted, some
from detmap.formats.image_sizes import find_image_files
from detmap.io.image_files import read_image_sizes
from detmap.io.source import as_source

_SHOWN_BY_BROWSERS = (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".webp")


class ImageFolder:
    """The image files under `folder`. An image is given by its index in the ground truth."""

    def __init__(self, ground_truth: GroundTruth, folder: PathLike) -> None:
        self._ground_truth, self._folder = ground_truth, Path(folder).resolve()
        # If the reader paired the images with files in this folder, use those: they are right even if names repeat.
        known = ground_truth.images.image_files or [""]
        self._files = as_source(folder)  # if it is a zip, this keeps it open
        is_known = all(path.startswith(self._files.path) for path in known)
        self._paths = known if is_known else find_image_files(ground_truth.images, self._files)
        self.skipped: dict[int, str | Phrase] = {}  # the reason for each

    def notices(self) -> list[str]:
        """Say which images have been skipped so far."""
        names: dict[str | Phrase, list[str]] = {}
        for image, reason in self.skipped.items():
            names.setdefault(reason, []).append(self._ground_truth.images.title(image))
        return [
            Notice(Phrase(f"Skipped {counted(len(each), 'image')}, ", reason, f" ({some(each, 3)})."))
            for reason, each in names.items()
        ]

    def read(self, image: int) -> Bytes | None:
        """Return the pixels as BGR, or None if the image has to be skipped."""
        pixels = self._pixels_or_reason(image)
        if isinstance(pixels, np.ndarray):
            return pixels
        self.skipped[image] = pixels
        return None

    def link(self, image: int, page: PathLike) -> tuple[str, Floats] | None:
        """Return the file's URL relative to a page, and its size. None if a browser would not show it as labeled."""
        path = self._paths[image]
        if not (path.lower().endswith(_SHOWN_BY_BROWSERS) and os.path.isfile(path) and self._is_inside(path)):
            return None
        size = read_image_sizes([path])[0]
        if (
            np.isnan(size).any()
            or not self._fits(image, size)
            or Path(path).resolve().drive != Path(page).resolve().drive
        ):
            return None
        relative = os.path.relpath(os.path.abspath(path), os.path.dirname(os.path.abspath(page)))
        return quote(os.fsencode(Path(relative).as_posix())), size

    def _pixels_or_reason(self, image: int) -> Bytes | str | Phrase:
        if not (path := self._paths[image]):
            return Phrase("not found under ", Option("images"))
        if not self._is_inside(path):
            return Phrase("linked to a file outside ", Option("images"))
        # Most labeling tools apply the EXIF orientation, but some show the image as it is stored.
        for orientation in (0, cv2.IMREAD_IGNORE_ORIENTATION):
            if (pixels := _decoded(path, orientation)) is None:
                return "unreadable"
            if self._fits(image, size_of(pixels)):
                return pixels
        return "with another aspect ratio than in the ground truth"

    def _is_inside(self, path: str) -> bool:
        return Path(path).resolve().is_relative_to(self._folder)

    def _fits(self, image: int, size: Floats) -> bool:
        labeled = self._ground_truth.image_sizes
        if labeled is None or not (labeled[image] > 0).all():
            return True
        return bool(np.isclose(size[0] / size[1], labeled[image, 0] / labeled[image, 1], rtol=0.02))


def size_of(pixels: Bytes) -> Floats:
    """Return the width and the height."""
    return np.array(pixels.shape[1::-1], np.float64)


def resized(pixels: Bytes, least: int, most: int) -> Bytes:
    """Scale an image until its longer side has from `least` to `most` pixels."""
    size = size_of(pixels)
    shown = np.maximum((size * np.clip(size.max(), least, most) / size.max()).round(), 1)
    smoothing = cv2.INTER_AREA if shown.max() < size.max() else cv2.INTER_CUBIC
    scaled: Any = cv2.resize(pixels, shown.astype(int).tolist(), interpolation=smoothing)
    return cast("Bytes", scaled)


def as_jpeg(pixels: Bytes, quality: int) -> bytes:
    return bytes(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1])


def _decoded(path: str, flags: int) -> Bytes | None:
    """Decode an image file from memory, since `imread` cannot open every file name on Windows."""
    try:
        data = np.frombuffer(file.read_bytes() if (file := as_source(path)).stamp() else b"", np.uint8)
        pixels: Any = cv2.imdecode(data, cv2.IMREAD_COLOR | flags)
    except (InputError, cv2.error):
        return None
    return cast("Bytes | None", pixels)
