"""The image-level labels of a federated ground truth: which classes were verified, and which are not exhaustive."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Indices
from detmap.data.catalog import Catalog, Key
from detmap.ranking.order_kernel import group_rows

PRESENT, ABSENT, NOT_EXHAUSTIVE = 1, 2, 4  # bits, since a class can have several labels in one image


class LabelRows(NamedTuple):
    """One row per label. `image` and `label` index two catalogs."""

    image: Indices
    label: Indices
    kind: Indices


class ImageLabels(NamedTuple):
    """The labels, grouped by image. They have their own catalogs, so they stay valid when images are left out."""

    images: Catalog
    classes: Catalog
    starts: Indices  # of each image's rows, with one more entry for the end
    label: Indices
    kind: Indices
    frequency: Mapping[Key, str]  # LVIS's r, c or f, by class id

    @classmethod
    def of(cls, images: Catalog, classes: Catalog, rows: LabelRows, frequency: Mapping[Key, str] | None = None) -> Self:
        order, starts = group_rows(rows.image, len(images))
        return cls(images, classes, starts, rows.label[order], rows.kind[order], frequency or {})

    def on(self, images: Catalog, classes: Catalog) -> LabelRows:
        """Return the labels of these images and classes, which are matched by id, in the order of `images`."""
        own = self.images.find_ids(images.ids)
        counts = np.where(own >= 0, self.starts[own + 1] - self.starts[own], 0)
        image = np.repeat(np.arange(len(images), dtype=np.int32), counts)
        rows = np.arange(len(image)) + (self.starts[own] - (np.cumsum(counts) - counts))[image]
        label = classes.find_ids(self.classes.ids)[self.label[rows]]
        is_known = label >= 0
        return LabelRows(image[is_known], label[is_known], self.kind[rows[is_known]])
