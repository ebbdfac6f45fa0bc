"""Masks and poses from files, and results held as a list of dicts."""

import json

from scripts.benchmark.evaluators import FAST_PEERS, from_files, from_memory
from scripts.benchmark.race import Race
from scripts.benchmark.scenes.write import detection_scene

EVERYONE = ["detmap", *FAST_PEERS]
DICTS = {name: from_memory(name, lambda folder: json.loads((folder / "dt.json").read_bytes())) for name in EVERYONE}

RACES = [
    Race("files-masks", detection_scene("masks"), {name: from_files(name, "segm") for name in EVERYONE}),
    Race("files-pose", detection_scene("pose"), {name: from_files(name, "keypoints") for name in EVERYONE}),
    *(Race(f"dicts-{name}", detection_scene(name), DICTS) for name in ("small", "coco")),
]
