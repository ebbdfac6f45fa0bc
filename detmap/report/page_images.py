"""Choose the images and the crops that a page shows, within its size."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Bytes, Counts, Flags, Floats, Indices
from detmap.data.dataset import GroundTruth
from detmap.data.options import PathLike
from detmap.errors import Notice, Option, Phrase, counted
from detmap.report.outlines import frame_of

if TYPE_CHECKING:
    from detmap.report.images import ImageFolder

PAGE_BYTES, LEAST_BYTES = 10_000_000, 4_000_000  # the images get the latter, however large the rest of the page is
WHOLE_FRACTION = 0.55  # of those bytes go to whole images, and the rest to crops
LONGEST_SIDE, CROP_SIDE, QUALITY = 1_100, 160, 72
LEAST_WINDOW = 64  # the side of the smallest crop, in the frame
CROP_BYTES = 3_000  # of a small one
BOX_BYTES, SHAPE_BYTES = 50, 400  # of one detection or object
BYTES_WITHOUT_FILES = 2_000_000
UNKNOWN_SIDE = 1_000.0  # stands in for the size of an image that has normalized boxes and no file


class ImageFiles(NamedTuple):
    """Where the image files are, and how they get into a page."""

    folder: PathLike | None
    linked_from: PathLike | None  # the page's path, if it is to refer to the files instead of embedding them


class Wanted(NamedTuple):
    """The examples to show, the most wanted first."""

    image: Indices
    box: Floats  # left, top, right and bottom; NaN asks for the whole image


@dataclass
class PageImage:
    """One image of a page. A patch is a URL, and the left, top, width and height that it covers in the frame."""

    frame: Floats  # width and height
    patches: list[tuple[str, float, float, float, float]] = field(default_factory=list)
    is_whole: bool = True  # or else only its crops are examples
    scale: float = 1.0  # pixels of the whole patch per unit of the frame


class PageImages:
    """The images that a page shows. `shown` has them by their index in the ground truth, the most wanted first.

    `boxes` counts what is to be drawn in each image, and `other_bytes` is the size of the page without any image.
    If no image file can be read, the boxes are shown on blank frames.
    """

    def __init__(
        self, ground_truth: GroundTruth, wanted: Wanted, boxes: Counts, files: ImageFiles, other_bytes: int
    ) -> None:
        self._ground_truth, self._wanted = ground_truth, wanted
        self._box_bytes = (boxes + 2) * (BOX_BYTES if ground_truth.shapes is None else SHAPE_BYTES)
        self._order: list[int] = list(dict.fromkeys([*wanted.image.tolist(), *range(len(boxes))]))
        self._room = max(PAGE_BYTES - other_bytes, LEAST_BYTES)
        self._folder = None
        self.shown: dict[int, PageImage] = {}
        if files.folder is not None:
            from detmap.report.images import ImageFolder

            self._folder = folder = ImageFolder(ground_truth, files.folder)
            if files.linked_from is not None:
                self._add_links(folder, files.linked_from)
            self._add_whole_images(folder, [image for image in self._order if image not in self.shown])
            self._add_crops(folder)
        if not self.shown:
            self._add_blank_frames()

    def notices(self) -> list[str]:
        """Say which image files were skipped, and how many did not fit."""
        if self._folder is None:
            return []
        whole = [image for image, page_image in self.shown.items() if page_image.is_whole and page_image.patches]
        if len(whole) + len(self._folder.skipped) == len(self._order):
            return self._folder.notices()
        remedy = Phrase("To browse them all, pass ", Option(link_images=True), ".")
        return [*self._folder.notices(), Notice(self.summary(), remedy)]

    def summary(self) -> str:
        """Say how many of the images the page holds."""
        whole, total = sum(page_image.is_whole for page_image in self.shown.values()), len(self._order)
        crops = f", and crops of {len(self.shown) - whole:,} more" if len(self.shown) > whole else ""
        held = f"{whole:,} of {counted(total, 'image')}{crops}" if whole < total else "every image"
        has_files = any(page_image.patches for page_image in self.shown.values())
        return (
            f"The report shows {held}." if has_files else f"Without image files, the report shows the boxes of {held}."
        )

    def to_data(self) -> list[dict[str, object]]:
        names = self._ground_truth.images
        return [
            {
                "name": display.printable(names.title(image)),
                "frame": page_image.frame.tolist(),
                "patches": page_image.patches,
                "isWhole": page_image.is_whole,
            }
            for image, page_image in self.shown.items()
        ]

    def is_visible(self, images: Indices, boxes: Floats) -> Flags:
        """Mark the boxes, given in their frames as left, top, width and height, whose image or crop is in the page."""
        is_visible = np.isin(images, [image for image, page_image in self.shown.items() if page_image.is_whole])
        rows = np.flatnonzero(~is_visible)
        rows = rows[np.argsort(images[rows], kind="stable")]
        for own in np.split(rows, np.flatnonzero(np.diff(images[rows])) + 1) if len(rows) else ():
            page_image = self.shown[images[own[0]]]
            low, high = np.clip([boxes[own, :2], boxes[own, :2] + boxes[own, 2:]], 0, page_image.frame)
            for _, left, top, width, height in page_image.patches:
                is_inside = ((low >= (left - 1, top - 1)) & (high <= (left + width + 1, top + height + 1))).all(axis=1)
                is_sharp = 4 * np.maximum((high - low).max(axis=1), LEAST_WINDOW / 3) >= max(width, height)
                is_visible[own] |= is_inside & is_sharp
        return is_visible

    def _add_links(self, folder: "ImageFolder", page: PathLike) -> None:
        for image in self._order:
            if link := folder.link(image, page):
                frame = frame_of(self._ground_truth, image, link[1])
                self.shown[image] = PageImage(frame, [(link[0], 0, 0, frame[0], frame[1])])

    def _add_whole_images(self, folder: "ImageFolder", images: list[int]) -> None:
        """Embed images until their part of the room is used, or go on if all of them are likely to fit."""
        start, added = self._room, 0
        for done, image in enumerate(images):
            used = start - self._room
            if used > WHOLE_FRACTION * start and used / added * (len(images) - done) > self._room:
                return
            if (pixels := folder.read(image)) is not None:
                page_image = self._page_image(image, pixels)
                self._embed(page_image, pixels, LONGEST_SIDE, (0, 0, *page_image.frame))
                page_image.is_whole, page_image.scale = True, min(LONGEST_SIDE / page_image.frame.max(), 1)
                added += 1

    def _add_crops(self, folder: "ImageFolder") -> None:
        """Embed crops of the images that did not fit, and of objects that are too small in a reduced image."""
        boxes: dict[int, list[Floats]] = {}
        for _, (image, box) in zip(range(self._room // (2 * CROP_BYTES)), self._lacking_crops(), strict=False):
            boxes.setdefault(image, []).append(box)
        for image, own in boxes.items():
            if self._room > CROP_BYTES and (pixels := folder.read(image)) is not None:
                for box in own:
                    self._crop(self._page_image(image, pixels), pixels, box)

    def _lacking_crops(self) -> Iterable[tuple[int, Floats]]:
        for image, box in zip(self._wanted.image.tolist(), self._wanted.box, strict=True):
            if not np.isnan(box[0]) and (image not in self.shown or self._is_blurred(self.shown[image], box)):
                yield image, box

    def _is_blurred(self, page_image: PageImage, box: Floats) -> bool:
        return page_image.scale < 0.5 and self._window(page_image, box)[2] * page_image.scale < CROP_SIDE / 2

    def _window(self, page_image: PageImage, box: Floats) -> Floats:
        """Return the left, top and side of a square around a box. It is what picture.js shows of a crop."""
        corners = box.reshape(2, 2) * (page_image.frame if self._ground_truth.boxes.is_normalized else 1)
        side = max(1.5 * np.ptp(corners, axis=0).max(), LEAST_WINDOW)
        return np.append(corners.mean(axis=0) - side / 2, side)

    def _crop(self, page_image: PageImage, pixels: Bytes, box: Floats) -> None:
        window, size = self._window(page_image, box), np.array(pixels.shape[1::-1])
        low = np.floor(window[:2] * size / page_image.frame)
        high = np.ceil((window[:2] + window[2]) * size / page_image.frame)
        (left, top), (right, bottom) = np.clip([low, high], 0, size).astype(int)
        if left < right and top < bottom:
            area = np.array([left, top, right - left, bottom - top]) * np.tile(page_image.frame / size, 2)
            self._embed(page_image, pixels[top:bottom, left:right], CROP_SIDE, area.round(2))

    def _page_image(self, image: int, pixels: Bytes) -> PageImage:
        if image not in self.shown:
            frame = frame_of(self._ground_truth, image, np.array(pixels.shape[1::-1], np.float64))
            self.shown[image] = PageImage(frame, is_whole=False)
            self._room -= int(self._box_bytes[image])
        return self.shown[image]

    def _embed(self, page_image: PageImage, pixels: Bytes, longest_side: int, area: Iterable[float]) -> None:
        from detmap.report.images import as_jpeg, resized

        jpeg = as_jpeg(resized(pixels, 1, longest_side), QUALITY)
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        left, top, width, height = map(float, area)
        page_image.patches.append((url, left, top, width, height))
        self._room -= len(url)

    def _add_blank_frames(self) -> None:
        ground_truth = self._ground_truth
        extents = np.full((len(self._order), 2), UNKNOWN_SIDE if ground_truth.boxes.is_normalized else 1.0)
        np.maximum.at(extents, ground_truth.image, ground_truth.boxes.as_format("xyxy")[:, 2:])
        np.fmax.at(extents, self._wanted.image, self._wanted.box[:, 2:])
        count = np.cumsum(self._box_bytes[self._order]).searchsorted(BYTES_WITHOUT_FILES) + 1
        self.shown = {image: PageImage(frame_of(ground_truth, image, extents[image])) for image in self._order[:count]}
