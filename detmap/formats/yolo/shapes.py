"""Make the boxes, masks, poses and rotated boxes of YOLO rows."""

from dataclasses import dataclass, replace

import numpy as np

from detmap._utils.arrays import Floats
from detmap._utils.ragged import Ragged
from detmap.data.boxes import Boxes, BoxFormat, extents
from detmap.data.dataset import Detections, GroundTruth, Origin, Rows, Shapes
from detmap.data.shapes import SHAPES, IouType
from detmap.errors import Count, InputError, Notice, Option, Phrase, counted, more_like_it
from detmap.formats.yolo.data_yaml import Skeleton
from detmap.formats.yolo.layout import AS_MASKS, BOX, CORNERS, LABEL, TRIANGLE, Layout, are_whole
from detmap.io.scanner.lines import NumberRows


@dataclass(frozen=True, eq=False)
class RowShapes:
    """Rows and their layout. Called with an IoU type, it returns those shapes, or None if the rows have none."""

    rows: NumberRows
    layout: Layout
    is_normalized: bool

    def __call__(self, iou_type: str) -> Shapes | None:
        if iou_type != self.layout.shape:
            return None
        return self._poses(self.layout.skeleton) if self.layout.skeleton else self._masks()

    def give_to_ground_truth(self, ground_truth: GroundTruth, iou_type: IouType | None) -> GroundTruth:
        """Add the shapes that replace boxes, if they are asked for. Masks and poses are made when they are needed."""
        if iou_type and SHAPES[iou_type].replaces_box:
            ground_truth = self._with_corners(ground_truth)
        notices = (*ground_truth.notices, *self._notices(iou_type, "gt_format"))
        return replace(ground_truth, shape_source=self if self.layout.shape else None, notices=notices)

    def give_to_detections(self, detections: Detections, iou_type: IouType | None) -> Detections:
        """Add the shapes that are asked for, or else those that the rows hold in place of boxes."""
        layout = self.layout
        wanted = iou_type or (None if layout.skeleton else layout.shape)
        if wanted and SHAPES[wanted].replaces_box:
            return self._with_corners(detections)
        if wanted and (column := self(wanted)) is not None:
            area = np.full(len(detections), np.nan) if layout.is_polygon.all() else None  # the mask's, not its box's
            return replace(detections, shapes=column, area=area)
        if layout.skeleton and layout.shape:
            return replace(detections, unread_shapes=(layout.shape,))
        return replace(detections, notices=self._notices(iou_type, "dt_format"))

    def origin(self) -> Origin:
        """Return the rows' origin, with the words for what their box is."""
        origin = self.rows.origin
        if self.layout.skeleton:
            return replace(origin, box_word="box before the keypoints")
        return replace(origin, box_word="box around the points") if self.layout.is_polygon.any() else origin

    def boxes(self, box_format: BoxFormat | None) -> Boxes:
        """Return each row's own box, or the one around its polygon. That of a polygon without points is zeros."""
        rows, (first, counts, is_polygon, *_) = self.rows, self.layout
        if not is_polygon.any():
            return Boxes(rows.columns(first, BOX), box_format or "cxcywh", is_normalized=True)
        outlines, has_points = Boxes(np.zeros((len(counts), 4)), "xyxy", True), is_polygon & (counts > 0)
        outlines.values[has_points] = extents(rows.values, rows.starts[has_points] + first, counts[has_points])
        if is_polygon.all():
            return outlines
        self._refuse_joined_rows()
        boxes = Boxes(rows.columns(first, BOX), box_format or "cxcywh", is_normalized=True)
        boxes.values[is_polygon] = outlines.as_format(boxes.box_format)[is_polygon]
        return boxes

    def points(self, skeleton: Skeleton) -> Floats:
        """Return the keypoints as they were written, in shape (rows, points, dimensions)."""
        numbers = self.rows.columns(self.layout.first + BOX, skeleton.numbers)
        return numbers.reshape(len(numbers), skeleton.points, skeleton.dimensions)

    def _poses(self, skeleton: Skeleton) -> Shapes | None:
        from detmap.data.shapes.poses import Poses

        if (self.layout.counts != BOX + skeleton.numbers).any():
            return None
        points = self.points(skeleton)
        if skeleton.dimensions == 2:  # Ultralytics then takes a negative coordinate for a point that is not labeled
            points = np.dstack([points, 2.0 * (points >= 0).all(axis=2)])
        poses = Poses.inspect(points, self.rows.origin.location)
        has_visibility = skeleton.dimensions == 3
        return replace(poses, is_normalized=self.is_normalized, sigmas=skeleton.sigmas, has_visibility=has_visibility)

    def _masks(self) -> Shapes:
        from detmap.data.shapes.masks import Masks

        rows, (first, counts, is_polygon, *_) = self.rows, self.layout
        polygons = Ragged(rows.values, rows.starts + first, counts)
        if (is_thin := counts < TRIANGLE)[is_polygon].any():  # these hold no pixel, like a triangle of zeros
            start = np.where(is_thin, len(rows.values), polygons.start)
            polygons = Ragged(np.append(rows.values, np.zeros(TRIANGLE)), start, counts.clip(TRIANGLE))
        polygons = polygons[np.flatnonzero(is_polygon).astype(np.int32)]
        return Masks.of_polygons(polygons, rows.origin.location, is_polygon.astype(np.int32), self.is_normalized)

    def _with_corners(self, annotations: Rows) -> Rows:
        from detmap.data.shapes.rotated import RotatedBoxes
        from detmap.formats.rotated import with_rotated_boxes

        first, counts = self.layout.first, self.layout.counts
        if len(misfits := np.flatnonzero(counts != CORNERS)):
            found = f"{counted(int(counts[misfits[0]]), 'coordinate')}{more_like_it(len(misfits))}"
            problem = f"a rotated box is four corners, x1 y1 ... x4 y4, but this row has {found}."
            raise InputError(problem, location=annotations.location(misfits[0]))
        return with_rotated_boxes(annotations, RotatedBoxes(self.rows.columns(first, CORNERS)), is_normalized=True)

    def _notices(self, iou_type: IouType | None, format_option: str) -> tuple[Notice, ...]:
        """Return a notice if only the boxes around polygons are used."""
        polygons = np.flatnonzero(self.layout.is_polygon)
        if not len(polygons) or (iou_type and not SHAPES[iou_type].is_upright_box):
            return ()
        remedies, as_poses = [AS_MASKS], Option(**{format_option: "yolo-pose"})
        if (self.layout.counts == CORNERS).all():
            remedies.append(Phrase("If the rows are rotated boxes, pass ", Option(iou_type="obb"), "."))
        elif self.rows.table is not None:
            remedies.append(Phrase("If the rows are a box and keypoints, pass ", as_poses, "."))
        problem = Phrase("Took the box around ", Count(len(polygons), "polygon"), ".")
        return (Notice(problem, *remedies, location=self.rows.origin.location(polygons[0])),)

    def _refuse_joined_rows(self) -> None:
        """Refuse a long row among boxes that has a whole number wherever a box would begin: it lost its line breaks."""
        rows, is_polygon = self.rows, self.layout.is_polygon
        if 2 * np.count_nonzero(is_polygon) > len(is_polygon):
            return
        length = int(rows.counts[~is_polygon][0])
        for row in np.flatnonzero(is_polygon & (rows.counts % length == 0)).tolist():
            if are_whole(rows.values[rows.starts[row] : rows.starts[row] + rows.counts[row] : length]):
                problem = f"{rows.origin.location(row)} looks like several rows `{LABEL}`."
                raise InputError(problem, "Give each its own line.")
