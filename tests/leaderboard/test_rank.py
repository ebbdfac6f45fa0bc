import csv
import hashlib
import io
import json
import sys

import numpy as np
import pytest

import detmap
from detmap.ranking.resampling import Resampler
from tests.leaderboard.hosts import competition, split_competition, zipped
from tests.scenes import A, box, ground_truth, write


@pytest.fixture
def field(tmp_path):
    """Sixty images of one object each, and teams that find known ones."""
    images = range(1, 61)
    finds = {"ace": images, "twin1": images[:40], "twin2": images[:40], "close": images[21:], "last": images[:5]}
    files = {
        f"{team}.json": [box(*A, image=image, score=1) for image in detections] for team, detections in finds.items()
    }
    write(tmp_path, {**files, "broken.json": "[{"})
    objects = ground_truth(*(box(*A, image=image) for image in images), images=images)
    return [
        competition(tmp_path, objects, 'protocol = "voc12"'),
        tmp_path / "broken.json",
        *map(tmp_path.joinpath, files),
    ]


def ranked(command, *words):
    status, out, err = command("rank", *words, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


def test_ties_share_a_rank_and_a_refusal_stops_nothing(command, field):
    entries = ranked(command, *field)["entries"]

    assert [(each["name"], each["rank"], each["best_rank"], each["worst_rank"]) for each in entries] == [
        ("ace", 1, 1, 1),
        ("twin1", 2, 2, 4),
        ("twin2", 2, 2, 4),
        ("close", 4, 2, 4),
        ("last", 5, 5, 5),
        ("broken", None, None, None),
    ]
    assert [each["score"] for each in entries[:5]] == pytest.approx([1, 40 / 60, 40 / 60, 39 / 60, 5 / 60])
    assert "the JSON ends early" in entries[-1]["refused"]


def test_an_interval_is_that_of_the_fraction_of_drawn_images_found(command, field):
    weights = np.array(Resampler(300, seed=4).run(np.copy, np.ones(60, bool)))

    twin = ranked(command, *field, "--resamples=300", "--seed=4")["entries"][1]

    assert [twin["low"], twin["high"]] == pytest.approx(np.quantile(weights[:, :40].sum(axis=1) / 60, [0.025, 0.975]))


def test_a_result_is_recorded_and_can_be_reproduced(command, field):
    contest, *files = field

    result = ranked(command, contest, *files)

    assert result == ranked(command, contest, *files[::-1], "--threads=1") != ranked(command, *field, "--seed=1")
    assert (result["detmap_version"], result["protocol"]["name"], result["seed"]) == (detmap.__version__, "voc12", 0)
    for each in (*result["entries"], result["inputs"]["competition"], result["inputs"]["ground_truth"]):
        with open(each["file"], "rb") as file:
            assert each["sha256"] == hashlib.sha256(file.read()).hexdigest()


def test_an_unpublished_split_appears_only_when_asked_for(command, tmp_path):
    contest, objects, detections, public, hidden = split_competition(tmp_path)
    team = zipped(tmp_path / "team.zip", {"a.json": detections})
    for flags in ([], ["--json"], ["--csv"]):
        assert not {"hidden_half", "closed.txt"} & {*command("rank", contest, team, *flags)[1].split('"')}
    for flags, ids in (([], public), (["--split", "hidden_half"], hidden)):
        [entry] = ranked(command, contest, team, *flags)["entries"]
        assert entry["metrics"] == detmap.evaluate(objects, detections, image_list=ids).metrics
    assert "Choose one of public, hidden_half" in command("rank", contest, team, "--split", "final")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such file names")
def test_names_stay_text(command, field, tmp_path, monkeypatch):
    names = ["=cmd|' calc'!A0", "red\x1b[31m\nteam", "熊猫"]
    files = [write(tmp_path, {f"{name}.json": [box(*A, label="\x1b[2J", score=1)]}) / f"{name}.json" for name in names]

    table = command("rank", field[0], *files, field[2])[1]
    piped = list(csv.DictReader(io.StringIO(command("rank", field[0], *files, "--csv")[1])))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rows = list(csv.DictReader(io.StringIO(command("rank", field[0], *files, "--csv")[1])))

    assert "\x1b" not in table
    assert "red\\x1b[31m\\nteam" in table
    assert [row["name"] for row in rows] == [f"'{names[0]}", "red\\x1b[31m\\nteam", "熊猫"]
    assert [row["name"] for row in piped] == [f"'{names[0]}", *names[1:]]
    assert all(cell.isprintable() for row in rows for cell in row.values())
    assert rows[0]["detmap_version"] == detmap.__version__


def test_teams_with_one_file_name_are_told_apart(command, field, tmp_path):
    write(tmp_path, {"a/results.json": [], "b/results.json": [], "c.d/results.json": []})
    files = [tmp_path / "a/results.json", tmp_path / "b/results.json", tmp_path / "c.d"]
    entries = ranked(command, field[0], *files, "--resamples=0")["entries"]
    assert [(each["name"], each["rank"], each["low"]) for each in entries] == [
        (name, 1, None) for name in [*map(str, files[:2]), "c.d"]
    ]
    assert all(each["sha256"] for each in entries)


def test_csv_replaces_an_earlier_ranking_but_no_submission(command, field, tmp_path):
    for _ in range(2):
        assert command("rank", *field, "--csv", tmp_path / "standings.csv")[0] == 0
    assert (tmp_path / "standings.csv").read_text("utf-8-sig").splitlines()[1].startswith("1,ace,1.0,")
    assert command("rank", field[0], "--csv", field[2])[0] == 2
    assert len(json.loads(field[2].read_text())) == 60


def test_a_pattern_that_the_shell_did_not_expand(command, field, tmp_path):
    write(tmp_path, {"round [1]/b.json": [], "round [1]/a.json": []})
    entries = ranked(command, field[0], tmp_path / "round [1]" / "*", "--resamples=0")["entries"]
    assert [(each["name"], each["rank"]) for each in entries] == [("a", 1), ("b", 1)]
