"""CVAT and LabelMe."""

import numpy as np
import pytest

import detmap
from tests.scenes import write

META = "<meta><task><labels><label><name>cat</name></label><label><name>dog</name></label></labels>{}</task></meta>"
BOX = 'xtl="10" ytl="20" xbr="50" ybr="40"'


def cvat(folder, body, meta=""):
    write(folder, {"annotations.xml": f"<annotations>{META.format(meta)}\n{body}</annotations>"})
    return detmap.read_ground_truth(folder)


def labelme(folder, *shapes):
    document = {"shapes": list(shapes), "imagePath": "..\\old name.png", "imageWidth": 80, "imageHeight": 60}
    return detmap.read_ground_truth(write(folder, {"a.json": document}))


@pytest.mark.parametrize(
    "shape",
    [
        f'<box label="dog" {BOX} rotation="0.0"/>',
        '<box label="dog" xtl="20" ytl="10" xbr="40" ybr="50" rotation="90"/>',
        '<polygon label="dog" points="10,30;30,20;50,40"/>',
        '<ellipse label="dog" cx="30" cy="30" rx="10" ry="20" rotation="270"/>',
        '<mask label="dog" rle="0, 800" left="10" top="20" width="40" height="20"/>',
    ],
)
def test_a_cvat_shape_gives_its_box(tmp_path, shape):
    others = '<tag label="cat"/><points label="cat" points="1,1"/>'
    truth = cvat(tmp_path, f'<image name="x/a.jpg" width="80" height="60">{others}{shape}</image><image name="y.jpg"/>')
    np.testing.assert_allclose(truth.boxes.values, [[10, 20, 50, 40]])
    assert (truth.images.names, truth.classes.names) == (["x/a.jpg", "y.jpg"], ["cat", "dog"])
    assert (truth.label.tolist(), truth.image_sizes[0].tolist()) == ([1], [80, 60])
    assert "Left out 1 shape" in truth.notices[0]


def test_a_cvat_track_gives_a_box_in_each_frame_where_it_is_in_view(tmp_path):
    boxes = f'<box frame="2" {BOX}><attribute name="difficult">true</attribute></box><box frame="4" outside="1" {BOX}/>'
    frames = "<start_frame>0</start_frame><stop_frame>4</stop_frame><frame_filter>step=2</frame_filter>"
    frames += "<project>pets</project>"  # a task that names its project is still one task
    truth = cvat(tmp_path, f'<track label="cat">{boxes}</track>', frames)
    assert truth.images.names == ["frame_000000", "frame_000002", "frame_000004"]
    assert (truth.image.tolist(), truth.is_difficult.tolist()) == ([1], [True])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<image name="a"><box label="cat" xtl="1"/></image>', "line 2: the box's numbers"),
        (f'<image name="a"><box label="cow" {BOX}/></image>', "line 2: label 'cow' is not in"),
        pytest.param("<a>" * 300 + "</a>" * 300, "line 2: .* more than 256 levels", id="deep"),
        ('<image name="a"/><image name="a"/>', "two images called 'a'"),
        (f'<track label="cat"><box frame="99999999999" {BOX}/></track>', "frame is"),
        ("<image", "not valid XML"),
    ],
)
def test_bad_cvat_is_refused(tmp_path, body, message):
    with pytest.raises(detmap.InputError, match=message):
        cvat(tmp_path, body)


def test_cvat_entities_are_never_expanded(tmp_path):
    text = (
        f'<!DOCTYPE a [<!ENTITY e "cat">]><annotations><image name="a"><box label="&e;" {BOX}/></image></annotations>'
    )
    with pytest.raises(detmap.InputError, match="entities"):
        detmap.read_ground_truth(write(tmp_path, {"a.xml": text}) / "a.xml")


def test_labelme_shapes_give_their_boxes_and_a_group_is_one_object(tmp_path):
    truth = labelme(
        tmp_path,
        {"label": "cat", "points": [[50, 20], [10, 40]], "shape_type": "rectangle"},
        {"label": "cat", "points": [[1, 1], [2, 5], [3, 1]], "group_id": 0},
        {"label": "dog", "points": [[30, 30], [33, 34]], "shape_type": "circle", "group_id": 0},
        {"label": "cat", "points": [[7, 7], [9, 8]], "shape_type": "rectangle", "group_id": 0},
        {"label": "nose", "points": [[5, 5]], "shape_type": "point"},
        {"label": "__ignore__", "points": [[0, 0], [9, 9]], "shape_type": "rectangle"},
    )
    assert truth.boxes.values.tolist() == [[10, 20, 50, 40], [1, 1, 9, 8], [25, 25, 35, 35]]
    assert (truth.images.names, truth.image_sizes.tolist()) == (["a"], [[80, 60]])
    assert "Left out 2 shapes" in truth.notices[0]


@pytest.mark.parametrize("shape", [7, {"label": "cat"}, {"label": "cat", "points": [[1, 2, 3], [4]]}])
def test_a_bad_labelme_shape_is_refused_by_number(tmp_path, shape):
    with pytest.raises(detmap.InputError, match=r"a\.json, shape 2"):
        labelme(tmp_path, {"label": "cat", "points": [[1, 1], [2, 2]]}, shape)
