"""The `COCO` and `COCOeval` of pycocotools and of faster-coco-eval, on detmap's kernels.

docs/reference/drop-ins.md lists the differences.
Throughout this package, a *cell* is one image and one category: the unit that pycocotools evaluates.
"""

from detmap._utils.aliases import real_pycocotools

with real_pycocotools():
    from pycocotools.cocoeval import Params

    from detmap.coco.coco import COCO
    from detmap.coco.cocoeval import COCOeval
    from detmap.coco.faster import COCOeval_faster
    from detmap.coco.installing import install, uninstall

__all__ = ["COCO", "COCOeval", "COCOeval_faster", "Params", "install", "uninstall"]
