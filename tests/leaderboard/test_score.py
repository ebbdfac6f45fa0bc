"""The metrics that `score` gives, and what it keeps to itself."""

import json
import pickle
import shutil

import pytest
import yaml

import detmap
from detmap.errors import InputError, Notice, Option, Phrase
from detmap.leaderboard import Competition, HostError
from detmap.leaderboard.audiences import participant_at_fault, participant_notices
from detmap.leaderboard.platforms import as_lines
from tests.leaderboard.hosts import SPLITS, competition, defined, split_competition, zipped
from tests.oracles import pycocotools_metrics
from tests.scenes import A, B, C, X, box, ground_truth, voc_xml, write


def reference_metrics(objects, detections):
    return dict(zip(detmap.load_protocol("coco").summary_rows(), pycocotools_metrics(objects, detections), strict=True))


def submit(folder, detections, name="team.json"):
    return write(folder, {name: detections}) / name


@pytest.mark.parametrize("seed", range(6))
def test_each_split_is_what_pycocotools_gives_for_its_images_alone(score, tmp_path, seed):
    contest, objects, detections, *splits = split_competition(tmp_path, seed, 'publish = ["public", "hidden_half"]')
    contest.write_text(contest.read_text().replace("hidden_half", "final"))
    detections += detections[:40]

    scores, _ = score(contest, submit(tmp_path, detections))

    expected = {}
    for name, ids in zip(("public", "final"), splits, strict=True):
        part = {
            **objects,
            "images": [image for image in objects["images"] if image["id"] in ids],
            "annotations": [each for each in objects["annotations"] if each["image_id"] in ids],
        }
        expected |= defined(
            reference_metrics(part, [each for each in detections if each["image_id"] in ids]), f"{name}_"
        )
    assert scores == expected


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        ("", {}),
        ('protocol = "voc07"', {"protocol": "voc07"}),
        ("iou = 0.5\nmax_dets = 2", {"iou": 0.5, "max_dets": 2}),
        ("class_agnostic = true", {"class_agnostic": True}),
        ('classes = ["class0", "class2"]\nignore_unknown = true', {"classes": ["class0", "class2"]}),
    ],
)
def test_only_the_public_split_is_published_by_default(score, tmp_path, settings, keywords):
    contest, objects, detections, public, _ = split_competition(tmp_path, settings=settings)
    expected = detmap.evaluate(objects, detections, image_list=public, **keywords).metrics
    assert score(contest, submit(tmp_path, detections)).scores == defined(expected, "public_")


def test_a_submission_cannot_choose_its_images_or_classes(score, tmp_path):
    objects = ground_truth(box(*A), box(*B, label=2), box(*A, image=2), box(*B, image=2, label=2), images=(1, 2))
    own = {
        "images": [{"id": 70, "file_name": "picture1.jpg", "width": 1, "height": 1}],
        "categories": [{"id": 2, "name": "cat"}, {"id": 5, "name": "unicorn"}],
        "annotations": [
            box(*X, image=70, label=2, score=0.9, area=1e12, iscrowd=1, ignore=1, id=0),
            box(*A, image=70, label=2, score=0.8, area=-1, id=0),
        ],
    }
    contest = competition(tmp_path, objects, 'protocol = "voc12"')
    assert score(contest, submit(tmp_path, own)).scores == {"mAP": 0.125}  # half the cats at precision 1/2, no dog


def test_a_box_too_large_for_any_range_is_still_a_false_positive(score, tmp_path):
    objects, detections = ground_truth(box(*A)), [box(0, 0, 1e6, 1e6, score=0.9), box(*A, score=0.8)]
    assert reference_metrics(objects, detections)["AP"] == pytest.approx(1)
    assert score(competition(tmp_path, objects), submit(tmp_path, detections)).scores["AP"] == 0.5


HIDDEN_VOC = [
    {"1.xml": voc_xml(("cat", A), ("okapi", B, True)), "2.xml": voc_xml(("cat", C))},
    {"1.xml": voc_xml(), "2.xml": voc_xml(("Dog", X), ("tapir", A))},
]
HIDDEN_COCO = [
    ground_truth(box(*A), box(*B, iscrowd=1), box(*C, image=2), images=(1, 2)),
    ground_truth(box(3, 3, 9, 9, label=2, difficult=1), images=(1, 2)),
]


@pytest.mark.parametrize(
    "rows",
    [
        "",
        "cat 0.9 1 1 101 101",
        "dog 0.9 1 1 100 100",
        "Cat 1 0 0 9 9",
        "emu 1 0 0 9 9",
        "3 1 0 0 9 9",
        "cat 1 9 9 0 0",
        "cat 0.9 0.1 0.1 0.2 0.2",
        "0 0.5 0.5 0.2 0.2 0.9",
        "okapi 1 0 0 9 9\n" * 101,
    ],
    ids=lambda rows: rows[:24],
)
@pytest.mark.parametrize(("name", "ground_truths"), [("Annotations", HIDDEN_VOC), ("truth.json", HIDDEN_COCO)])
def test_messages_are_the_same_whatever_the_hidden_objects(score, command, tmp_path, name, ground_truths, rows):
    submission = zipped(tmp_path / "team.zip", {"1.txt": rows})
    contests = [
        competition(tmp_path / str(at), objects, 'protocol = "coco"', name) for at, objects in enumerate(ground_truths)
    ]

    first, second = (score(contest, submission) for contest in contests)

    assert (first.scores is None, first.messages) == (second.scores is None, second.messages)
    kits = [tmp_path / f"kit{at}" for at in range(2)]
    for contest, kit in zip(contests, kits, strict=True):
        assert command("score", contest, "--kit", kit)[0] == 0
        shutil.rmtree(contest.parent)
    assert len({"".join(file.read_text() for file in sorted(kit.iterdir())) for kit in kits}) == 1
    status, _, messages = command("score", kits[0] / "competition.toml", submission, "--check")
    assert (status, messages) == (2 * (first.scores is None), first.messages)


@pytest.mark.parametrize("settings", [{}, {"class_agnostic": True}])
def test_classes_that_were_never_listed_score_as_in_eval(score, tmp_path, settings):
    contest = competition(tmp_path, HIDDEN_VOC[0], "class_agnostic = true" * len(settings), "Annotations")
    detections = write(tmp_path / "found", {"1.txt": "emu 0.9 601 1 701 101\ncat 0.8 1 1 101 101\nelk 0.7 0 0 9 9"})
    scores, messages = score(contest, detections)
    assert scores == detmap.evaluate(tmp_path / "Annotations", detections, **settings).metrics
    assert ("a misspelled class is not refused" in messages) != bool(settings)


def test_names_translate_but_take_no_class_out_of_the_mean(score, tmp_path):
    contest = competition(tmp_path, {"1.xml": voc_xml(("cat", A), ("emu", B))}, 'names = ["cat"]', "Annotations")
    assert score(contest, submit(tmp_path, "0 0.9 1 1 101 101", "1.txt")).scores == {"mAP": 0.5}


def test_boxes_in_other_units_are_told_from_the_submission_alone(score, tmp_path):
    pixels, fractions = (submit(tmp_path, [box(*at, score=1)], f"{at[0]}.json") for at in (A, (0.1, 0.1, 0.5, 0.5)))
    objects = ground_truth(box(*A))
    assert "look normalized" in score(competition(tmp_path, objects), fractions).messages
    assert "takes normalized boxes" in score(competition(tmp_path, objects, "normalized = true"), pixels).messages


def test_a_blind_phase_accepts_without_metrics(score, tmp_path):
    contest, _, detections, *_ = split_competition(tmp_path, settings="publish = []")
    scores, messages = score(contest, submit(tmp_path, detections))
    assert scores == {}
    assert "was accepted" in messages


def test_a_list_of_classes_lets_misspellings_be_refused(score, tmp_path):
    contest = competition(tmp_path, HIDDEN_VOC[0], 'classes = ["okapi", "cat", "emu"]', "Annotations")
    assert score(contest, submit(tmp_path, "emu 0.9 0 0 9 9\ncat 1 1 1 101 101", "1.txt")) == ({"mAP": 0.5}, "")
    assert (
        "class 'Cat' is not in the competition" in score(contest, submit(tmp_path, "Cat 1 0 0 9 9", "1.txt")).messages
    )


def test_yolo_labels_without_sizes_take_normalized_boxes_only(score, command, tmp_path):
    labels = {"a.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "cat\ndog"}
    contest = competition(tmp_path, labels, name="labels")
    assert score(contest, submit(tmp_path, "0 0.5 0.5 0.2 0.2 0.9", "a.txt")).scores["AR1"] == 1
    pixels = submit(tmp_path, [box(*A, image="a", label=0, score=1)])
    assert "takes normalized boxes" in score(contest, pixels).messages
    command("score", contest, "--kit", tmp_path / "kit")
    assert "takes normalized boxes" in command("score", tmp_path / "kit/competition.toml", pixels, "--check")[2]


def test_a_parent_class_with_the_name_of_a_real_one_is_passed_over(score, tmp_path):
    contest = competition(tmp_path, ground_truth(box(*A, label=2), names=("cat", "cat")))
    assert score(contest, submit(tmp_path, "cat 1 1 1 101 101", "picture1.txt")).scores["AR1"] == 1


def test_the_notice_on_max_detections_counts_all_splits_alike(score, tmp_path):
    contest, _, _, public, hidden = split_competition(tmp_path)
    for image in (public[0], hidden[0]):
        _, messages = score(contest, submit(tmp_path, [box(*A, image=image, score=step) for step in range(103)]))
        assert messages == "note: Only the best 100 per image and class count, which leaves out 3 detections.\n"


def test_a_check_needs_only_the_list_of_images(command, tmp_path):
    listing = {key: value for key, value in ground_truth().items() if key != "annotations"}
    contest = competition(tmp_path, listing, SPLITS)
    assert command("score", contest, submit(tmp_path, [box(*A, score=1)]), "--check")[0] == 0
    assert command("score", contest, submit(tmp_path, [box(*A, image=2, score=1)]), "--check")[0] == 2


def test_a_kit_carries_the_hosts_other_files_but_no_split(command, tmp_path):
    settings = 'protocol = "own.toml"\nnames = "names.txt"\nclass_map = "map.txt"'
    write(tmp_path, {"own.toml": 'extends = "voc12"', "names.txt": "猫\nclass1", "map.txt": "猫, class0"})
    contest, _, _, public, _ = split_competition(tmp_path, settings=settings)
    kit = tmp_path / "kit"

    assert command("score", contest, "--kit", kit)[0] == 0

    names = ["competition.toml", "images.json", "protocol.toml", "sample_submission.json"]
    assert sorted(file.name for file in kit.iterdir()) == names
    assert "hidden_half" not in (kit / "competition.toml").read_text("utf-8")
    for label, status in ((0, 0), (2, 2)):
        submission = submit(tmp_path, [box(*A, image=public[0], label=label, score=1)])
        assert command("score", kit / "competition.toml", submission, "--check")[0] == status
    assert "is in use" in command("score", contest, "--kit", tmp_path)[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("metric = AP", "is not valid TOML"),
        ('metrik = "AP"', "there is no setting 'metrik'"),
        ('metric = "f1"', "there is no metric 'f1'. The metrics: AP, AP50"),
        ('metric = "APs"', "APs cannot be measured"),
        ('protocol = "cocoa"', "cocoa, which does not exist"),
        ("iou = 50", "`iou` is 50.0, but must be"),
        ('box_format = "ltrb"', "box_format is 'ltrb'"),
        ('dt_format = "jsonl"', "`dt_format` is 'jsonl'"),
        ('prediction_string = "class score x y"', "must name a box"),
        ('label = "y"', 'label is no setting of task = "detection"'),
        ('publish = ["val"]', "there is no table [splits]"),
        (f'publish = ["val"]\n{SPLITS}', "'val' is to be published, but is not under [splits]"),
        (f'{SPLITS}metric = "AP"', "metric stands below [splits]"),
        (f"{SPLITS}max_dets = 3", "max_dets stands below [splits]"),
        ('[splits]\npublic = "open.txt"\nhidden_half = 3', "must name a file for each split"),
        ("classes = []", "classes is empty"),
        ("class_map = { 1 = 99 }", "truth.json cannot be read"),
        ('[splits]\npublic = "absent.txt"', "absent.txt: No such file"),
        (SPLITS, "a split that is not published is missing or wrong"),
        ("[limits]\nbytes = 0", "the limit bytes is 0"),
        ('[limits]\nbytes = "2 GB"', "bytes is '2 GB', but must be a whole number"),
    ],
)
def test_a_fault_of_the_host_is_reported_as_such_before_the_submission_is_read(score, tmp_path, settings, message):
    write(tmp_path, {"open.txt": "1", "closed.txt": "4711", "out/scores.json": "{}", "out/scores.txt": ""})
    scores, messages = score(competition(tmp_path, ground_truth(box(*A)), settings), tmp_path / "absent.json")
    assert scores is None
    assert messages.startswith("error: this is the host's fault, not the submission's")
    assert message in messages
    assert "4711" not in messages


def test_a_broken_box_is_shown_to_the_host_alone(score, command, tmp_path):
    contest = competition(tmp_path, ground_truth(box(4711, 0, 0, 9)))

    messages = score(contest, submit(tmp_path, [])).messages

    assert "truth.json cannot be read" in messages
    assert "4711" not in messages
    assert "annotation 1: bbox is [4711, 0, -4711, 9]" in command("rank", contest)[2]
    with pytest.raises(HostError) as caught:
        Competition(contest)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.details) == (str(caught.value), caught.value.details)


def test_a_submission_is_never_overwritten_by_its_scores(command, tmp_path):
    submission = submit(tmp_path, [], "scores.json")
    assert command("score", competition(tmp_path, ground_truth(box(*A))), submission, "--out", tmp_path)[0] == 2
    assert json.loads(submission.read_text()) == []


def test_a_tiny_score_is_a_number_in_yaml_too():
    assert yaml.safe_load(as_lines({"AP": 1e-05, "tp": 3})) == {"AP": 1e-05, "tp": 3.0}


def use(name):
    return Phrase("Use ", Option(name), ".")


@pytest.mark.parametrize(
    ("parts", "refusal", "notice"),
    [
        (["a.json is odd.", use("images"), "Or not."], "a.json is odd.\nOr not.", "a.json is odd. Or not."),
        (
            ["'x. --names y' is odd.", use("names"), use("class_map")],
            "'x. --names y' is odd.\nUse the competition's own classes, by its names or ids.",
            "'x. --names y' is odd.",
        ),
        ([Phrase(Option("sigmas"), " has 3 numbers.")], *["the competition's sigmas has 3 numbers."] * 2),
    ],
)
def test_options_give_way_to_advice(parts, refusal, notice):
    with pytest.raises(InputError) as caught, participant_at_fault():
        raise InputError(*parts)
    assert (str(caught.value), participant_notices([Notice(*parts)])) == (refusal, [notice])
