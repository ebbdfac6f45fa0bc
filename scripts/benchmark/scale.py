"""Score 50 million detections as shards on a local Dask cluster, and say what each detection costs.

python -m scripts.benchmark.scale [--shards 100]
"""

import argparse
import json
import pickle
import resource
import time
from pathlib import Path

from distributed import Client

import detmap
from scripts.benchmark.__main__ import scene_folder
from scripts.benchmark.scenes.write import detection_scene

FIRST_PREFIX = 1_000_000


def write_shards(scene: Path, out: Path, count: int) -> list[tuple[Path, Path]]:
    """Copies of one scene, each with image ids of its own, so that the whole must score about as one does."""
    truth, found = (scene / "gt.json").read_text(), (scene / "dt.json").read_text()
    dataset = json.loads(truth)
    out.mkdir(exist_ok=True)
    pairs = [(out / f"{shard}-gt.json", out / f"{shard}-dt.json") for shard in range(1, count + 1)]
    for shard, (truth_path, found_path) in enumerate(pairs, 1):
        if not found_path.exists():
            prefixed = f'"image_id": {FIRST_PREFIX + shard}'  # the shard's number goes before each id's digits
            images = [{**image, "id": int(f"{FIRST_PREFIX + shard}{image['id']}")} for image in dataset["images"]]
            objects = truth[truth.index('"annotations"') :].replace('"image_id": ', prefixed)
            truth_path.write_text(f'{{"images": {json.dumps(images)}, {objects}')
            found_path.write_text(found.replace('"image_id": ', prefixed))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shards", type=int, default=100, help="of 500,000 detections and 80 MB each")
    parser.add_argument("--scenes", type=Path, default=Path("build/scenes"), help="where scenes are kept")
    arguments = parser.parse_args()
    scene = scene_folder(detection_scene("coco"), arguments.scenes.resolve(), 1)
    pairs = write_shards(scene, scene.with_name("coco-shards"), arguments.shards)
    one = detmap.evaluate(*pairs[0])
    with Client(threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        started = time.perf_counter()
        whole = detmap.evaluate_shards(pairs, client, threads=1)
        seconds = time.perf_counter() - started
    detections, peak = len(whole.matches.score), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{detections:,} detections in {seconds:.1f} s; AP {whole.metrics['AP']}, of one shard {one.metrics['AP']}")
    print(f"bytes per detection: {len(pickle.dumps(one.matches)) / len(one.matches.score):.0f} travel, ", end="")
    print(f"{peak / detections:.0f} at the peak of the caller, which also runs the scheduler")


if __name__ == "__main__":
    main()
