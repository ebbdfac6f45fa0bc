"""No output replaces an input, and a refusal changes nothing on the disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import detmap
from tests.conftest import ROOT
from tests.scenes import write

COCO = "eval coco/truth.json coco/detections.json"
YOLO = "eval yolo/data.yaml yolo/predictions --image-sizes yolo/image_sizes.csv"
CLASSIFY = "classify classification/screening.csv --label label --score score"
HOST = "competition/competition.toml"


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    detections = Path("coco/detections.json").read_text()
    files = {
        "sub/scores.json": detections,
        "sub/team.json": detections,
        "team/found.json": detections,
        "locked.csv": "mine",
    }
    files |= {"rules": 'extends = "coco"', "folds.csv": "image_id,fold\n1,a\n2,a\n3,b\n4,b\n"}
    write(Path(), files | {"yolo/labels/train/a.txt": "0 0.5 0.5 0.1 0.1", "names": "cat\ncup\ndog"})
    os.chmod("locked.csv", 0o444)
    link = os.link if os.name == "nt" else os.symlink  # on Windows, a symbolic link needs a privilege
    link("table/detections.csv", "soft.csv")
    os.link("table/detections.csv", "hard.csv")


def on_disk():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval coco/truth.json table --csv table/detections.csv", "also an input"),
        ("eval coco/truth.json table --csv soft.csv", "also an input"),
        ("eval coco/truth.json table --csv fine.csv --outcomes hard.csv", "also an input"),
        ("eval coco/truth.json table --csv table/classes.csv", "would be read as a part"),
        (f"{COCO} --protocol rules --csv rules", "also an input"),
        (f"{COCO} --folds folds.csv --outcomes coco/../folds.csv", "also an input"),
        (f"{YOLO} --csv yolo/image_sizes.csv", "also an input"),
        (f"{YOLO} --names names --csv names", "also an input"),
        (f"{YOLO} --csv yolo/labels/val/hall.txt", "also an input"),
        (f"{YOLO} --csv yolo/predictions/new.txt", "would be read as a part"),
        ("eval yolo yolo/predictions --csv yolo/data.yaml", "not .yaml"),
        ("eval yolo yolo/predictions --split val --csv yolo/labels/train/a.txt", "also an input"),
        (f"{COCO} --csv fine.csv --outcomes locked.csv", "read-only"),
        (f"{COCO} --csv one.csv --outcomes ./one.csv", "two outputs"),
        ("eval absent absent --csv x.XLSX", "not .xlsx"),
        ("eval absent absent --outcomes x.csv.gz", "not .gz"),
        ("eval absent absent --report x.md", "not .md"),
        ("eval absent absent --plots x.png", "not a .png file"),
        (f"{CLASSIFY} --curves classification/screening.csv", "also an input"),
        (f"{CLASSIFY} --curves x.parquet", "not .parquet"),
        ("split yolo --split val --folds 2 --out yolo/labels/val/hall.txt", "also an input"),
        ("split yolo/data.yaml --folds 2 --image-sizes yolo/image_sizes.csv --out yolo/image_sizes.csv", "an input"),
        ("convert coco/truth.json coco/truth.json --to coco --overwrite", "also an input"),
        ("convert yolo/data.yaml yolo --to yolo --overwrite", "also an input"),
        ("convert coco/truth.json new/x.xml --to coco", "not .xml"),
        ("convert coco/truth.json x.zip --to voc", "not a .zip file"),
        (f"score {HOST} sub --out sub", "also an input"),
        (f"score {HOST} sub/scores.json --out sub", "also an input"),
        (f"score {HOST} sub/team.json --out sub", "may be a submission"),
        (f"score {HOST} --out sub", "give a submission"),
        (f"score {HOST} team --out team/out", "also an input"),
        (f"score {HOST} --kit kit.zip", "not a .zip file"),
        (f"rank {HOST} team --csv team/ranks.csv", "also an input"),
        (f"rank {HOST} team --csv competition/private.txt", "also an input"),
        (f"rank {HOST} team --csv ranks.xlsx", "not .xlsx"),
    ],
)
def test_a_refused_output_changes_nothing(command, line, message):
    before = on_disk()
    status, printed, error = command(*line.split())
    assert (status, printed) == (2, "")
    assert message in error
    assert on_disk() == before


@pytest.mark.parametrize(
    "line",
    [
        f"{COCO} --csv coco/classes.csv --outcomes rows.txt",
        "eval yolo yolo/predictions --split val --image-sizes yolo/image_sizes.csv --csv yolo/classes.csv",
        f"{YOLO} --csv yolo/predictions/classes.csv",
        "eval voc/Annotations voc/results --csv voc/classes.txt",
        "convert voc/Annotations voc/yolo --to yolo --overwrite",
        f"score {HOST} team --out .",
        f"rank {HOST} team --resamples 0 --csv ranks.tsv",
    ],
)
def test_an_earlier_output_beside_the_inputs_is_replaced(command, line):
    first = command(*line.split())
    assert first[0] == 0
    assert command(*line.split()) == first


@pytest.mark.optional
def test_plots_stay_out_of_the_images_and_take_the_other_outputs_with_them(command):
    pytest.importorskip("matplotlib")
    from PIL import Image

    os.makedirs("yolo/images/val")
    for name in ("garden", "hall", "kitchen", "street"):
        Image.new("RGB", (64, 48)).save(f"yolo/images/val/{name}.jpg")
    before = on_disk()
    error = command(*["eval", "yolo/data.yaml", "yolo/predictions", "--csv", "a.csv", "--plots", "yolo/images/val"])[2]
    assert "would be read as a part" in error
    assert on_disk() == before


def test_a_result_knows_its_inputs_from_any_working_folder():
    result = detmap.evaluate("coco/truth.json", "table", folds="folds.csv").whole
    later = detmap.evaluate(
        detmap.read_ground_truth("openimages/boxes.csv"),
        "openimages/detections.csv",
        protocol="coco",
        ignore_unknown=True,
    )
    os.chdir("table")
    for scored, path in [(result, "detections.csv"), (result, "../folds.csv"), (later, "../openimages/boxes.csv")]:
        with pytest.raises(detmap.InputError, match="also an input"):
            detmap.report.write_outcomes(scored, path)
    with pytest.raises(detmap.InputError, match=r"not \.xlsx"):
        detmap.report.write_outcomes(result, "../rows.xlsx")


def test_a_tsv_file_gets_tabs(command):
    command(*COCO.split(), "--csv", "a.tsv", "--outcomes", "b.tsv")
    for name in ("a.tsv", "b.tsv"):
        header = Path(name).read_text("utf-8-sig").splitlines()[0]
        assert "\t" in header
        assert "," not in header


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/stdout")
def test_a_table_sent_to_redirected_output_is_added_to_it():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        subprocess.run([sys.executable, "-m", "detmap", *COCO.split(), "--csv", "/dev/stdout"], stdout=log, check=True)
    text = Path("log").read_text("utf-8")
    assert text.startswith("earlier\n\ufeffname,objects")
    assert "AR100" in text
