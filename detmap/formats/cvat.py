"""CVAT's XML, version 1.1: the shapes of each `image`, or of each `track` through a video."""

import sys
from collections import Counter
from functools import partial
from xml.parsers import expat

import numpy as np

from detmap._utils.arrays import Flags, Indices
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import GroundTruth, Origin
from detmap.data.names import plain_name
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Location, Option, Phrase, quote, some
from detmap.formats.drawing import MOST_BITMAP_PIXELS, Bitmap, Drawing, OtherFields
from detmap.formats.lookup import refer_to_classes
from detmap.io.keys import coded, flags_of, sizes_of
from detmap.io.source import Source
from detmap.io.xml import parse_events, root_tag

MOST_FRAMES = 1_000_000
_WITH_AREA = ("box", "polygon", "ellipse", "mask")
_FLAG_NAMES = {"difficult": "difficult", "iscrowd": "crowd", "is_crowd": "crowd", "crowd": "crowd"}
_SHAPE_DEPTH = 3  # as in annotations/image/box
_MOST_DEPTH = 256  # lxml has this limit for VOC, but expat has none

_Attributes = dict[str, str]


def fits(source: Source, options: ReadOptions) -> bool:
    """Tell whether the root is `annotations`."""
    return root_tag(source, options.get("encoding")) == "annotations"


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read the shapes that have an area, of one subset if there are several."""
    if (tag := root_tag(source, options.get("encoding"))) not in ("annotations", ""):
        raise InputError(f"{source} is not a CVAT export: its root is {quote(tag)}, not 'annotations'.")
    export = _Export(source, options)
    export.check_split()
    names, sizes, image = export.frames() if export.has_tracks else (export.names, export.sizes, export.images)
    if len(set(names)) < len(names):
        raise InputError(f"{source} has two images called {quote(Counter(names).most_common(1)[0][0])}.", "Rename one.")
    origin = Origin(str(source), "line", row_number=np.array(export.lines, np.int32), class_word="label")
    label, words = coded(export.labels)
    listed = export.classes
    classes = list(dict.fromkeys(listed or map(plain_name, words)))
    image_sizes = sizes_of(sizes).reshape(-1, 2)
    ground_truth = GroundTruth(
        origin=origin,
        images=Catalog(names, names),
        classes=Catalog(words, words),
        image=np.array(image, np.int32),
        label=label,
        boxes=Boxes(export.drawing.boxes(), options.get("gt_box_format") or "xyxy"),
        is_crowd=export.flags("crowd", origin),
        is_difficult=export.flags("difficult", origin),
        image_sizes=image_sizes,
        split=export.split if any(export.subsets) else None,
    )
    ground_truth = export.drawing.finish(export.fields.attach(ground_truth), image_sizes, options.get("iou_type"))
    catalog = Catalog(classes, classes, is_open=not listed)
    advice = "Add it to the labels under <meta>."
    return refer_to_classes(ground_truth, catalog, catalog.find_names(words), "its list of labels", options, advice)


class _Export:
    """Parses a file into flat lists of its images, and of its shapes that have an area."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self.split = source, options.get("split")
        self.classes: list[str] = []
        self.subsets: dict[str, None] = {}
        self.has_tracks = False
        self._is_project = False
        self._settings: dict[str, str] = {}  # what `meta` says of the task, by tag
        # These two have entries for each image.
        self.names: list[str] = []
        self.sizes: list[str | None] = []  # width and height, alternating
        # These have an entry for each shape. In a video, its image is the number of its frame.
        self.images: list[int] = []
        self.labels: list[str] = []
        self.lines: list[int] = []
        self.drawing, self.fields = Drawing(), OtherFields()
        self._flags: dict[str, dict[int, str]] = {"crowd": {}, "difficult": {}}
        # The state of the parser.
        self._open: list[tuple[str, _Attributes]] = []  # the elements, from the root down
        self._text: list[str] = []
        self._image: int | None = None  # that of the open shape, or None if that is not read
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parse_events(source, options.get("encoding"), parser)
        del self._parser  # its handlers make a cycle that would keep all lists alive

    def flags(self, name: str, origin: Origin) -> Flags:
        """Return each shape's flag `crowd` or `difficult`."""
        if not (given := self._flags[name]):
            return np.zeros(len(self.labels), bool)
        return flags_of(coded([given.get(row, "") for row in range(len(self.labels))]), origin, name)

    def check_split(self) -> None:
        """Refuse a split that is none of the subsets, and several subsets of which none is chosen."""
        source, subsets = self._source, some(self.subsets, 20)
        if self.split is None and len(self.subsets) > 1:
            raise InputError(f"{source} has the subsets {subsets}.", Phrase("Choose one with ", Option("split"), "."))
        if any(self.subsets) and not self.names:
            raise InputError(f"{source} has no subset {quote(self.split)}. Its subsets are: {subsets}.")

    def frames(self) -> tuple[list[str], list[str | None], list[int]]:
        """Return the names of a video's frames as CVAT exports them, their sizes, and the index of each shape's."""
        setting = self._settings.get
        if self._is_project or self.names:
            raise InputError(f"{self._source} has tracks of several tasks.", "Export it as `CVAT for images`.")
        texts = setting("start_frame"), setting("stop_frame"), setting("frame_filter", "").removeprefix("step=")
        first, last, step = (_frame(text or "0", f"{self._source}, meta") for text in texts)
        frames = sorted({*range(first, last + 1, step or 1), *self.images})
        sizes = [setting("width"), setting("height")] * len(frames)
        return [f"frame_{frame:06d}" for frame in frames], sizes, np.searchsorted(frames, self.images).tolist()

    def _location(self) -> Location:
        return Location(str(self._source), "line", self._parser.CurrentLineNumber)

    def _start(self, tag: str, attributes: _Attributes) -> None:
        self._open.append((tag, attributes))
        if (depth := len(self._open)) == _SHAPE_DEPTH:
            parent, track = self._open[1]
            if parent != "track":
                self._add_shape(tag, attributes, attributes)
            elif attributes.get("outside") != "1":
                self._image = _frame(attributes.get("frame"), self._location())
                self._add_shape(tag, attributes, track)
            else:
                self._image = None
        elif depth > _MOST_DEPTH:
            problem = f"the elements are more than {_MOST_DEPTH} levels deep, detmap's limit."
            raise InputError(problem, location=self._location())
        elif depth > _SHAPE_DEPTH:  # only these hold text, and white space between the others would cost time
            self._text = []
            self._parser.CharacterDataHandler = self._text.append
        elif depth > 1:
            self.has_tracks |= tag == "track"
            self._image = self._add_image(attributes) if tag == "image" else None

    def _end(self, tag: str) -> None:
        if len(self._open) > _SHAPE_DEPTH:
            self._parser.CharacterDataHandler = None
            if self._open[1][0] == "meta":
                self._add_setting([name for name, _ in self._open[2:7]], "".join(self._text))
            elif self._image is not None and len(self._open) == _SHAPE_DEPTH + 1:
                self._add_field(self._open[-1][1].get("name", ""), "".join(self._text), self._image)
        del self._open[-1]

    def _add_setting(self, path: list[str], text: str) -> None:
        """Keep the text at a path below `meta`, such as `task/start_frame` or `project/labels/label/name`."""
        self._is_project |= path[0] == "project"
        if path[1:] == ["labels", "label", "name"]:
            self.classes.append(plain_name(text))
        elif len(path) == 2 or path[-2] == "original_size":
            self._settings.setdefault(path[-1], text)

    def _add_image(self, image: _Attributes) -> int | None:
        """Add an image and return its index, unless it is of another subset."""
        if not (name := image.get("name")):
            raise InputError("the image has no name.", location=self._location())
        self.subsets[subset := image.get("subset", "")] = None
        if subset and self.split not in (None, subset):
            return None
        self.fields.of_images["task_id"][len(self.names)] = image.get("task_id")
        self.names.append(name)
        self.sizes += image.get("width"), image.get("height")
        return len(self.names) - 1

    def _add_shape(self, tag: str, shape: _Attributes, labeled: _Attributes) -> None:
        """Add a shape or a tag. Its label and group are those of `labeled`: its track, or the shape itself."""
        if (image := self._image) is None:
            return
        label, row = labeled.get("label", ""), len(self.labels)
        if tag not in _WITH_AREA:
            if tag == "tag":
                tags = self.fields.of_images["tag"]
                tags[image] = " + ".join(sorted({*str(tags.get(image, label)).split(" + "), label}))
            else:
                self.drawing.left_out[tag] += 1
            return
        try:
            _draw(tag, shape, self.drawing)
        except (KeyError, ValueError, OverflowError):
            problem = f"the {tag}'s numbers are missing or impossible: {quote(shape)}."
            raise InputError(problem, location=self._location()) from None
        if not label:
            raise InputError(f"the {tag} has no label.", location=self._location())
        if (group := labeled.get("group_id")) and group != "0":
            self.drawing.groups[image, plain_name(label), group].append(row)
        self.fields.of_objects["occluded"][row] = shape.get("occluded")
        self.images.append(image)
        self.labels.append(sys.intern(label))
        self.lines.append(self._parser.CurrentLineNumber)

    def _add_field(self, name: str, text: str, image: int) -> None:
        """Add an `attribute` element of the open shape or tag."""
        (tag, shape), row = self._open[-2], len(self.labels) - 1
        if tag == "tag":
            self.fields.of_images[f"{shape.get('label', '')}.{name}"][image] = text
        elif tag in _WITH_AREA:
            self.fields.of_objects[f"attributes.{name}"][row] = text
            if flag := _FLAG_NAMES.get(name.lower()):
                self._flags[flag][row] = text


def _frame(text: str | None, where: Location | str) -> int:
    if not (text and text.strip().isdecimal() and len(text) < 20 and int(text) <= MOST_FRAMES):
        problem = f"the frame is {quote(text)}, but must be a whole number up to {MOST_FRAMES:,}."
        raise InputError(problem, location=where)
    return int(text)


def _draw(tag: str, shape: _Attributes, drawing: Drawing) -> None:
    """Add a shape that has an area. Raise KeyError or ValueError if a number is missing or impossible."""
    degrees = float(shape.get("rotation") or 0)
    if tag == "box":
        corners = float(shape["xtl"]), float(shape["ytl"]), float(shape["xbr"]), float(shape["ybr"])
        if degrees:
            drawing.add_rotated_box(corners, degrees, complex(corners[0] + corners[2], corners[1] + corners[3]) / 2)
        else:
            drawing.corners += corners
    elif tag == "polygon":
        points = shape["points"]
        if points.count(",") != points.count(";") + 1:
            raise ValueError
        drawing.add_polygon(list(map(float, points.replace(";", ",").split(","))))
    elif tag == "ellipse":
        x, y, across, down = (float(shape[key]) for key in ("cx", "cy", "rx", "ry"))
        drawing.add_ellipse(x, y, across, down, degrees)
    else:
        left, top, width, height = (int(float(shape[key])) for key in ("left", "top", "width", "height"))
        _draw_mask(np.array(shape["rle"].split(","), np.int32), left, top, width, height, drawing)


def _draw_mask(runs: Indices, left: int, top: int, width: int, height: int, drawing: Drawing) -> None:
    """Add a mask whose runs go row by row, background first. Its box is around its pixels: its frame may be wider."""
    ends = runs.cumsum(dtype=np.int64)
    if ends[-1] == (width + 1) * (height + 1):  # the first versions with masks wrote sizes that are one too small
        width, height = width + 1, height + 1
    if runs.min() < 0 or min(width, height) < 1 or ends[-1] != width * height or ends[-1] > MOST_BITMAP_PIXELS:
        raise ValueError
    corners = [left, top, left + width, top + height]
    if len(painted := 2 * np.flatnonzero(runs[1::2])):
        (first_y, first_x), (last_y, last_x) = np.divmod(ends[painted], width), np.divmod(ends[painted + 1] - 1, width)
        if (first_y == last_y).all():
            corners[::2] = left + int(first_x.min()), left + int(last_x.max()) + 1
        corners[1::2] = top + int(first_y[0]), top + int(last_y[-1]) + 1
    drawing.add_bitmap(list(map(float, corners)), Bitmap(left, top, partial(_pixels, runs, width)))


def _pixels(runs: Indices, width: int) -> Flags:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, width)
