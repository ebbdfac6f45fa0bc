"""Competitions: what `score` costs beyond `eval`, and a whole ranking beside one run of pycocotools."""

import json
import os
import zipfile
from pathlib import Path

from scripts.benchmark.race import Command, Race, Scene, detmap_command
from scripts.benchmark.scenes.write import detection_scene

TEAMS = [f"team{number}.json" for number in range(20)]


def write_competition(folder: Path, seed: int) -> None:
    detection_scene("coco").write(folder, seed)
    ids = [str(image["id"]) for image in json.loads((folder / "gt.json").read_bytes())["images"]]
    (folder / "public.txt").write_text("\n".join(ids[::2]))
    (folder / "private.txt").write_text("\n".join(ids[1::2]))
    (folder / "whole.toml").write_text('ground_truth = "gt.json"\n')
    splits = '[splits]\npublic = "public.txt"\nprivate = "private.txt"\n'
    (folder / "splits.toml").write_text(f'ground_truth = "gt.json"\npublish = ["public", "private"]\n{splits}')
    with zipfile.ZipFile(folder / "dt.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(folder / "dt.json", "run/dt.json")
    for team in TEAMS:  # `rank` does all its work again for each, however alike they are
        os.link(folder / "dt.json", folder / team)


def score(submission: str) -> Command:
    return Command(["-m", "detmap", "score", "splits.toml", submission, "--out", "scores"])


COMPETITION = Scene("competition", write_competition)
EVAL = detmap_command("eval", "gt.json", "dt.json")
RANK = Command(
    ["-m", "detmap", "rank", "whole.toml", *TEAMS, "--resamples=200", "--json"],
    lambda output: json.loads(output)["entries"][0]["score"],
)
PYCOCOTOOLS = Command(
    [
        "-c",
        "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval; truth = COCO('gt.json')"
        "; run = COCOeval(truth, truth.loadRes('dt.json'), 'bbox')"
        "; run.evaluate(); run.accumulate(); run.summarize(); print(run.stats[0])",
    ]
)

RACES = [
    Race("score-two-splits", COMPETITION, {"detmap": score("dt.json"), "detmap eval": EVAL}, tolerance=None),
    Race("score-zip", COMPETITION, {"detmap": score("dt.zip"), "detmap eval": EVAL}, tolerance=None),
    Race("rank-twenty", COMPETITION, {"detmap": RANK, "pycocotools, for one": PYCOCOTOOLS}),  # takes over a minute
]
