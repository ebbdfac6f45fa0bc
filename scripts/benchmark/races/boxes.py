"""The main job: boxes to the summary."""

import numpy as np

from scripts.benchmark.evaluators import FAST_PEERS, from_files, from_memory, peer_commands
from scripts.benchmark.race import Race, detmap_command
from scripts.benchmark.scenes.write import detection_scene

EVERYONE = ["detmap", *FAST_PEERS]
FILES = {name: from_files(name) for name in EVERYONE}
ARRAYS = {name: from_memory(name, lambda folder: np.load(folder / "dt.npy")) for name in EVERYONE}

RACES = [
    *(Race(f"files-{name}", detection_scene(name), FILES) for name in ("small", "coco", "dense", "longtail", "large")),
    Race("files-untidy", detection_scene("coco", "untidy"), FILES),
    *(Race(f"arrays-{name}", detection_scene(name), ARRAYS) for name in ("small", "coco")),
    Race(
        "command-coco",
        detection_scene("coco"),
        {"detmap": detmap_command("eval", "gt.json", "dt.json"), **peer_commands()},
    ),
    Race(
        "command-voc-xml",  # no peer reads XML, so they get the same scene as JSON
        detection_scene("voc", "coco", "voc"),
        {"detmap": detmap_command("eval", "Annotations", "results", metric="mAP"), **peer_commands()},
        tolerance=None,
    ),
]
