"""Draw true positives, false positives and false negatives on the worst images."""

import importlib.util
import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detmap._utils import display
from detmap._utils.arrays import Bytes, Flags, Floats, Indices
from detmap.analysis.image_metrics import worst_indices
from detmap.analysis.pairing import Pairing, rows_of
from detmap.data.dataset import Annotations
from detmap.io.source import Source
from detmap.report.images import ImageFolder, as_jpeg, resized, size_of
from detmap.report.outlines import Outline, frame_of, outlines_of

# Okabe and Ito's sky blue, vermilion, yellow and purple, as BGR. They differ in lightness as well as in hue.
TP_COLOR, FP_COLOR, FN_COLOR, MIXED_COLOR = (233, 180, 86), (0, 94, 213), (66, 228, 240), (167, 121, 204)
OBJECT_COLOR, BLACK = (255, 255, 255), (0, 0, 0)
LONGEST_SIDE = 4_000
LEAST_SIDE = 800  # a smaller image is enlarged until its longer side has this many pixels, to leave room for labels
MOST_UNCLUTTERED = 15  # with more boxes, the true positives are drawn thin and without labels
MOST_LABELS = 40
LABEL_OPACITY = 0.8

Color = tuple[int, int, int]


class _Drawing(NamedTuple):
    """One detection or object to draw."""

    lines: Outline  # in the pixels of the overlay
    color: Color
    labels: list[int]  # the classes to name: none, one, or the true one and the predicted one
    suffix: str


def overlays(pairing: Pairing, folder: ImageFolder) -> Iterator[tuple[str, bytes]]:
    """Yield the file name and the JPEG of each image that has errors and can be read, the worst first."""
    worst, rank = worst_indices(pairing.matches, pairing.sweeps, pairing.threshold)[0], 0
    for image in worst.tolist():
        if (pixels := folder.read(image)) is not None:
            stem, rank = Source(pairing.matches.images.title(image).replace("\\", "/")).stem, rank + 1
            name = re.sub(r"[^\w-]+", "_", stem)[:50]
            yield f"{rank:03d}-{name}.jpg", as_jpeg(_paint(pairing, image, pixels), 88)


def _paint(pairing: Pairing, image: int, pixels: Bytes) -> Bytes:
    ground_truth = pairing.ground_truth
    frame = np.ones(2) if ground_truth.boxes.is_normalized else frame_of(ground_truth, image, size_of(pixels))
    pixels = resized(pixels, LEAST_SIDE, LONGEST_SIDE)
    shown = size_of(pixels)
    drawings = list(_drawings(pairing, image, frame, shown))
    labeled = [drawing for drawing in reversed(drawings) if drawing.labels]
    is_crowded = len(labeled) > MOST_UNCLUTTERED
    thickness = max(round(shown.max() / 300), 2)
    for drawing in drawings:
        is_faint = drawing.color == OBJECT_COLOR or (is_crowded and drawing.color == TP_COLOR)
        _outline(pixels, drawing, max(thickness // 2, 1) if is_faint else thickness, has_edge=not is_faint)
    labeled = [drawing for drawing in labeled if drawing.color != TP_COLOR or not is_crowded]
    is_covered = np.zeros(pixels.shape[:2], bool)
    for drawing in labeled if len(labeled) <= MOST_LABELS else ():
        names, fonts = zip(*(_name(pairing.matches.classes.title(at), at) for at in drawing.labels), strict=True)
        font = next(filter(None, fonts), None)
        tag = _tag(" -> ".join(names) + drawing.suffix, drawing.color, font, round(shown.max() / 55))
        _paste(pixels, tag, drawing, is_covered)
    return pixels


def _drawings(pairing: Pairing, image: int, frame: Floats, shown: Floats) -> Iterator[_Drawing]:
    """Yield what to draw, in order. False negatives come last, since their dashes let other lines show."""
    ground_truth, detections, matches = pairing.ground_truth, pairing.detections, pairing.matches
    found, mixed = (
        pairs.where(matches.image[pairs.detection] == image) for pairs in (pairing.true_positives, pairing.confusions)
    )
    is_false_positive, is_missed = pairing.unconfused()
    false = rows_of(is_false_positive & (matches.image == image))
    missed = rows_of(is_missed & (matches.object_image == image))
    true_label, predicted = matches.object_label, matches.label
    kinds: list[tuple[Annotations, Indices, Color, list[Indices]]] = [
        (ground_truth, np.append(found.object, mixed.object), OBJECT_COLOR, []),
        (detections, found.detection, TP_COLOR, [predicted[found.detection]]),
        (detections, false, FP_COLOR, [predicted[false]]),
        (detections, mixed.detection, MIXED_COLOR, [true_label[mixed.object], predicted[mixed.detection]]),
        (ground_truth, missed, FN_COLOR, [true_label[missed]]),
    ]
    for annotations, rows, color, labels in kinds:
        for at, outline in enumerate(outlines_of(annotations, rows)):
            lines = [(line * shown / frame).clip(-shown, 2 * shown) for line in outline]
            suffix = " (missed)" if annotations is ground_truth else f" {matches.score[rows[at]]:.2f}"
            yield _Drawing(lines, color, [int(column[at]) for column in labels], suffix)


@cache
def _name(title: str, label: int) -> tuple[str, str | None]:
    """Return a class's text and its font file. None stands for Pillow's font, which has little beyond ASCII."""
    name, font = display.shortened(title, 24), None
    if not name.isascii() and importlib.util.find_spec("matplotlib"):
        from detmap.report.fonts import font_with

        font = font_with(name)
    return (name if name.isascii() or font else f"class {label + 1}"), font


def _dashes(line: Floats, period: int) -> list[Floats]:
    """Cut a line into dashes that follow its bends."""
    along = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    stops = np.linspace(0, along[-1], 8 * int(along[-1] // period + 1))
    points = np.column_stack([np.interp(stops, along, axis) for axis in line.T])
    return list(points.reshape(-1, 8, 2)[:, :5])


def _outline(pixels: Bytes, drawing: _Drawing, thickness: int, has_edge: bool) -> None:
    """Draw the lines. The dark edge shows on any background, and dashes set a false negative apart without color."""
    lines = drawing.lines
    if drawing.color == FN_COLOR:
        lines = [dash for line in lines for dash in _dashes(line, 8 * thickness)]
    points = [line.round().astype(np.int32) for line in lines]
    if has_edge:
        cv2.polylines(pixels, points, False, BLACK, thickness + 2, cv2.LINE_AA)
    cv2.polylines(pixels, points, False, drawing.color, thickness, cv2.LINE_AA)


def _tag(text: str, color: Color, font_path: str | None, size: int) -> Bytes:
    """Render a label with Pillow, since OpenCV writes only ASCII."""
    font = ImageFont.truetype(font_path, size) if font_path else ImageFont.load_default(size)
    tag = Image.new("RGB", (int(font.getlength(text)) + 6, size + 4), color)
    ImageDraw.Draw(tag).text((3, tag.height / 2), text, "white" if color == FP_COLOR else "black", font, anchor="lm")
    return np.asarray(tag)


def _paste(pixels: Bytes, tag: Bytes, drawing: _Drawing, is_covered: Flags) -> None:
    """Paste a label at the first corner of its box where it covers no other label. Without one, leave it out."""
    tag = tag[: pixels.shape[0], : pixels.shape[1]]
    height, width = tag.shape[:2]
    points = np.vstack(drawing.lines)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    for y, x in product((top - height, bottom, top), (left, right - width, right, left - width)):
        row, column = int(np.clip(y, 0, pixels.shape[0] - height)), int(np.clip(x, 0, pixels.shape[1] - width))
        spot = slice(row, row + height), slice(column, column + width)
        if not is_covered[spot].any():
            pixels[spot], is_covered[spot] = LABEL_OPACITY * tag + (1 - LABEL_OPACITY) * pixels[spot], True
            return
