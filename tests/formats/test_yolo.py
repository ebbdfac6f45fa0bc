import io

import pytest
from PIL import Image

import detmap
from tests.scenes import box, ground_truth, write

CAT, DOG = "0 0.25 0.25 0.25 0.5", "1 0.75 0.5 0.125 0.25"  # in 800 x 600: 100 0 300 300, and 550 225 650 375
BOTH = {"labels/a.txt": f"{CAT}\n{DOG}\n", "dt/a.txt": f"{CAT} 0.9\n{DOG} 0.8\n"}


def picture(width=800, height=600, orientation=1, kind="JPEG"):
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("RGB", (width, height)).save(data := io.BytesIO(), kind, exif=exif)
    return data.getvalue()


@pytest.fixture
def evaluate(tmp_path):
    def run(files, truth="labels", found="dt", **options):
        write(tmp_path, files)
        return detmap.evaluate(tmp_path / truth, tmp_path / found if isinstance(found, str) else found, **options)

    return run


def test_without_sizes_only_the_size_ranges_are_missing(evaluate):
    result = evaluate(BOTH)
    assert (result.metrics["AP"], result.metrics["APl"]) == (pytest.approx(1), None)
    assert any("`image_sizes`" in notice for notice in result.notices)
    assert evaluate(BOTH, image_sizes="800x600").metrics["APl"] == pytest.approx(1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_picture_is_turned_as_its_exif_says(tmp_path, kind):
    write(tmp_path, {"labels/a.txt": CAT, f"images/a.{kind}": picture(60, 80, 6, kind)})
    assert detmap.read_ground_truth(tmp_path / "labels").image_sizes.tolist() == [[80, 60]]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"images/b.jpg": picture()}, {}),
        ({"labels/b.PNG": b"damaged"}, {}),
        ({"labels/b.txt": ""}, {}),
        ({"shots/b.jpg": picture()}, {"images": "shots"}),
        ({"sizes.csv": "file_name,width,height\na.jpg,800,600\nb.jpg,80,60"}, {"image_sizes": "sizes.csv"}),
    ],
    ids=range(5),
)
def test_an_image_without_labels_is_background(evaluate, files, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = evaluate({**BOTH, **files, "dt/b.txt": f"{CAT} 0.95"}, **options)
    assert [row["AP"] for row in result.per_class] == pytest.approx([0.5, 1])


def test_detections_never_add_an_image(evaluate):
    with pytest.raises(detmap.InputError, match=r"(?s)image 'b' is not in.*`images`"):
        evaluate({**BOTH, "dt/b.txt": f"{CAT} 0.95"})


@pytest.mark.parametrize(
    ("files", "truth"),
    [
        ({"d.yaml": "val: images/val\nnames: [no, dog]", "labels/val/a.txt": CAT}, "d.yaml"),
        ({"data.yaml": "path: /gone\nval: images/v\nnames: {0: no, 1: dog}", "labels/v/a.txt": CAT}, ""),
        ({"data.yaml": "train: x\nval: ../valid/images\nnames: [no]", "valid/labels/a.txt": CAT}, "data.yaml"),
        ({"data.yaml": "names: [no]", "valid/labels/a.txt": CAT}, "valid"),
        ({"c/d.yml": "path: ..\nval: [images\\v]\ntest:\nnames: [no]", "labels/v/a.txt": CAT}, "c/d.yml"),
        (
            {"d.yaml": "val: v.txt\nnames: [no]", "v.txt": "./images/a.jpg", "labels/a.txt": CAT, "labels/z.txt": CAT},
            "d.yaml",
        ),
        ({"labels/classes.txt": "no\n\n", "labels/train/z.txt": CAT, "labels/val/a.txt": CAT}, "labels"),
        ({"classes.txt": "no", "labels/a.TXT": CAT, "labels/README.txt": "Boxes", "labels/old/a.txt": CAT}, ""),
        ({"obj.names": "no", "train.txt": "data/obj_train_data/a.jpg", "obj_train_data/a.txt": CAT}, ""),
        ({"data.yaml": "val: images\nnames: [no]", "labels/day/a.txt": CAT, "images/day/a.jpg": picture()}, ""),
        ({"data.yaml": "val: /content/set/images/val\nnames: [no]", "labels/val/a.txt": CAT}, ""),
    ],
    ids=range(11),
)
def test_the_usual_layouts(tmp_path, files, truth):
    read = detmap.read_ground_truth(write(tmp_path, files) / truth)
    assert (read.images.names, read.classes.names[0], len(read)) == (["a"], "no", 1)


def test_the_split_is_chosen_or_validation(evaluate):
    files = {"data.yaml": "val: images/val\ntest: images/test\nnc: 2", "labels/val/a.txt": DOG}
    files |= {"labels/test/a.txt": CAT, "dt/a.txt": f"{CAT} 1"}
    assert evaluate(files, "data.yaml", split="test").metrics["AP"] == pytest.approx(1)
    assert "split 'val'" in evaluate(files, "data.yaml", split=None).notices[0]
    with pytest.raises(detmap.InputError, match="no split 'train'"):
        evaluate(files, "data.yaml", split="train")


def test_pictures_of_one_name_in_two_folders_stay_apart(evaluate):
    files = {
        "labels/day/1.txt": CAT,
        "labels/night/1.txt": DOG,
        "dt/day/1.txt": f"{CAT} 1",
        "dt/night/1.txt": f"{DOG} 1",
    }
    assert evaluate(files).metrics["AP"] == pytest.approx(1)
    with pytest.raises(detmap.InputError, match="more than one"):
        evaluate({"flat/1.txt": f"{CAT} 1"}, found="flat")


def test_the_labels_own_names_come_before_those_of_the_model(evaluate):
    files = {"labels/a.txt": CAT, "labels/classes.txt": "cat\ndog", "dt/a.txt": f"1{CAT[1:]} 0.9"}
    assert evaluate(files, names=["dog", "cat"]).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ("0 0.125 0 0.375 0.25 0.25 0.5", {}),
        (f"{CAT} 0.9 0.9 2 0 0 0", {}),
        (f"{CAT} 0.9 0.9 0.8 0.8", {"gt_format": "yolo-pose"}),
        ("0.0,0.25,.25,2.5e-1,0.5\r\n\r\n", {}),
        ("0 0.125 0 0.375 0.5", {"gt_box_format": "xyxy"}),
    ],
)
def test_other_rows_give_their_boxes(tmp_path, row, options):
    truth = detmap.read_ground_truth(write(tmp_path, {"a.txt": row}), **options)
    assert truth.boxes.as_format("cxcywh").tolist() == [[0.25, 0.25, 0.25, 0.5]]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (f"0 0.125 0 0.375 0.25 0.25 0.5 0.9\n{DOG} 0.8", {}),
        (f"{CAT} 0.9 7\n{DOG} 0.8", {}),
        (f"{CAT} 0.1 0.1 0.7 0.9\n{DOG} 0.1 0.1 0.7 0.8", {"dt_format": "yolo-pose"}),
        (f"0 0.9{CAT[1:]}\n1 0.8{DOG[1:]}", {"score_column": "first"}),
        (f"0 0.9{CAT[1:]}\n1 0.8{DOG[1:]}", {"box_format": "cxcywh", "normalized": True}),
        ("0 100 0 300 300 0.9\n1 550 225 650 375 0.8", {"score_column": "last"}),
    ],
)
def test_other_predictions_give_their_boxes_and_scores(evaluate, rows, options):
    result = evaluate({**BOTH, "dt/a.txt": rows}, image_sizes=(800, 600), **options)
    assert (result.metrics["AP"], result.detections.score.tolist()) == (pytest.approx(1), [0.9, 0.8])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"dt/a.txt": CAT}, "a.txt, line 1: there is no score.\n.*save_conf"),
        ({"dt/a.txt": f"{CAT} 3"}, "save_conf"),
        ({"dt/a.txt": "0 0.1 0.1 0.2 0.2 0.3 0.1"}, "save_conf"),
        ({"dt/a.txt": "0 100 50 300 300 0.9"}, "score_column=.last"),
        ({"labels/a.txt": f"{CAT} 0.9"}, "ground truth first"),
        ({"labels/b.txt": "\n0 0.5 0.5"}, "b.txt, line 2: expected"),
        ({"labels/b.txt": "0 0,5 0,5 0,1 0,1"}, "decimals with a point"),
        ({"labels/b.txt": "0 200 150 200 300"}, "b.txt, line 1: .*\n.*normalized"),
        ({"labels/todo.txt": "check the dogs"}, "todo.txt, line 1: .*\n.*move the file"),
        ({"labels/classes.txt": "cat"}, "line 2: class 1 is not in the list"),
        ({"labels/classes.txt": "cat\n\ndog"}, "line 2 is empty"),
        ({"data.yaml": "nc: 3\nnames: [cat, dog]"}, "nc is 3"),
        ({"data.yaml": "names: [cat"}, "not valid YAML"),
        ({"labels/b.txt": f"{CAT} {DOG} {CAT}"}, "b.txt, line 1 looks like several rows"),
        ({"dt/a.txt": f"{CAT} 90"}, 'score_column="last"'),
        (
            {"labels/a.txt": f"{CAT} .1 .1 2 .2 .2 2", "dt/a.txt": f"{CAT} .1 .1 .9 .2 .2 .9 .8"},
            'dt_format="yolo-pose"',
        ),
        ({"images/A.jpg": b""}, "must then be called 'A.txt'"),
        ({"labels/b.jpg.txt": CAT, "images/b.jpg": b""}, "must then be called 'b.txt'"),
    ],
    ids=range(18),
)
def test_refusals_name_the_cause(evaluate, files, message):
    with pytest.raises(detmap.InputError, match=message):
        evaluate({**BOTH, **files})


def test_yaml_tags_do_nothing(evaluate, tmp_path):
    text = f"names: [cat, dog]\ndownload: !!python/object/apply:os.mkdir ['{tmp_path}/made']"
    assert evaluate({**BOTH, "data.yaml": text}).per_class[0]["name"] == "cat"
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(("first", "notices"), [(0, 0), (1, 1)])
def test_json_results_count_classes_in_the_one_way_that_fits(evaluate, first, notices):
    files = {"labels/007.txt": f"{CAT}\n{DOG}", "classes.txt": "cat\ndog"}
    found = [box(100, 0, 300, 300, 7, first, score=1), box(550, 225, 650, 375, 7, first + 1, score=1)]
    result = evaluate(files, found=found, image_sizes="800x600")
    assert (result.metrics["AP"], sum("from 1" in each for each in result.notices)) == (pytest.approx(1), notices)


def test_coco80_leads_to_the_numbers_of_yolo_labels(evaluate):
    found = [box(100, 0, 300, 300, "a", 90, score=1)]
    result = evaluate({"labels/a.txt": f"79{CAT[1:]}"}, found=found, image_sizes="800x600", class_map="coco80")
    assert result.metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("stem", "more", "options"),
    [(17, {}, {}), (2, {"file_name": "002.jpg"}, {}), (2, {}, {"dt_format": "ultralytics"})],
)
def test_ultralytics_ids_are_the_stems_of_a_coco_ground_truth(evaluate, stem, more, options):
    truth = ground_truth(box(0, 0, 9, 9, image=1), images=(1, 2))
    truth["images"][0]["file_name"] = f"{stem:03d}.jpg"
    found = [{"image_id": stem, **more, **box(0, 0, 9, 9, stem, score=1)}]
    result = evaluate({"gt.json": truth, "dt.json": found}, "gt.json", "dt.json", **options)
    assert result.metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("files", "options", "notice"),
    [
        ({"images/a.jpg": picture(), "labels/a - Copy.txt": CAT}, {}, "no image file for 1 label file"),
        ({"dt/part2/b.txt": f"{CAT} 1"}, {}, "Skipped the .txt files"),
        ({"images/a.jpg": picture()}, {"image_sizes": "640x640"}, "by itself is 800x600"),
    ],
    ids=range(3),
)
def test_what_may_be_a_slip_gets_a_notice(evaluate, files, options, notice):
    assert notice in " ".join(evaluate({**BOTH, **files}, **options).notices)


def test_a_picture_from_a_mac_finds_its_labels(tmp_path):
    write(tmp_path, {"labels/caf\u00e9.txt": CAT, "images/cafe\u0301.jpg": picture()})
    assert detmap.read_ground_truth(tmp_path).image_sizes.tolist() == [[800, 600]]


def test_a_run_that_found_nothing_scores_zero(evaluate, tmp_path):
    (tmp_path / "run/labels").mkdir(parents=True)
    assert evaluate(BOTH, found="run").metrics["AP"] == 0


def test_too_few_names_never_make_a_class(evaluate):
    files = {"text/a.txt": "cat 100 0 300 300", **BOTH}
    with pytest.raises(detmap.InputError, match=r"line 2: class '1 \(not among the class names\)'"):
        evaluate(files, "text", names=["cat"], image_sizes="800x600")
