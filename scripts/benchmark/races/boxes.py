"""The main job: boxes to the summary."""

import numpy as np

from scripts.benchmark.evaluators import FAST_PEERS, from_files, from_memory, on_one_core, peer_commands
from scripts.benchmark.race import Race, detmap_command
from scripts.benchmark.scenes.write import detection_scene

EVERYONE = ["detmap", *FAST_PEERS]
FILES = {name: from_files(name) for name in EVERYONE}
ARRAYS = {name: from_memory(name, lambda folder: np.load(folder / "dt.npy")) for name in EVERYONE}
COMMANDS = {"detmap": detmap_command("eval", "gt.json", "dt.json"), **peer_commands()}
THREADS = {"detmap": FILES["detmap"], "detmap on one core": on_one_core(FILES["detmap"])}
LARGE = ("coco", "dense", "longtail", "large")

RACES = [
    *(Race(f"files-{name}", detection_scene(name), FILES) for name in ("small", "weak", *LARGE)),
    Race("files-untidy", detection_scene("coco", "untidy"), FILES),
    *(Race(f"arrays-{name}", detection_scene(name), ARRAYS) for name in ("small", "coco")),
    *(Race(f"command-{name}", detection_scene(name), COMMANDS) for name in ("small", "coco")),
    *(Race(f"threads-{name}", detection_scene(name), THREADS) for name in ("coco", "dense", "large")),
    Race(
        "command-voc-xml",  # no peer reads XML, so they get the same scene as JSON
        detection_scene("voc", "coco", "voc"),
        {"detmap": detmap_command("eval", "Annotations", "results", metric="mAP"), **peer_commands()},
        tolerance=None,
    ),
]
