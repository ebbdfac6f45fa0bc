import pandas as pd
import pyarrow as pa
import pytest

import detmap
from tests.scenes import box, ground_truth, random_scene, write

TRUTH = ground_truth(box(100, 150, 300, 450, image=7, label=2), images=(3, 7))


@pytest.mark.parametrize(
    "text",
    [
        "file_name,class,score,xmin,ymin,xmax,ymax\npicture7.jpg,dog,0.9,100,150,300,450",
        "Run 5\n\nImage ID;Category ID;Conf;X;Y;Width;Height\n7;2;0,9;100;150;200;300\n;;;;;;\n",
        "image\tx_center\ty_center\tw\th\tconfidence\tclass\tname\npicture7\t200\t300\t200\t300\t.9\t0\tdog",
        'image_id,category_id,bbox,score\n7.0,2.0,"[100, 150, 200, 300]",0.9\n3,,,',
        "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\npicture7,dog,0.9,0.125,0.375,0.25,0.75",
        "image,label,class,score,x,y,w,h\npicture7,1,dog,0.9,100,150,200,300",
    ],
    ids=range(6),
)
def test_the_usual_columns_of_detections(tmp_path, text):
    result = detmap.evaluate(TRUTH, write(tmp_path, {"dt.CSV": text}) / "dt.CSV")
    assert (result.metrics["AP"], result.detections.score.tolist()) == (pytest.approx(1), [0.9])


@pytest.mark.parametrize("kind", ["frame", "lists", "arrow", "csv", "parquet", "parquet of lists"])
def test_a_table_gives_the_figures_of_the_same_records_as_json(tmp_path, kind):
    truth, results = random_scene(3)

    def table(records, name):
        frame = pd.DataFrame(records)
        if not kind.endswith("lists"):
            frame[["x", "y", "w", "h"]] = frame.pop("bbox").tolist()
        if (suffix := kind.split()[0]) in ("csv", "parquet"):
            getattr(frame, f"to_{suffix}")(tmp_path / f"{name}.{suffix}")
            return tmp_path / f"{name}.{suffix}"
        return pa.table(frame) if kind == "arrow" else frame

    result = detmap.evaluate(table(truth["annotations"], "gt"), table(results, "dt"))
    assert result.metrics == detmap.evaluate(truth, results).metrics


def test_a_ground_truth_gives_sizes_flags_and_empty_images(tmp_path):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax,IsGroupOf\nb.jpg,80,60,,,,,,\na.jpg,40,30,cat,1,2,3,4,1\n"
    truth = detmap.read_ground_truth(write(tmp_path, {"gt.csv": f"{text}a.jpg,40,30,dog,1,2,3,4,-1"}))
    assert (truth.images.names, truth.image_sizes.tolist()) == (["a.jpg", "b.jpg"], [[40, 30], [80, 60]])
    assert (truth.classes.names, truth.is_crowd.tolist()) == (["cat", "dog"], [True, False])


def test_sides_that_are_the_boxes_own_are_no_image_sizes():
    row = {"image": "a", "label": "cat", "x1": 10, "y1": 10, "x2": 30, "y2": 50, "width": 20, "height": 40}
    assert detmap.read_ground_truth(pd.DataFrame([row])).image_sizes is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("picture7.jpg,dog,0.9,100,150,300,450", "no column for the box"),
        ("image,class,x,y,w,h\npicture7,dog,1,1,1,1", "no column of scores"),
        ("image,species,score,x,y,w,h\npicture7,dog,1,1,1,1,1", "no column for the class"),
        ("image,class,score,x,y,w,h\npicture7,,1,1,1,1,1", "line 2: there is a box but no class"),
        ("image,class,score,x,y,w,h\npicture7,dog,1,1,,1,1", "line 2: box is"),
        ("image,class,score,bbox\npicture7,dog,1,1 2 3", "line 2: bbox is '1 2 3'"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, message):
    with pytest.raises(detmap.InputError, match=message):
        detmap.evaluate(TRUTH, write(tmp_path, {"dt.csv": text}) / "dt.csv")


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("name,width,height\npicture7,8,6\npicture7,6,8", "another width"),
        ("name,width,height\nelse,8,6", "no row that fits"),
        ("name,width,height\npicture7,0,6", "above zero"),
        ("a,b\n1,2", "file_name, width and height"),
    ],
)
def test_a_bad_table_of_sizes_is_refused(tmp_path, sizes, message):
    with pytest.raises(detmap.InputError, match=message):
        detmap.read_ground_truth(TRUTH, image_sizes=write(tmp_path, {"s.csv": sizes}) / "s.csv")
