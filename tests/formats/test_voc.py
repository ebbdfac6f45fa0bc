import pytest

import detmap
from tests.scenes import A, B, voc_xml, write

HIT = "a 0.9 1 1 101 101"


@pytest.fixture
def tree(tmp_path):
    sets = {"train": "b\n", "my_val": "a\r\n\r\n", "trainval": "a\nb\n", "dog_train": "b  1\n"}
    files = {f"VOCdevkit/VOC2012/ImageSets/Main/{name}.txt": text for name, text in sets.items()}
    files |= {f"VOCdevkit/VOC2012/Annotations/{stem}.XML": voc_xml(("dog", A)) for stem in "ab"}
    return write(tmp_path, {**files, "dt/a.txt": "dog 0.9 1 1 101 101", "results/comp4_det_trainval_dog.txt": HIT})


def test_the_image_set_is_never_inferred_from_the_detections(tree):
    with pytest.raises(detmap.InputError, match=r"image sets 'my_val', 'train', 'trainval'\.\nChoose one with `split`"):
        detmap.evaluate(tree / "VOCdevkit", tree / "dt")


def test_the_image_set_comes_from_the_flag_or_the_result_files(tree):
    assert detmap.evaluate(tree / "VOCdevkit", tree / "dt", split="my_val").metrics == {"mAP": 1}
    assert detmap.evaluate(tree, tree / "results").metrics == {"mAP": 0.5}


def test_results_of_several_sets_need_the_flag(tree):
    write(tree, {"results/comp4_det_my_val_dog.txt": HIT})
    with pytest.raises(detmap.InputError, match="`split`"):
        detmap.evaluate(tree, tree / "results")
    assert detmap.evaluate(tree, tree / "results", split="my_val").metrics == {"mAP": 1}


def test_results_of_two_runs_are_refused(tree):
    write(tree, {"results/comp4_7f3a_det_trainval_dog.txt": HIT})
    with pytest.raises(detmap.InputError, match="both for 'dog'"):
        detmap.evaluate(tree, tree / "results")


def test_a_listed_image_needs_its_annotation(tree):
    (tree / "VOCdevkit/VOC2012/Annotations/b.XML").unlink()
    with pytest.raises(detmap.InputError, match="lists 'b', which has no XML file"):
        detmap.evaluate(tree, tree / "results")


def test_the_parts_of_an_object_are_no_objects(tmp_path):
    part = voc_xml(("head", B)).partition("</size>")[2].removesuffix("</annotation>").replace("object", "part")
    write(tmp_path, {"a.xml": voc_xml(("person", A)).replace("</object>", f"{part}</object>")})
    truth = detmap.read_ground_truth(tmp_path)
    assert (truth.classes.names, truth.boxes.values.tolist()) == (["person"], [A])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc_xml(("dog", A))[:-5], "not valid XML"),
        (voc_xml(("dog", A), ("dog", [1, 1, "x", 5])), "object 2: xmax is 'x'"),
        (voc_xml(("dog", [1, 1, "nan", 5])), "object 1: bndbox is"),
        (voc_xml(("", A)), "object 1: class is ''"),
        ("<html/>", "not a VOC annotation"),
        ('<!DOCTYPE a [<!ENTITY e "g">]>' + voc_xml(("do&e;", A)), "entities"),
        ('<!DOCTYPE a SYSTEM "a.dtd">' + voc_xml(("do&e;", A)), "not valid XML"),
        (voc_xml(("dog", A)) * 2, "not valid XML"),
        (voc_xml(("dog", A)) + "more", "not valid XML"),
        (voc_xml(("dog", A)) + "</file><file>" + voc_xml(("dog", A)), "not valid XML"),
        (voc_xml(("dog", A)).replace("<object>", "<outputs/><object>"), "under <outputs>"),
        ('<?xml version="1.0" encoding="ascii"?>' + voc_xml(("狗", A)), "declares the encoding 'ascii'"),
        ("<annotation>" + "<a>" * 100_000, "not valid XML"),
        (voc_xml(("狗", A)).encode("gbk"), "`encoding`"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, message):
    good = voc_xml(("dog", A))
    with pytest.raises(detmap.InputError, match=message) as refusal:
        detmap.read_ground_truth(write(tmp_path, {"0.xml": good, "a.xml": text, "b.xml": good}))
    assert "a.xml" in str(refusal.value)


def test_the_files_of_one_folder_may_differ_in_encoding_and_in_what_precedes_the_root(tmp_path):
    text = voc_xml(("狗", A))
    files = {
        "a.xml": f'\n<?xml version="1.0" encoding="GBK"?>\n{text}'.encode("gbk"),
        "b.xml": f'<?xml version="1.0" encoding="UTF-16"?>{text}'.encode("utf-16"),
        "c.xml": f"<!-- <b> -->\n<?style x?><!DOCTYPE annotation [<!ELEMENT name ANY>]>{text}\n<!-- end -->",
        "d.xml": text.replace("object>", "Object>").encode("utf-8-sig"),
    }
    truth = detmap.read_ground_truth(write(tmp_path, files))
    assert (truth.classes.names, truth.image.tolist()) == (["狗"], [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("tree_name", "folders", "expected"),
    [
        ("VOC2008", ("", ""), 6 / 11),
        ("voc_2009", ("", ""), 6 / 11),
        ("VOC2010", ("", ""), 1 / 2),
        ("data", ("VOC2008", "VOC2009"), 6 / 11),
        ("data", ("VOC2007", "VOC2012"), 1 / 2),
        ("data", ("VOC2007", "images"), 1 / 2),
        ("VOC2012", ("VOC2008", "VOC2008"), 1 / 2),
    ],
)
def test_the_years_until_2009_use_eleven_points(tmp_path, tree_name, folders, expected):
    files = {
        f"{tree_name}/Annotations/{stem}.xml": voc_xml(("dog", A)).replace("<size>", f"<folder>{folder}</folder><size>")
        for stem, folder in zip("ab", folders, strict=True)
    }
    write(tmp_path, {**files, "dt/a.txt": "dog 0.9 1 1 101 101"})
    assert detmap.evaluate(tmp_path / tree_name, tmp_path / "dt").metrics["mAP"] == pytest.approx(expected)
