import numpy as np
import pytest
from pycocotools import mask as coco_mask

from detmap.formats import shape_arrays
from detmap.formats.shape_arrays import read_masks

LAYOUTS = {
    "rows": lambda masks: masks,
    "bytes of any value": lambda masks: masks * np.arange(masks.size).reshape(masks.shape).astype(np.uint8).clip(1),
    "as pycocotools decodes": lambda masks: np.asfortranarray(masks.transpose(1, 2, 0)).transpose(2, 0, 1),
    "strided": lambda masks: masks.repeat(2, axis=2)[:, :, ::2],
    "torchvision's": lambda masks: masks[:, None].astype(np.float32),
    "wide integers": lambda masks: masks * 256,
    "list": list,
}


@pytest.mark.fuzz
@pytest.mark.parametrize("layout", LAYOUTS)
def test_pixels_give_the_rle_of_pycocotools(layout, monkeypatch):
    monkeypatch.setattr(shape_arrays, "PIXELS_PER_TASK", 5000)
    random = np.random.default_rng(0)
    for height, width in [(1, 1), (1, 300), (300, 1), (2, 256), (3, 600), *random.integers(1, 70, (12, 2))]:
        masks = random.random((6, height, width)) < np.reshape([0, 0.002, 0.5, 0.5, 0.99, 1], (-1, 1, 1))

        encoded = read_masks(LAYOUTS[layout](masks), "masks").tolist()

        expected = coco_mask.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
        assert encoded == [{**rle, "counts": rle["counts"].decode()} for rle in expected]
