"""What the host's check shows, what a participant's check catches, and what a published page holds."""

import json
import random
import tracemalloc

import pyarrow as pa
import pyarrow.parquet
import pytest

from detmap.leaderboard import Competition, rank
from detmap.ranking.resampling import Resampler
from tests.leaderboard.hosts import SPLITS, competition, split_competition, zipped
from tests.scenes import A, box, write


def coco(objects, images=5, classes=3):
    return {
        "images": [{"id": key, "width": 100, "height": 100} for key in range(1, images + 1)],
        "categories": [{"id": key, "name": f"class{key}"} for key in range(1, classes + 1)],
        "annotations": objects,
    }


def record(image, label, bbox=(10, 10, 20, 20), **more):
    return {"image_id": image, "category_id": label, "bbox": list(bbox), **more}


def test_the_hosts_check_counts_what_each_split_holds(command, tmp_path):
    objects = [*(record(1, 1, (step, 0, 5, 5)) for step in range(4)), record(2, 2), record(3, 3), record(5, 3)]
    write(tmp_path, {"open.txt": "1\n2", "closed.txt": "2\n3"})
    contest = competition(tmp_path, coco(objects), f"max_dets = 3\n{SPLITS}")

    overview = json.loads(command("rank", contest, "--json")[1])["overview"]

    assert [list(split.values()) for split in overview["splits"]] == [
        ["public", True, 2, 5, 1, ["class3"]],
        ["hidden_half", False, 2, 2, 0, ["class1"]],
    ]
    assert overview["overlaps"] == [{"first": "public", "second": "hidden_half", "size": 1}]
    assert "No split lists 2 images" in command("rank", contest)[1]


def test_a_kit_catches_corners_given_as_sizes(command, score, tmp_path):
    contest, kit = competition(tmp_path, coco([record(1, 1)])), tmp_path / "kit/competition.toml"
    command("score", contest, "--kit", kit.parent)

    def check(right, bottom, copies=1):
        records = [record(1, 1, (50 + step, 50, right, bottom), score=step / 10) for step in range(10)]
        return command("score", kit, write(tmp_path, {"a.json": records * copies}) / "a.json", "--check")[::2]

    status, error = check(80, 90)
    assert (status, "would not if they were left, top, right, bottom" in error) == (2, True)
    assert score(contest, tmp_path / "a.json") == (None, error)
    assert check(30, 40) == (0, "")
    assert check(300, 400)[1].startswith("note: 100% of the boxes reach out")
    assert "repeated exactly" in check(30, 40, copies=2)[1]
    assert "--check" in command("score", kit, tmp_path / "a.json", "--out", tmp_path / "out")[2]


def test_unclipped_boxes_around_large_objects_are_scored(score, tmp_path):
    objects = coco([record(image, 1, (15, 15, 85, 85)) for image in range(1, 11)], images=10)
    records = [record(image, 1, (15, 15, 90 + image, 95), score=image / 10) for image in range(1, 11)]

    outcome = score(competition(tmp_path, objects), write(tmp_path, {"a.json": records}) / "a.json")

    assert outcome.scores["AP50"] == pytest.approx(1)
    assert "note: 100% of the boxes reach out of their images, but would not if" in outcome.messages


@pytest.mark.parametrize(
    "settings",
    [
        "",
        'box_format = "xyxy"\nnormalized = true\nclass_offset = 1',
        'prediction_string = "score x y w h"',
        'iou_type = "segm"',
        'iou_type = "keypoints"\nsigmas = [0.1]',
    ],
)
def test_the_sample_submission_is_scored(command, score, tmp_path, settings):
    shapes = {"segmentation": [[0, 0, 9, 0, 9, 9]], "keypoints": [1, 1, 2], "num_keypoints": 1, "area": 100}
    contest = competition(tmp_path, coco([record(1, 1, **shapes)]), settings)
    command("score", contest, "--kit", tmp_path / "kit")
    [sample] = (tmp_path / "kit").glob("sample_submission.*")
    assert score(contest, sample).scores


@pytest.mark.parametrize("names", [{"classes.txt": "cat\ndog\nemu"}, {}])
def test_class_numbers_that_fit_from_0_and_from_1_count_from_0_with_a_notice(score, tmp_path, names):
    labels = {"a.txt": "1 0.5 0.5 0.2 0.2", **names}

    def submit(*numbers, settings="", **more):
        contest = competition(tmp_path, labels, f'image_sizes = "100x100"\n{settings}', "labels")
        records = [record("a", key, (40, 40, 20, 20), score=0.9 * bool(key), **more) for key in numbers]
        return score(contest, write(tmp_path, {"a.json": records}) / "a.json")

    assert "If yours count from 1, subtract 1" in submit(2).messages
    assert submit(1).scores["AP"] == pytest.approx(1)
    accepted = [submit(1, 0), submit(2, file_name="a.jpg"), submit(1, settings="class_offset = 0")]
    assert [each.scores["AP"] for each in accepted] == pytest.approx([1, 1, 1])
    assert not any("If yours count" in each.messages for each in accepted)
    if names:
        assert submit(2, 3).scores["AP"] == pytest.approx(1)


@pytest.mark.parametrize("names", [{"classes.txt": "cat\ndog\nemu\nfox\ngnu"}, {}])
def test_classes_that_evidently_count_from_1_are_refused_by_the_published_images_alone(score, tmp_path, names):
    images = range(80)
    labels = [random.Random(image).randrange(3) for image in images]
    write(tmp_path, {"open.txt": "\n".join(map(str, images[:40])), "closed.txt": "\n".join(map(str, images[40:]))})

    def submit(numbers, labels=labels, settings=""):
        files = {f"{image}.txt": f"{label} 0.5 0.5 0.2 0.2" for image, label in enumerate(labels)} | names
        contest = competition(tmp_path, files, f'image_sizes = "100x100"\n{settings}\n{SPLITS}', "labels")
        records = [record(image, key, (40, 40, 20, 20), score=0.9) for image, key in enumerate(numbers)]
        return score(contest, write(tmp_path, {"a.json": records}) / "a.json")

    from_one = [label + 1 for label in labels]
    refused = submit(from_one)
    assert (refused.scores, "Subtract 1 from each category_id" in refused.messages) == (None, True)
    assert submit(from_one, labels[:40] + from_one[40:]) == refused
    assert submit(from_one, from_one[:40] + labels[40:]).scores["public_AP"] == pytest.approx(1)
    assert submit(from_one, settings="publish = []").scores == {}
    assert submit([*from_one[:-1], 0]).scores["public_AP"] == 0
    never_class_0 = [label or 2 for label in labels]
    guesses = [random.Random(-image - 99).randrange(1, 4) for image in images]
    for honest in (never_class_0, guesses, [1] * len(images)):
        outcome = submit(honest)
        assert outcome.scores
        assert "If yours count from 1" in outcome.messages


@pytest.mark.parametrize("names", [{"classes.txt": "cat\ndog\nemu\nfox\ngnu"}, {}])
def test_numbers_are_not_shifted_because_a_competition_leaves_out_class_0(score, tmp_path, names):
    files = {f"{label}.txt": f"{label} 0.5 0.5 0.2 0.2" for label in range(4)} | names
    contest = competition(tmp_path, files, 'image_sizes = "100x100"\nclasses = [1, 2, 3]', "labels")
    records = [record(label, label, (40, 40, 20, 20), score=0.9) for label in (1, 2, 3)]
    assert score(contest, write(tmp_path, {"a.json": records}) / "a.json").scores["AP"] == pytest.approx(1)


@pytest.mark.parametrize("settings", ["", "ignore_unknown = true"])
@pytest.mark.parametrize("names", [{"classes.txt": "cat\ndog\nemu"}, {}])
def test_numbers_are_not_shifted_because_a_competition_leaves_out_the_last_class(
    command, score, tmp_path, names, settings
):
    files = {f"{label}.txt": f"{label} 0.5 0.5 0.2 0.2" for label in range(3)} | names
    contest = competition(tmp_path, files, f'image_sizes = "100x100"\nclasses = [0, 1]\n{settings}', "labels")
    command("score", contest, "--kit", tmp_path / "kit")

    def submit(labels, offset=0, **more):
        records = [record(label, label + offset, (40, 40, 20, 20), score=0.9, **more) for label in labels]
        return write(tmp_path, {"a.json": records}) / "a.json"

    for labels, offset in (([1, 2], 0), ([0, 1], 1), ([0, 1, 2], 1)):
        refused = score(contest, submit(labels, offset))
        assert refused.scores is None
        assert ("remove the detections of class 2" if settings else "category_id 2") in refused.messages
        assert command("score", tmp_path / "kit/competition.toml", tmp_path / "a.json")[0] == 2
    assert score(contest, submit([1])).scores["AP"] == pytest.approx(0.5)
    assert score(contest, submit([0, 1], 1, file_name="a.jpg")).scores["AP"] == pytest.approx(1)
    if settings:
        assert score(contest, submit([0, 1, 2])).scores["AP"] == pytest.approx(1)


def test_a_parquet_page_may_not_be_larger_than_the_file_states(score, tmp_path):
    contest, path = competition(tmp_path, coco([record(1, 1)])), tmp_path / "a.parquet"
    columns = {"image_id": 1, "category_id": 1, "xmin": 1, "ymin": 1, "xmax": 9, "ymax": 9, "score": 1}
    table = pa.table({name: [value] for name, value in columns.items()} | {"note": ["x" * (3 << 20)]})
    pyarrow.parquet.write_table(table, path, compression="zstd", write_statistics=False)
    assert score(contest, path).scores
    stated = pyarrow.parquet.read_metadata(path).row_group(0).column(7).total_uncompressed_size

    def in_thrift(number):
        return bytes((2 * number >> shift) & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21))

    path.write_bytes(path.read_bytes().replace(in_thrift(stated), in_thrift(100)))
    assert pyarrow.parquet.read_metadata(path).row_group(0).column(7).total_uncompressed_size == 100
    assert "a page that is larger than the file states" in score(contest, path).messages


def test_a_large_zipped_file_scores_as_the_plain_one_or_is_refused_as_damaged(score, tmp_path):
    contest, _, detections, _, _ = split_competition(tmp_path)
    text = json.dumps(detections) + "".join(random.Random(0).choices(" \n\t", k=1 << 14)) * 300
    archive = zipped(tmp_path / "a.zip", {"a.json": text})
    assert score(contest, archive).scores == score(contest, write(tmp_path, {"a.json": text}) / "a.json").scores
    archive.write_bytes(archive.read_bytes()[:40] + b"\xff" * 20 + archive.read_bytes()[60:])
    assert score(contest, archive).scores is None


def test_rank_holds_no_resamples_by_class(tmp_path):
    classes, resamples = 2000, 200
    opened = Competition(competition(tmp_path, coco([record(1, 1), record(2, 1)], classes=classes)))
    submission = write(tmp_path, {"a.json": [box(*A, score=1)]}) / "a.json"
    every_image = opened.splits[""]
    scores = opened.accept(submission)[0](every_image)

    tracemalloc.start()
    Resampler(resamples).run(lambda weights: scores.measure("AP", weights), every_image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * classes * resamples / 4
    assert rank(opened, [submission], resamples=0).entries[0].per_class.keys() == {"class1"}


@pytest.mark.optional
def test_the_page_shows_one_split_and_nothing_of_the_hosts_machine(command, tmp_path):
    pytest.importorskip("jinja2")
    contest, objects, detections, public, _ = split_competition(tmp_path)
    teams = {"one/<b>.json": detections, "two/<b>.json": detections[::2], "late.json": "["}
    files = [write(tmp_path, teams) / name for name in teams]

    def page():
        printed = command("rank", contest, *files, "--json", "--report", tmp_path / "page.html")[1]
        return json.loads(printed)["entries"][0], (tmp_path / "page.html").read_text()

    best, text = page()
    assert f"{best['low']:.4f} to {best['high']:.4f}" in text
    assert f"<strong>{best['score']:.4f}</strong>" in text
    assert all(f">{name}<" in text and f"{value:.3f}" in text for name, value in best["per_class"].items())
    assert sum(best["per_class"].values()) / len(best["per_class"]) == pytest.approx(best["score"])
    assert ("one/&lt;b&gt;" in text, tmp_path.name in text, "hidden_half" in text) == (True, False, False)
    moved = [each if each["image_id"] in public else {**each, "bbox": [0, 0, 9, 9]} for each in objects["annotations"]]
    write(tmp_path, {"truth.json": {**objects, "annotations": moved}})
    assert page()[1] == text
