"""The evaluations that every platform must agree on.

As a program, this runs them on the inputs in the folder given first, and saves all values to the file given second.
"""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

from detmap.cli.main import main

Values = dict[str, object]  # by their path in the JSON output, such as `metrics/AP`

TOLERANCE = 1e-12
BOXES = "boxes/truth.json boxes/retrained.json"
CLASSES = "cat Möwe 猫 собака"

# Each command, with a pattern for the values that depend on `exp`, `log` or a cosine. All others must be equal.
EVALUATIONS = {
    "eval large/truth.json large/detections.json --protocol coco --threads 3": None,
    f"eval {BOXES} --threshold 0.5 --analyze --by weather --by-size --froc": None,
    f"eval {BOXES} --protocol voc07": None,
    f"eval {BOXES} --protocol ultralytics": None,
    f"eval {BOXES} --protocol ai-tod": None,
    f"eval {BOXES} --no-scores": None,
    "eval voc boxes/table.csv": None,
    "eval yolo/data.yaml boxes/table.csv --image-sizes 800x600": None,
    "eval people/truth.json people/detections.json --protocol citypersons": "MR",
    "eval people/truth.json people/detections.json --protocol crowdhuman": "MR",
    "eval masks/truth.json masks/detections.json --iou-type segm --mean-iou": None,
    "eval masks/truth.json masks/detections.json --iou-type boundary --mean-iou": None,
    "eval poses/truth.json poses/detections.json --iou-type keypoints --mean-iou": "mean_iou",
    "eval dota/labelTxt dota/results --mean-iou": None,
    "eval dota/labelTxt dota/results --protocol ultralytics --iou-type obb --mean-iou": "mean_iou",
    "eval kitti/label_2 kitti/results": "aos",
    f"explain {BOXES}": None,
    "compare boxes/truth.json boxes/detections.json boxes/retrained.json --resamples 200": None,
    "compare binary.csv --label label --score old new": "p_value",
    "classify binary.csv --label label --score old --best-f1 --calibration --by site": "log_loss",
    f"classify classes.csv --label label --score {CLASSES}": "log_loss",
    f"classify tags.csv --label label --score {CLASSES}": "log_loss",
}


def evaluate(command: str) -> Values:
    with redirect_stdout(io.StringIO()) as output:
        status = main([*command.split(), "--json"])
    if status:
        raise SystemExit(f"`detmap {command}` failed.")
    return dict(_leaves(json.loads(output.getvalue())))


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, f"{path}/{key}")
    else:
        yield path, _without_local_paths(value) if isinstance(value, str) else value


def _without_local_paths(text: str) -> str:
    return text.replace(os.getcwd(), ".").replace(os.sep, "/")


def compare(expected: dict[str, Values], actual: dict[str, Values]) -> bool:
    """Print one line per command and one per wrong value, and tell whether all values agree."""
    all_agree = True
    for command, inexact in EVALUATIONS.items():
        paths = expected[command] | actual[command]
        pairs = {path: (expected[command].get(path, ...), actual[command].get(path, ...)) for path in paths}
        unequal = {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
        wrong = [path for path, pair in unequal.items() if not (inexact and re.search(inexact, path) and _close(*pair))]
        counts = f"{len(pairs) - len(unequal):5} equal, {len(unequal) - len(wrong):2} close, {len(wrong):2} wrong"
        print(f"{counts}: {command}")
        for path in wrong:
            print(f"    {path}: expected {pairs[path][0]!r}, but got {pairs[path][1]!r}")
        all_agree &= not wrong
    return all_agree


def _close(a: object, b: object) -> bool:
    return isinstance(a, float) and isinstance(b, float) and abs(a - b) <= TOLERANCE


if __name__ == "__main__":
    inputs, results = (Path(path).resolve() for path in sys.argv[1:])
    os.chdir(inputs)
    results.write_text(json.dumps({command: evaluate(command) for command in EVALUATIONS}), encoding="utf-8")
