"""COCO documents as a validation loop would see them."""

import numpy as np

import detmap


def per_image(truth, results, convert=np.array):
    """One (prediction, target) per image, with boxes as xywh."""

    def side(records, image, **keys):
        rows = [each for each in records if each["image_id"] == image]
        keys |= {"boxes": "bbox", "labels": "category_id"}
        return {"image_id": image, **{name: convert([row[key] for row in rows]) for name, key in keys.items()}}

    return [
        (
            side(results, image["id"], scores="score"),
            side(truth["annotations"], image["id"], area="area", iscrowd="iscrowd"),
        )
        for image in truth["images"]
    ]


def fed(images, batch=3, **settings):
    evaluator = detmap.Evaluator(**{"box_format": "xywh", **settings})
    for at in range(0, len(images), batch):
        evaluator.update(*zip(*images[at : at + batch], strict=True))
    return evaluator


def figures(evaluator):
    return list(evaluator.compute().metrics.values())
