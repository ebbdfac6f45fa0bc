"""Write a competition as Kaggle's solution table, and read that back.

A PredictionString holds only classes and boxes. Further columns hold the rest of what decides the metrics.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import tomli_w

from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import GroundTruth
from detmap.data.shapes import SHAPES
from detmap.errors import InputError, counted, quote, some
from detmap.formats.prediction_string import COLUMN, Grouping, open_strings
from detmap.io.source import MemorySource
from detmap.io.table import Table
from detmap.leaderboard.competition import Competition
from detmap.leaderboard.detection import DetectionTask, ground_truth_from_strings, prepare_settings
from detmap.leaderboard.outline import sample_submission
from detmap.leaderboard.settings import CompetitionSettings, parse_settings
from detmap.leaderboard.submission import as_csv

_USUAL_GROUP = "class score xmin ymin xmax ymax"
_ID = "image_id"
_ORDER, _SIZES = "image_order", ["image_width", "image_height"]  # the order of the images breaks ties in score
_PER_OBJECT = ("is_crowd", "is_difficult", "area")


def kaggle_files(competition: Competition) -> tuple[dict[str, str], dict[str, object]]:
    """Return the solution and the files for participants, by name, and the settings of the metric."""
    task, usage = competition.task, _usage(competition)
    kit_name, kit_text, settings = task.kit()
    settings |= {"metric": competition.metric}
    settings |= dict.fromkeys(["ground_truth", "publish", "splits", "dt_format", "box_format", "score_column"])
    if isinstance(task, DetectionTask):
        objects = task.ground_truth
        settings |= {"prediction_string": settings.get("prediction_string") or _USUAL_GROUP}
        settings |= {"normalized": True} if objects.boxes.is_normalized else {}
    settings = tomllib.loads(tomli_w.dumps({name: value for name, value in settings.items() if value is not None}))
    if not isinstance(task, DetectionTask):
        return {"solution.csv": _with_usage(task.columns(), usage), "sample_submission.csv": task.sample()[1]}, settings
    if not SHAPES[task.protocol.iou_type].is_upright_box or "protocol" in competition.settings.files():
        problem = "Kaggle's PredictionString takes only boxes, under a preset protocol."
        raise InputError(problem, "Use another platform.")
    parsed, classes = prepare_settings(parse_settings(settings, competition.path)), objects.classes
    solution = _with_usage(_columns(objects, parsed.grouping()), usage)
    categories = None if classes.is_open else {key: classes.title(index) for index, key in enumerate(classes.ids)}
    _refuse_losses(task, solution, parsed, categories)
    sample = sample_submission(task.outline, parsed, task.protocol)[1]
    files = {"solution.csv": solution, "sample_submission.csv": sample, kit_name: kit_text}
    return files, settings | {"categories": categories}


def _usage(competition: Competition) -> list[str]:
    """Name the leaderboard that each row counts for."""
    usage = np.full(len(competition.task), "Ignored")
    for name, in_split in competition.splits.items():
        word = "Public" if name in competition.settings.published else "Private"
        if word in usage:
            problem = f"Kaggle has only one {word.lower()} split, and {quote(name)} would be a second."
            raise InputError(problem, "Change [splits] or `publish`.", location=competition.path)
        if shared := int(np.count_nonzero(usage[in_split] != "Ignored")):
            problem = f"{quote(name)} shares {counted(shared, competition.task.unit)} with the other split."
            raise InputError(problem, "On Kaggle, each may be in only one split.", location=competition.path)
        usage[in_split] = word
    return list(map(str, usage))


def _with_usage(columns: Mapping[str, list[object]], usage: list[str]) -> str:
    return as_csv([[*columns, "Usage"], *zip(*columns.values(), usage, strict=True)])


def _columns(objects: GroundTruth, grouping: Grouping) -> dict[str, list[object]]:
    keys, images = objects.classes.ids, objects.image.tolist()
    if "class" in grouping.words and (spaced := [key for key in keys if len(str(key).split()) != 1]):
        raise InputError(f"a class is one word in a PredictionString, unlike {some(spaced)}.", "Rename the classes.")

    def by_image(words: list[str]) -> list[object]:
        cells: list[list[str]] = [[] for _ in objects.images.ids]
        for image, word in zip(images, words, strict=True):
            cells[image].append(word)
        return [" ".join(cell) or " " for cell in cells]  # a space, since Kaggle takes an empty cell for a missing one

    boxes = objects.boxes.as_format(grouping.box_format).tolist()
    groups = [grouping.write(keys[label], box) for label, box in zip(objects.label.tolist(), boxes, strict=True)]
    columns = {_ID: list[object](objects.images.ids), COLUMN: by_image(groups)}
    columns[_ORDER] = list(range(len(objects.images)))
    if (sizes := objects.image_sizes) is not None and not (objects.boxes.is_normalized or np.isnan(sizes).any()):
        columns |= dict(zip(_SIZES, sizes.T.tolist(), strict=True))
    per_object = (
        objects.is_crowd.astype(int).tolist(),
        objects.is_difficult.astype(int).tolist(),
        objects.areas().tolist(),
    )
    for name, values in zip(_PER_OBJECT, per_object, strict=True):
        if any(values):
            columns[name] = by_image(list(map(str, values)))
    return columns


def read_solution(
    table: Table, settings: CompetitionSettings, id_column: str, categories: Mapping[Key, str] | None
) -> GroundTruth:
    """Read a solution with those of the further columns that it has. `categories` names the listed classes by id."""
    objects = ground_truth_from_strings(table, settings, id_column)
    if _ORDER not in table.header:
        return objects
    per_object = [name for name in _PER_OBJECT if name in table.header]
    sizes = _SIZES if _SIZES[0] in table.header else []
    read = table.read([id_column, *per_object], [_ORDER, *sizes], may_be_empty=per_object)
    for name in per_object:
        cells = [*read.coded[name].values, ""]
        values = np.array(" ".join(cells[code] for code in read.coded[name].codes.tolist()).split(), np.float64)
        objects = replace(objects, **{name: values if name == "area" else values.astype(bool)})  # type: ignore[arg-type]
    order = np.argsort(read.numbers[_ORDER])
    objects = objects.select_images(objects.images.find_ids(read.coded[id_column].values)[order])
    if sizes:
        objects = replace(objects, image_sizes=np.column_stack([read.numbers[name][order] for name in sizes]))
        objects = objects.as_normalized(False)
    if categories and objects.origin.instead_of_classes is None:
        listed = Catalog(list(categories), list(categories.values()))
        objects = objects.with_classes(listed, listed.find_ids(objects.classes.ids))
    return objects


def _refuse_losses(
    task: DetectionTask, solution: str, settings: CompetitionSettings, categories: Mapping[Key, str] | None
) -> None:
    """Refuse a ground truth in which other objects would count after the way through the table."""
    table = open_strings(MemorySource("solution.csv", solution.encode()))
    try:
        copy = DetectionTask(read_solution(table, settings, _ID, categories), settings)
        counts = [each.without_detections.matches.object_counts.sum(axis=0).tolist() for each in (task, copy)]
        is_whole = counts[0] == counts[1] and task.ground_truth.image_labels is None
    except InputError:
        is_whole = False
    if not is_whole:
        problem = f"the protocol {task.protocol.name} needs more of the ground truth than Kaggle's table holds."
        raise InputError(problem, "Use another protocol or platform.")
