"""Hand scores to the platforms: as return values to EvalAI and Kaggle, and as files to CodaLab and Codabench."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detmap.data.catalog import Key
from detmap.data.options import PathLike
from detmap.errors import InputError
from detmap.io.guard import check_folder, refuse_losses
from detmap.io.source import Source
from detmap.leaderboard.audiences import HostError, host_at_fault, participant_at_fault
from detmap.leaderboard.competition import Competition, Scores, write_texts
from detmap.leaderboard.settings import parse_settings

if TYPE_CHECKING:
    from detmap.io.table import TableLike

EVALAI_PHASE = "all"  # the codename of a bundle's phase, and of the only split of a competition without splits

_JSON_FILE, _TEXT_FILE = "scores.json", "scores.txt"


def evalai_result(
    competition: PathLike, ground_truth: PathLike | None, submission: PathLike, phase: str
) -> dict[str, object]:
    """Score a submission for EvalAI.

    Args:
        competition: The competition file.
        ground_truth: The annotation file of the phase, or None for the one that the competition file names.
        submission: The participant's file.
        phase: The codename of the phase, which names the only split of a competition without splits.

    Returns:
        What EvalAI's `evaluate` returns. `result` holds every split, since each leaderboard has its own visibility.
        The participant can always download `submission_result`, so it holds only a published split named `public`.
    """
    opened = Competition(competition, ground_truth=ground_truth)
    entry, notices = opened.accept(submission)
    by_split = opened.measure(entry, opened.splits)
    visible = Scores({split: by_split[split] for split in opened.settings.published if split == "public"}, notices)
    return {
        "result": [{split or phase: metrics} for split, metrics in by_split.items()],
        "submission_result": {"scores": visible.flat(), "notices": notices},
    }


def kaggle_score(
    solution: "TableLike",
    submission: "TableLike",
    id_column: str,
    refusal: type[Exception],
    *,
    categories: Mapping[Key, str] | None = None,
    **settings: object,
) -> float:
    """Score a submission for Kaggle.

    Args:
        solution: A data frame with the ground truth in a column `PredictionString`, or with a classifier's labels.
        submission: A data frame with the predictions in the same form.
        id_column: The column of image ids.
        refusal: The exception to raise for a fault of the submission.
        categories: The names of the listed classes, by id.
        **settings: Settings of a competition file. None and empty text are left out.

    Returns:
        The value of the competition's metric.

    Raises:
        HostError: The solution or the settings have a fault. Kaggle shows this to the host alone.
    """
    from detmap.formats.prediction_string import open_strings
    from detmap.io.table import open_table
    from detmap.leaderboard.classification import ClassificationTask
    from detmap.leaderboard.detection import DetectionTask, prepare_settings
    from detmap.leaderboard.kaggle import read_solution

    with host_at_fault():
        given = {name: value for name, value in settings.items() if value not in (None, "")}
        parsed = parse_settings(given, "the metric's arguments")
        task: ClassificationTask | DetectionTask
        if parsed.task == "classification":
            task = ClassificationTask(replace(parsed, id=id_column), False, solution)
        else:
            parsed, table = prepare_settings(parsed), open_strings(solution, name="the solution")
            task = DetectionTask(read_solution(table, parsed, id_column, categories), parsed)
        metric = parsed.choose_metric(task.metric_names, task.protocol)
    try:
        with participant_at_fault():
            if isinstance(task, DetectionTask):
                score = task.score_table(open_strings(submission, name="the submission"), id_column).metrics[metric]
            else:
                score = task.score_table(open_table(submission, name="the submission"), metric).metrics[metric]
    except InputError as error:
        raise refusal(str(error)) from None
    if score is None:
        raise HostError(InputError(f"{metric} is undefined on the solution, which has nothing for it to count."))
    return score


def clear_scores(folder: PathLike) -> None:
    """Make the folder, and remove the scores of an earlier run, which a platform would take for those of this run."""
    paths = [Path(folder, _JSON_FILE), Path(folder, _TEXT_FILE)]
    with host_at_fault():
        try:
            check_folder(folder)
            refuse_losses(paths)
            if paths[0].is_file() and "[" in Source(paths[0]).head():  # scores hold no list, and all detections do
                problem = f"{paths[0]} holds no earlier scores, and may be a submission."
                raise InputError(problem, "Write to another folder.")
            os.makedirs(folder, exist_ok=True)
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot write scores into {folder}: {error.strerror}.") from None


def write_scores(folder: PathLike, scores: Mapping[str, float]) -> None:
    """Write the two files from which CodaLab and Codabench read scores."""
    as_json = json.dumps(scores, indent=2, allow_nan=False, ensure_ascii=False) + "\n"
    with host_at_fault():
        write_texts(folder, {_JSON_FILE: as_json, _TEXT_FILE: as_lines(scores)})


def as_lines(scores: Mapping[str, float]) -> str:
    """Format scores without exponents: Codabench reads these lines as YAML, in which `1e-05` is text."""
    return "".join(f"{key}: {np.format_float_positional(float(value), trim='0')}\n" for key, value in scores.items())
