"""What a submission may look like, and what it may not."""

import gzip
import io
import json
import os
import random
import re
import stat
import struct
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

import detmap
from detmap.leaderboard import Competition
from tests.conftest import ROOT
from tests.leaderboard.hosts import by_image, competition, defined, text_row, zipped
from tests.scenes import A, B, X, box, corners, ground_truth, write

GROUND_TRUTH = ground_truth(box(*A), box(*B, label=2), box(*A, image=2), images=(1, 2, 3), names=("class0", "class1"))
DETECTIONS = [box(*X, score=0.9), box(*A, score=0.8), box(*B, label=2, score=0.7), box(*A, image=3, score=0.6)]
EXPECTED = defined(detmap.evaluate(GROUND_TRUTH, DETECTIONS).metrics)
STRINGS = 'prediction_string = "label score xmin ymin xmax ymax"\n'
TEXTS = {f"picture{image}.txt": "\n".join(rows) for image, rows in by_image(DETECTIONS, text_row).items()}
TABLE = pd.DataFrame(
    [[each["image_id"], each["category_id"], each["score"], *corners(each)] for each in DETECTIONS],
    columns=["image_id", "category_id", "score", "xmin", "ymin", "xmax", "ymax"],
)
LITTER = {
    "__MACOSX/run/._results.json": b"\0\5\26\7",
    "run/.DS_Store": b"\0",
    "run/README.txt": "Team 7, run 3 of 2024 05 12",
    "det_model_notes.txt": "hello",
    "run/README_v2.txt": "",
    "run/config.json": {"categories": [{"id": 0}]},
    "run/train.py": "",
    "metadata": "description: none",
}


def yolo_row(record):
    left, top, width, height = record["bbox"]
    box = (left + width / 2) / 800, (top + height / 2) / 600, width / 800, height / 600
    return " ".join(map(str, [2 - record["category_id"], *box, record["score"]]))


def as_workbook(frame):
    frame.to_excel(data := io.BytesIO(), index=False)
    return data.getvalue()


FORMS = {
    "json": {"results.json": DETECTIONS},
    "document": {"RESULTS.JSON": {**GROUND_TRUTH, "annotations": DETECTIONS}},
    "utf-16": {"results.json": json.dumps(DETECTIONS).encode("utf-16")},
    "text": TEXTS,
    "devkit": {
        f"results/VOC2007/Main/comp4_det_test_class{label - 1}.txt": "\n".join(
            " ".join(map(str, [f"picture{each['image_id']}", each["score"], *corners(each)]))
            for each in DETECTIONS
            if each["category_id"] == label
        )
        for label in (1, 2)
    },
    "yolo": {
        "classes.txt": "class1\nclass0\n",
        **{f"labels/picture{image}.txt": "\n".join(rows) for image, rows in by_image(DETECTIONS, yolo_row).items()},
    },
    "table": {"boxes.csv": TABLE.to_csv(index=False)},
    "workbook": {"boxes.xlsx": as_workbook(TABLE)},
    "json-lines": {"results.jsonl": "\n".join(map(json.dumps, DETECTIONS))},
    "parquet": {"boxes.parquet": TABLE.to_parquet()},
    "kaggle": {
        "submission.csv": "image_id,PredictionString\npicture2,\n"
        + "".join(f"picture{image},{' '.join(rows)}\n" for image, rows in by_image(DETECTIONS, text_row).items())
    },
}


@pytest.fixture
def host(tmp_path):
    return lambda settings="": competition(tmp_path / "host", GROUND_TRUTH, STRINGS + settings)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("packing", ["zip", "folder", "windows zip"])
def test_every_format_scores_alike_among_litter(score, host, tmp_path, form, packing):
    members = LITTER | {f"run/{name}": content for name, content in FORMS[form].items()}
    if packing == "windows zip":
        members = {name.replace("/", "\\"): content for name, content in members.items()}
    submission = write(tmp_path / "res", members) if packing == "folder" else zipped(tmp_path / "team.zip", members)

    scores, messages = score(host(), submission)

    assert scores == EXPECTED
    assert "Left out 5 files without results: 'det_model_notes.txt', 'run/README.txt', 'run/README_v2.txt'" in messages


@pytest.mark.parametrize("form", ["json", "table", "parquet", "kaggle"])
@pytest.mark.parametrize("rename", ["{}", "{}.gz", "upload"])
def test_one_file_may_be_packed_or_renamed(score, host, tmp_path, form, rename):
    [(name, content)] = FORMS[form].items()
    file = write(tmp_path, {rename.format(name): content}) / rename.format(name)
    if rename.endswith(".gz"):
        file.write_bytes(gzip.compress(file.read_bytes()))
    assert score(host(), file) == (EXPECTED, "")


def test_images_in_folders_are_found_by_their_paths(score, tmp_path):
    objects = ground_truth(box(*A), box(*B, image=2), images=(1, 2))
    objects["images"][0]["file_name"], objects["images"][1]["file_name"] = "day/1.jpg", "night/1.jpg"
    members = {"run/day/1.txt": "cat 1 1 1 101 101", "run/night/1.txt": "cat 1 201 1 301 101"}
    assert score(competition(tmp_path, objects), zipped(tmp_path / "a.zip", members)).scores["AR1"] == 1


def test_readers_see_nothing_of_the_disk_but_the_submission(host, tmp_path):
    contest = Competition(host())
    files = [zipped(tmp_path / f"{form}.zip", members) for form, members in FORMS.items()]
    for file in files:
        contest.score(file)  # so that imports are done
    touched = []
    with pytest.MonkeyPatch.context() as patch:
        for name in ("stat", "lstat", "open", "listdir", "scandir", "access", "mkdir"):
            real = getattr(os, name)
            patch.setattr(os, name, lambda path, *a, real=real, **k: touched.append(path) or real(path, *a, **k))
        for file in files:
            contest.score(file)
    assert touched == list(map(str, files))


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


def inner_zip():
    return zipped(io.BytesIO(), {"results.json": DETECTIONS}).getvalue()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({link("results.json"): "../host/truth.json"}, "'results.json' is a link"),
        ({"a.json": DETECTIONS, link("__MACOSX/x"): "/"}, "'__MACOSX/x' is a link"),
        ({"../results.json": DETECTIONS}, "'../results.json' leads outside"),
        ({"a\\..\\..\\results.json": DETECTIONS}, "results.json' leads outside"),
        ({"/tmp/results.json": DETECTIONS}, "'/tmp/results.json' leads outside"),
        ({"C:/results.json": DETECTIONS}, "'C:/results.json' leads outside"),
        ({"a.json": DETECTIONS, "./a.json": []}, "holds 'a.json' twice"),
        ({"a.json": DETECTIONS, "more/Inner.ZIP": inner_zip()}, "'more/Inner.ZIP' is an archive"),
        ({"a.json.gz": gzip.compress(b"[]")}, "'a.json.gz' is an archive"),
        ({"a.json": inner_zip()}, "team.zip/a.json is an archive"),
        ({"a.json": DETECTIONS, "old/b.json": []}, "more than one set of results: 'a.json', 'old/b.json'"),
        ({"a.json": DETECTIONS, **TEXTS}, "more than one set of results: 'a.json', 'picture1.txt'"),
        ({f"{run}/picture1.txt": TEXTS["picture1.txt"] for run in "ab"}, "'a/picture1.txt', 'b/picture1.txt'"),
        ({"a" * 60_000 + ".json": DETECTIONS}, "aaa... has over 1,024 characters"),
        ({"picture1.txt": "out of memory"}, "team.zip/picture1.txt begins with"),
        ({"model.pt": b"\0"}, "holds no results, but 'model.pt'"),
        ({"data.yaml": "path: ../host\nval: ."}, "holds no results, but 'data.yaml'"),
        ({}, "holds no results, but no file"),
        ({**TEXTS, "picture2.txt": "out of memory"}, "team.zip/picture2.txt, line 1: expected"),
        ({"a.json": '[{"image_id": 1'}, "team.zip/a.json, record 1: the JSON ends early"),
        ({"a.json": b'[{"image_id": "\xe9"}]'}, "is not UTF-8.\nSave the file as UTF-8."),
        ({"a.json": GROUND_TRUTH}, "has no scores.\nGive each detection a score."),
        ({"a.json": [box(9, 9, 1, 1, score=1)]}, "its size is negative. Write boxes in the layout"),
        ({"a.json": [box(*A, label=7, score=1)]}, "category_id 7 is not in the competition"),
        ({"a.json": [box(*A, image=7, score=1)]}, "image_id 7 is not in the competition"),
        ({"a.csv": "id,boxes\n1,\n"}, "has no column 'PredictionString'"),
    ],
)
def test_a_refusal_names_the_member_and_removes_earlier_scores(score, host, tmp_path, members, message):
    assert score(host(), zipped(tmp_path / "good.zip", FORMS["json"])).scores

    scores, messages = score(host(), zipped(tmp_path / "team.zip", members))

    assert scores is None
    assert message in messages
    assert str(tmp_path) not in messages


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes and symbolic links")
def test_a_folder_gets_the_same_checks(score, host, tmp_path):
    contest, folder = host(), write(tmp_path / "res", {"run/notes.md": ""})
    for name, target in (("results.json", contest.with_name("truth.json")), ("more", contest.parent)):
        (folder / "run" / name).symlink_to(target)
        assert f"res: 'run/{name}' is a link" in score(contest, folder).messages
        assert f"'{name}' is a link" in score(contest, folder / "run" / name).messages
        (folder / "run" / name).unlink()
    os.mkfifo(folder / "results.json")
    assert "'results.json' is a pipe or a device" in score(contest, folder).messages
    assert "cannot read absent.zip: No such file" in score(contest, tmp_path / "absent.zip").messages


def test_a_compression_that_cannot_be_bounded_is_refused(score, host, tmp_path):
    submission = zipped(tmp_path / "team.zip", FORMS["json"], zipfile.ZIP_BZIP2)
    assert "'results.json' has a password or an unusual compression" in score(host(), submission).messages


def test_a_member_that_understates_its_size_is_not_read_past_it(score, host, tmp_path):
    file = zipped(tmp_path / "team.zip", {"a.json": "[" + " " * 999_998 + "]"})
    file.write_bytes(file.read_bytes().replace(struct.pack("<I", 1_000_000), struct.pack("<I", 10)))
    assert "cannot read team.zip/a.json: it is damaged" in score(host(), file).messages


@pytest.mark.parametrize("packing", ["zip", "folder"])
@pytest.mark.parametrize(
    ("limit", "form", "message"),
    [
        ("bytes = 50", "json", "more than 50 bytes"),
        ("unpacked_bytes = 50", "text", "more than 50 unpacked bytes"),
        ("members = 1", "text", "more than 1 members"),
        *(("detections = 3", form, "more than 3 detections") for form in FORMS),
        ("detections_per_image = 2", "json", "image 'picture1.jpg' has more than 2 detections"),
    ],
)
def test_the_host_sets_the_limits(score, host, tmp_path, packing, limit, form, message):
    submission = zipped(tmp_path / "a.zip", FORMS[form]) if packing == "zip" else write(tmp_path / "a", FORMS[form])
    assert message in score(host(f"[limits]\n{limit}"), submission).messages


def test_input_at_the_limits_is_scored(score, host, tmp_path):
    size = sum(map(len, TEXTS.values()))
    limits = f"[limits]\nunpacked_bytes = {size}\nmembers = 2\ndetections = 4\ndetections_per_image = 3"
    assert score(host(limits), zipped(tmp_path / "a.zip", TEXTS)).scores == EXPECTED


def write_bombs(folder):
    """Each stands for far more than the memory that it will be given. Yields the file and the limit that it is past."""
    spaces = gzip.compress(b" " * (1 << 22))
    (folder / "spaces.json.gz").write_bytes(gzip.compress(b"[") + spaces * 1000)
    yield "spaces.json.gz", "more than 100 times its size"

    claim = zipped(folder / "claim.zip", {"a.json": " " * 123_456}).read_bytes()
    (folder / "claim.zip").write_bytes(claim.replace(struct.pack("<I", 123_456), struct.pack("<I", 4_000_000_000)))
    yield "claim.zip", "more than 100 times its size"

    one = zipped(io.BytesIO(), {"a": ""}).getvalue()
    start, end = one.index(b"PK\1\2"), one.index(b"PK\5\6")
    directory = one[start:end] * 1_000_000
    (folder / "many.zip").write_bytes(
        one[:start] + directory + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(directory), start, 0)
    )
    yield "many.zip", "more than 200,000 members"

    with open(folder / "sparse.json", "wb") as file:
        file.truncate(5_000_000_000)
    yield "sparse.json", "more than 4,000,000,000 bytes"

    for name, start, row in [
        ("rows.json", b"[", b"{},"),
        ("picture1.txt", b"", b"a 1 1 1 1 1\n"),
        ("rows.csv", b"image_id,class,score,x1,y1,x2,y2\n", b"1,1,1,1,1,1,1\n"),
    ]:
        (folder / name).write_bytes(start + row * (40_000_000 // len(row)))
        yield name, "more than 1,000 detections"

    rows = "".join(f"{image},{'1 1 1 1 1 1 ' * 1000}\n" for image in range(1000))
    (folder / "strings.csv").write_text(f"id,PredictionString\n{rows}")
    yield "strings.csv", "more than 1,000 detections"

    cells = pd.Categorical.from_codes([0] * 1000, ["1 " * 5_000_000])
    pd.DataFrame({"id": range(1000), "PredictionString": cells}).to_parquet(folder / "cell.parquet", store_schema=False)
    yield "cell.parquet", "more than 100 times its size"


@pytest.mark.skipif(sys.platform != "linux" or "LD_PRELOAD" in os.environ, reason="needs a limit on memory")
def test_input_past_a_limit_is_refused_without_being_held(host, tmp_path):
    bombs = dict(write_bombs(tmp_path))
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (700 << 20,) * 2)\n"
        "from detmap.cli.main import main\n"
        "for file in sys.argv[3:]: assert main(['score', sys.argv[1], file, '--out', sys.argv[2], '--threads=2']) == 2"
    )
    arguments = [host("[limits]\ndetections = 1000"), tmp_path / "out", *(tmp_path / name for name in bombs)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}

    run = subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, env=environment, capture_output=True)

    assert run.returncode == 0, run.stderr.decode()
    for message, (name, limit) in zip(re.findall(r"(?m)^error: .*", run.stderr.decode()), bombs.items(), strict=True):
        assert message.startswith(f"error: {name} ")
        assert limit in message


@pytest.mark.fuzz
@pytest.mark.parametrize("form", ["json", "text", "kaggle", "parquet"])
def test_a_damaged_archive_is_scored_or_refused(host, tmp_path, form):
    rng, contest = random.Random(form), Competition(host())
    [*_, content] = FORMS[form].values()
    plain = content if isinstance(content, bytes) else json.dumps(DETECTIONS).encode()
    sound = [zipped(io.BytesIO(), FORMS[form], way).getvalue() for way in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)]
    refused = 0
    for _ in range(250):
        data = bytearray(rng.choice([*sound, plain, gzip.compress(plain)]))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 128, 255, rng.randrange(256)])
        (tmp_path / "upload").write_bytes(data)
        try:
            contest.score(tmp_path / "upload")
        except detmap.InputError:
            refused += 1
    assert 50 < refused < 250
