import io

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask

import detmap
from detmap import report
from tests.scenes import box, ground_truth

pytestmark = pytest.mark.optional
SKY_BLUE, VERMILION, YELLOW = (86, 180, 233), (213, 94, 0), (240, 228, 66)


@pytest.fixture
def pictures(tmp_path):
    pytest.importorskip("cv2")
    (tmp_path / "pictures").mkdir()
    return tmp_path / "pictures"


def save_image(path, size=(800, 600)):
    Image.new("RGB", size, "grey").save(path)


@pytest.mark.parametrize("size", [(800, 600), (200, 150)])
def test_each_outcome_is_drawn_in_its_color_where_it_lies(pictures, tmp_path, size):
    save_image(pictures / "picture1.jpg", size)
    objects = ground_truth(box(50, 100, 150, 300), box(300, 100, 400, 300), names=["行人"])
    detections = [
        box(50, 100, 150, 300, score=0.9),
        box(600, 100, 700, 300, score=0.8),
        box(450, 400, 550, 500, score=0.1),
    ]
    (file,) = report.write_overlays(
        detmap.evaluate(objects, detections, threshold=0.5), tmp_path / "out", images=pictures
    ).files
    with Image.open(file) as image:
        pixels = np.asarray(image).astype(int)

    def fraction_of_edge(x, color, rows=slice(130, 270)):
        return np.mean(np.abs(pixels[rows, x] - color).max(axis=1) < 60)

    assert file.name == "001-picture1.jpg"
    assert fraction_of_edge(50, SKY_BLUE) == fraction_of_edge(600, VERMILION) == 1
    assert 0.4 < fraction_of_edge(300, YELLOW) < 0.9  # dashed
    assert fraction_of_edge(450, (128, 128, 128), slice(400, 500)) == 1


def test_image_files_that_are_missing_damaged_or_elsewhere_are_noted_and_skipped(pictures, tmp_path):
    outside = tmp_path / "secret.png"
    save_image(outside)
    save_image(pictures / "a b;<c>.png")
    (pictures / "damaged.jpg").write_bytes(b"\xff\xd8 no picture")
    (pictures / "empty.jpg").touch()
    (pictures / "link.png").symlink_to(outside)
    names = ["../secret.png", str(outside), "link.png", "damaged.jpg", "empty.jpg", "gone.jpg", "a b;<c>.png"]
    objects = ground_truth(*(box(1, 1, 9, 9, image=at) for at in range(len(names))), images=range(len(names)))
    for image, name in zip(objects["images"], names, strict=True):
        image["file_name"] = name

    written = report.write_overlays(detmap.evaluate(objects, []), tmp_path / "out", images=pictures)
    assert written.files == list((tmp_path / "out").iterdir()) == [tmp_path / "out/001-a_b_c_.jpg"]
    assert [notice.split(" (")[0] for notice in written.notices] == [
        "Skipped 3 images, not found under `images`",
        "Skipped 1 image, linked to a file outside `images`",
        "Skipped 2 images, unreadable",
    ]


def test_overlays_stay_out_of_the_data_set(pictures, files, command):
    status, _, err = command("eval", *files, "--images", pictures, "--overlays", pictures / "drawn")
    assert (status, list(pictures.iterdir())) == (2, [])
    assert "among the images of the data set" in err


@pytest.mark.parametrize(
    ("labelled", "drawn"), [((400, 200), [(800, 400)]), ((200, 400), [(400, 800)]), ((90, 90), [])]
)
def test_an_image_is_oriented_as_it_was_labeled(pictures, tmp_path, labelled, drawn):
    exif = Image.Exif()
    exif[274] = 6  # a quarter turn
    Image.new("RGB", (400, 200)).save(pictures / "picture1.jpg", exif=exif)
    objects = ground_truth(box(1, 1, 50, 50))
    objects["images"][0] |= {"width": labelled[0], "height": labelled[1]}
    files, notices = report.write_overlays(detmap.evaluate(objects, []), tmp_path / "out", images=pictures)
    assert [Image.open(io.BytesIO(file.read_bytes())).size for file in files] == drawn
    assert len(notices) == (not drawn)


def drawn(result, pictures, tmp_path):
    """Return a function that tells whether a color is drawn within three pixels of a point."""
    save_image(pictures / "picture1.jpg")
    with Image.open(report.write_overlays(result, tmp_path / "out", images=pictures).files[0]) as image:
        pixels = np.asarray(image).astype(int)
    return lambda x, y, color: (np.abs(pixels[y - 3 : y + 4, x - 3 : x + 4] - color).max(axis=2) < 50).any()


def test_a_wrong_class_is_one_mark_and_shows_its_object(pictures, tmp_path):
    result = detmap.evaluate(ground_truth(box(100, 100, 300, 300)), [box(120, 100, 320, 300, label=2, score=0.9)])
    has = drawn(result, pictures, tmp_path)
    assert has(120, 200, (204, 121, 167))
    assert has(100, 200, (255, 255, 255))
    assert not any(has(100, y, YELLOW) for y in range(150, 250))


@pytest.mark.parametrize("shape", ["polygon", "rle", "keypoints"])
def test_a_shape_is_drawn_and_not_its_box(pictures, tmp_path, shape):
    triangle = [[100, 100, 500, 500, 100, 500]]
    shapes = {
        "polygon": {"segmentation": triangle},
        "rle": {"segmentation": mask.frPyObjects(triangle, 600, 800)[0]},
        "keypoints": {"keypoints": [0] * 15 + [100, 100, 2, 500, 500, 2] + [0] * 30},  # the shoulders
    }
    detection = box(100, 100, 500, 500, score=0.9) | shapes[shape]
    result = detmap.evaluate(ground_truth(), [detection], iou_type="keypoints" if shape == "keypoints" else "segm")
    has = drawn(result, pictures, tmp_path)
    assert has(300, 300, VERMILION)
    assert not has(500, 300, VERMILION)
