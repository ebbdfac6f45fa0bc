"""pycocotools' `COCO` and `COCOeval`, on detmap's kernels. docs/switching-from-pycocotools.md lists the differences."""

import pycocotools.coco
import pycocotools.cocoeval
from pycocotools.cocoeval import Params

from detmap.coco.coco import COCO
from detmap.coco.cocoeval import COCOeval

__all__ = ["COCO", "COCOeval", "Params", "install", "uninstall"]

_ORIGINALS = pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval


def install() -> None:
    """Make `pycocotools.coco.COCO` and `pycocotools.cocoeval.COCOeval` detmap's, for code that cannot be edited.

    Call it before importing that code: a module that has already imported the two names keeps them.
    """
    pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval = COCO, COCOeval


def uninstall() -> None:
    """Give pycocotools its own classes back."""
    pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval = _ORIGINALS
