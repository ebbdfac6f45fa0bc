"""Huge integers end in a result or a refusal, and users' escape sequences never reach a terminal."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.scenes import write

COCO = "eval coco/truth.json coco/detections.json"
YOLO = "eval yolo/data.yaml yolo/predictions"
OPEN_IMAGES = "eval openimages/boxes.csv openimages/detections.csv --image-labels openimages/labels.csv"
CLASSIFY = "classify classification/animals.csv --label species --score cat dog bird"
RANK = "rank competition/competition.toml competition/submissions/owls.csv"
HOST = 'ground_truth = "coco/truth.json"\n'
HUGE = pytest.mark.parametrize("number", ["9" * 400, "9" * 5000], ids=len)
ESCAPE = "\x1b]0;title\x07"


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))


@pytest.mark.parametrize("number", ["9" * 400, "9" * 5000, "0x" + "f" * 5000], ids=len)
@pytest.mark.parametrize(
    ("line", "text"),
    [
        *(
            (f"{COCO} --protocol given", text)
            for text in ("max_detections = #", "iou_thresholds = [#]", "extends = #", "name = #", "areas.all = [0, #]")
        ),
        *(
            ("rank given", HOST + text)
            for text in ("max_dets = #", "iou = #", "classes = [#]", "metric = #", "limits.megabytes = #")
        ),
        (f"{OPEN_IMAGES} --hierarchy given", '{"LabelName": "all", "Subcategory": [{"LabelName": #}]}'),
        (f"{COCO} --class-map given", '{"1": #}'),
        (f"{COCO} --class-map given", "1 #"),
        (f"{COCO} --image-list given", "#"),
        ("eval given.yaml yolo/predictions", "val: yolo/images/val\nnc: #"),
        ("eval given.yaml yolo/predictions", "val: yolo/images/val\nnames: {#: cat}"),
    ],
)
def test_a_huge_setting_is_refused_in_few_words(command, line, text, number):
    write(Path(), dict.fromkeys(["given", "given.yaml"], text.replace("#", number)))
    status, _, error = command(*line.split())
    assert status == 2
    assert len(error) < 1000


@HUGE
@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{COCO} {flag} #"
            for flag in ("--max-dets", "--threads", "--class-offset", "--folds", "--iou", "--classes")
        ),
        f"{COCO} --analyze --worst #",
        f"{YOLO} --image-sizes #x#",
        f"{YOLO} --class-offset #",
        *(f"{CLASSIFY} {flag} #" for flag in ("--top-k", "--positive", "--beta", "--threads")),
        *(f"{RANK} {flag} #" for flag in ("--resamples", "--seed")),
        *(
            f"compare coco/truth.json coco/detections.json coco/retrained.json {flag} #"
            for flag in ("--resamples", "--seed")
        ),
        "split coco/truth.json --folds #",
        "split coco/truth.json --folds 2 --seed #",
    ],
)
def test_a_huge_flag_gives_no_traceback(command, line, number):
    assert command(*line.replace("#", number).split())[0] in (0, 2)


@pytest.mark.fuzz
@HUGE
@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("coco/truth.json", COCO),
        ("coco/truth.json", "convert coco/truth.json out --to yolo --overwrite"),
        ("coco/detections.json", COCO),
        ("shapes/masks.json", "eval shapes/truth.json shapes/masks.json --iou-type segm"),
        ("table/detections.csv", "eval coco/truth.json table"),
        ("voc/Annotations/hall.xml", "eval voc/Annotations voc/results"),
        ("voc/results/comp4_det_test_cat.txt", "eval voc/Annotations voc/results"),
        ("yolo/image_sizes.csv", f"{YOLO} --image-sizes yolo/image_sizes.csv"),
        ("dota/labelTxt/bay.txt", "eval dota/labelTxt dota/results"),
        ("openimages/boxes.csv", OPEN_IMAGES),
        ("classification/screening.csv", "classify classification/screening.csv --label label --score score"),
        ("classification/screening.csv", "split classification/screening.csv --folds 2 --group patient"),
        ("competition/submissions/owls.csv", f"{RANK} --resamples 0"),
    ],
)
def test_a_huge_number_anywhere_in_the_data_gives_no_traceback(command, file, line, number):
    text = Path(file).read_text()
    spans = [match.span() for match in re.finditer(r"[0-9.]*[0-9]", text)]
    assert spans
    for start, end in {*spans[:8], *spans[-8:], *spans[len(spans) // 2 :][:8]}:
        Path(file).write_text(text[:start] + number + text[end:])
        assert command(*line.split())[0] in (0, 2)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_split_keeps_escape_sequences_for_a_pipe_and_spells_them_out_for_a_terminal(command, monkeypatch, is_terminal):
    write(Path(), {"labels.csv": f"label,a{ESCAPE}b\n" + f"cat{ESCAPE}s,1\ndog,2\n" * 2})
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    status, printed, _ = command("split", "labels.csv", "--folds", 2)
    assert status == 0
    assert (printed.count(ESCAPE), printed.count(r"\x1b]0;title\x07")) == ((0, 3) if is_terminal else (3, 0))


def test_a_command_runs_with_its_output_closed(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert [command(*COCO.split(), "--fail-under", f"AP={least}")[0] for least in (0, 1)] == [0, 1]


def test_usage_errors_and_gates_spell_out_escape_sequences(command):
    write(Path(), {"given": 'extends = "voc12"\nsummary = [{ name = "a\\u001bb" }]'})
    for words in ([ESCAPE], ["--protocol", "given", "--fail-under", "a\x1bb=1"]):
        _, printed, error = command(*COCO.split(), *words)
        assert "\x1b" not in printed + error
        assert r"\x1b" in error
