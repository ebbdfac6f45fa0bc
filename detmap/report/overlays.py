"""Draw hits, false alarms and misses on the worst pictures."""

import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detmap import layout
from detmap.analysis.pairing import Pairing
from detmap.arrays import Bytes, Counts, Flags, Floats
from detmap.dataset import Annotations
from detmap.errors import counted, some
from detmap.formats.image_sizes import find_pictures
from detmap.formats.source import PathLike, Source
from detmap.rotated_boxes import RotatedBoxes

# Okabe and Ito's sky blue, vermilion and yellow, in OpenCV's order. They differ in lightness as well as in hue.
HIT, ALARM, MISS = (233, 180, 86), (0, 94, 213), (66, 228, 240)
BLACK = (0, 0, 0)
SHORTEST_SIDE = 800  # smaller pictures are enlarged until their longer side is this, to leave room for labels
MOST_LABELS = 40


class Overlay(NamedTuple):
    name: str
    tp: int
    fp: int
    fn: int
    jpeg: bytes

    def file_name(self, place: int) -> str:
        stem = re.sub(r"[^\w-]+", "_", Source(self.name.replace("\\", "/")).stem)
        return f"{place:03d}-{stem[:50]}.jpg"


class _Mark(NamedTuple):
    corners: Floats  # four points, in the picture's pixels
    colour: tuple[int, int, int]
    label: int
    suffix: str


class Painter:
    """Draws the pictures under `folder`, none larger than `longest_side`. `notices` tell of those it had to skip."""

    def __init__(self, pairing: Pairing, threshold: float, folder: PathLike, longest_side: int) -> None:
        self._pairing, self._longest_side = pairing, longest_side
        self._folder = Path(folder).resolve()
        known = pairing.truth.images.pictures or [""]  # a reader that paired them knows better where names repeat
        is_known = all(path.startswith(Source(folder).path) for path in known)
        self._paths = known if is_known else find_pictures(pairing.truth.images, Source(folder))
        self._is_shown = (pairing.matches.score >= threshold) & (pairing.is_hit | pairing.is_false)
        self._is_missed = pairing.missed_by(pairing.hits_from(threshold))
        self._skipped: dict[str, list[str]] = {}
        self._names: dict[int, tuple[str, str | None]] = {}

    @property
    def notices(self) -> list[str]:
        return [
            f"Skipped {counted(len(names), 'picture')} among the worst, {reason}: {some(names, 3)}."
            for reason, names in self._skipped.items()
        ]

    def overlays(self, images: Counts, counts: Counts) -> Iterator[Overlay]:
        """One for each of these images whose picture can be read, given the TP, FP and FN of each."""
        for image, (tp, fp, fn) in zip(images.tolist(), counts.tolist(), strict=True):
            name = self._pairing.matches.images.title(image)
            picture = self._read(self._paths[image])
            if isinstance(picture, str):
                self._skipped.setdefault(picture, []).append(name)
                continue
            drawn = cv2.imencode(".jpg", self._paint(picture, image), [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
            yield Overlay(name, tp, fp, fn, drawn.tobytes())

    def _read(self, path: str) -> Bytes | str:
        """The pixels, or the reason why there are none."""
        if not path:
            return "not found under --images"
        if not Path(path).resolve().is_relative_to(self._folder):
            return "linked to a place outside --images"
        try:  # decoded from memory, since imread cannot open every file name on Windows
            picture: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR) if Path(path).is_file() else None
        except (OSError, cv2.error):
            picture = None
        return "unreadable" if picture is None else picture

    def _paint(self, picture: Any, image: int) -> Any:
        size = np.array(picture.shape[1::-1], np.float64)
        shown = np.maximum((size * np.clip(size.max(), SHORTEST_SIDE, self._longest_side) / size.max()).round(), 1)
        smoothing = cv2.INTER_AREA if shown.max() < size.max() else cv2.INTER_CUBIC
        picture = cv2.resize(picture, shown.astype(int).tolist(), interpolation=smoothing)
        marks = self._marks(image, size, shown)
        thickness = max(round(shown.max() / 330), 2) if len(marks) <= MOST_LABELS else max(round(shown.max() / 600), 1)
        for mark in marks:
            _outline(picture, mark, thickness)
        labelled = marks if len(marks) <= MOST_LABELS else [mark for mark in marks if mark.colour != HIT]
        for mark in labelled if len(labelled) <= MOST_LABELS else ():
            name, font = self._name(mark.label)
            _label(picture, mark, name + mark.suffix, font, round(shown.max() / 48))
        return picture

    def _marks(self, image: int, size: Floats, shown: Floats) -> list[_Mark]:
        """Hits first, so that errors are drawn over them."""
        pairing, matches, truth = self._pairing, self._pairing.matches, self._pairing.truth
        if truth.boxes.is_normalized:
            size = np.ones(2)
        elif truth.image_sizes is not None and (truth.image_sizes[image] > 0).all():
            size = truth.image_sizes[image]  # the picture at hand may be a smaller copy
        found = self._is_shown & (matches.image == image)
        kinds: list[tuple[Annotations, Flags, tuple[int, int, int]]] = [
            (pairing.detections, found & pairing.is_hit, HIT),
            (truth, self._is_missed & (matches.object_image == image), MISS),
            (pairing.detections, found & ~pairing.is_hit, ALARM),
        ]
        marks = []
        for side, chosen, colour in kinds:
            rows = np.flatnonzero(chosen).astype(np.int32)
            for row, corners in zip(rows, _corners(side, rows) * (shown / size), strict=True):
                suffix = " missed" if side is truth else f" {matches.score[row]:.2f}"
                marks.append(_Mark(corners.clip(-shown, 2 * shown), colour, int(side.label[row]), suffix))
        return marks

    def _name(self, label: int) -> tuple[str, str | None]:
        """What to write for a class, and in which font: None for Pillow's own, which has little beyond ASCII."""
        if label not in self._names:
            classes = self._pairing.truth.classes
            name, font = layout.shortened(classes.title(label), 24), None
            if not name.isascii() and importlib.util.find_spec("matplotlib"):
                from detmap.report.fonts import font_with

                font = font_with(name)
            self._names[label] = (name if name.isascii() or font else f"class {label + 1}"), font
        return self._names[label]


def _corners(side: Annotations, rows: Any) -> Floats:
    """By row, corner and axis."""
    if isinstance(side.shapes, RotatedBoxes):
        return side.shapes[rows].corners.reshape(-1, 4, 2)
    boxes = side.boxes[rows].as_xywh()
    corners: Floats = boxes[:, None, :2] + boxes[:, None, 2:] * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    return corners


def _outline(picture: Any, mark: _Mark, thickness: int) -> None:
    """With a dark edge, to show on any ground. A miss is dashed, so that it differs by more than colour."""
    ring = np.vstack([mark.corners, mark.corners[:1]])
    lines = [ring]
    if mark.colour == MISS:
        counts = np.linalg.norm(np.diff(ring, axis=0), axis=1) // (8 * thickness) + 1
        sides = [np.linspace(ring[at], ring[at + 1], 2 * int(count) + 2) for at, count in enumerate(counts)]
        lines = [dash for side in sides for dash in side.reshape(-1, 2, 2)]
    points = [line.round().astype(np.int32) for line in lines]
    cv2.polylines(picture, points, False, BLACK, thickness + 2, cv2.LINE_AA)
    cv2.polylines(picture, points, False, mark.colour, thickness, cv2.LINE_AA)


def _label(picture: Any, mark: _Mark, text: str, font_path: str | None, size: int) -> None:
    """Above a detection, and at the foot of a miss, which a false alarm often covers. OpenCV writes only ASCII."""
    font = ImageFont.truetype(font_path, size) if font_path else ImageFont.load_default(size)
    height, width = picture.shape[:2]
    tag = Image.new("RGB", (min(int(font.getlength(text)) + 6, width), min(size + 4, height)), mark.colour)
    ink = "white" if mark.colour == ALARM else "black"
    ImageDraw.Draw(tag).text((3, tag.height / 2), text, ink, font, anchor="lm")
    left, top = mark.corners[:, 0].min(), mark.corners[:, 1].min() - tag.height
    top = mark.corners[:, 1].max() if mark.colour == MISS else top
    x, y = int(np.clip(left, 0, width - tag.width)), int(np.clip(top, 0, height - tag.height))
    picture[y : y + tag.height, x : x + tag.width] = np.asarray(tag)
