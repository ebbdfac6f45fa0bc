"""Write the zip that a host uploads to a platform."""

import datetime
import html
import io
import pprint
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from platform import machine
from typing import NamedTuple

import yaml
from PIL import Image

from detmap._utils.files_read import FilesRead, recording
from detmap.data.options import PathLike
from detmap.errors import InputError, Option, Phrase, invalid_option, quote
from detmap.io.guard import check_files
from detmap.io.output import all_or_none, replacing
from detmap.leaderboard.competition import Competition, score_key
from detmap.leaderboard.kaggle import kaggle_files
from detmap.leaderboard.overview import check_competition
from detmap.leaderboard.packing import BASE_IMAGE, Files, installer, own_wheel, reference_data, zipped
from detmap.leaderboard.platforms import EVALAI_PHASE

_DECIMALS = 4
_LONGEST_KEY = 36  # of a column on Codabench
_DAYS_OPEN = 90  # EvalAI needs an end
_PUBLIC, _HOST_ONLY = 3, 1  # the visibility of a leaderboard on EvalAI


class _Column(NamedTuple):
    key: str
    order: str  # "asc" or "desc"


@dataclass(frozen=True)
class _Launch:
    """The parts that several platforms share."""

    competition: Competition
    log: FilesRead
    image: str

    @property
    def title(self) -> str:
        path = Path(self.competition.path).resolve()
        return (path.parent.name if path.stem == "competition" else path.stem)[:100]

    def metrics(self) -> list[str]:
        """List the metrics, with the one that decides the ranking first."""
        return list(dict.fromkeys([self.competition.metric, *self.competition.task.metric_names]))

    def columns(self) -> list[_Column]:
        """List the scores of the published splits. With none, there is one empty column, as the platforms need one."""
        competition, task = self.competition, self.competition.task
        columns = [
            _Column(score_key(split, metric), "asc" if metric in task.lower_is_better else "desc")
            for split in competition.settings.published
            for metric in self.metrics()
            if task.is_defined(metric, competition.splits[split])
        ]
        return columns or [_Column(competition.metric, "desc")]

    def pages(self) -> Files:
        """Return first drafts of the pages that the platforms demand, a logo and the kit."""
        protocol, metric = self.competition.task.describe()["name"], self.competition.metric
        texts = {
            "overview": f"Welcome to {self.title}.",
            "evaluation": f"Submissions are ranked by {metric} ({protocol}), as computed by detmap.",
            "data": "The starting kit lists what a submission must cover, and shows its format.",
            "terms": "The host has not set any terms yet.",
        }
        logo = io.BytesIO()
        Image.new("RGB", (256, 256), "#0072b2").save(logo, "PNG")
        pages = {f"{name}.html": f"<p>{html.escape(text)}</p>\n" for name, text in texts.items()}
        return {**pages, "logo.png": logo.getvalue(), "starting_kit.zip": zipped(self.competition.kit())}

    def programs(self, metadata_name: str) -> Files:
        """Return the scoring program and the reference data of Codabench and CodaLab."""
        metadata = _as_yaml({"command": "python3 $program/score.py $input $output", "description": "detmap"})
        program = {metadata_name: metadata, "score.py": _template("score.py"), **installer()}
        reference = reference_data(self.competition, self.log)
        return {"scoring_program.zip": zipped(program), "reference_data.zip": zipped(reference)}


_PROGRAMS = {"scoring_program": "scoring_program.zip", "reference_data": "reference_data.zip"}


def _codabench(launch: _Launch) -> Files:
    columns = [
        {"title": key, "key": key, "index": index, "sorting": order, "precision": _DECIMALS}
        for index, (key, order) in enumerate(launch.columns())
    ]
    if too_long := [key for key, _ in launch.columns() if len(key) > _LONGEST_KEY]:
        problem = f"the column {quote(too_long[0])} has more than the {_LONGEST_KEY} characters that Codabench takes."
        raise InputError(problem, "Give the split a shorter name.")
    phase = {"index": 0, "name": "Competition", "description": launch.title, "start": datetime.date.today()}
    config = {
        "version": 2,
        "title": launch.title,
        "description": launch.title,
        "image": "logo.png",
        "terms": "terms.html",
        "docker_image": launch.image,
        "pages": [{"title": name.title(), "file": f"{name}.html"} for name in ("overview", "evaluation", "data")],
        "tasks": [{"index": 0, "name": launch.title, "description": launch.title, **_PROGRAMS}],
        "phases": [{**phase, "tasks": [0], "starting_kit": "starting_kit.zip"}],
        "leaderboards": [{"title": "Results", "key": "results", "submission_rule": "Force_Last", "columns": columns}],
    }
    return {"competition.yaml": _as_yaml(config), **launch.pages(), **launch.programs("metadata.yaml")}


def _codalab(launch: _Launch) -> Files:
    board = {"label": "Results", "rank": 1}
    columns = {
        key: {"leaderboard": dict(board), "label": key, "rank": rank, "sort": order, "numeric_format": _DECIMALS}
        for rank, (key, order) in enumerate(launch.columns(), 1)
    }
    next(iter(columns.values()))["selection_default"] = 1
    phase = {"phasenumber": 1, "label": "Competition", "start_date": datetime.date.today(), "is_scoring_only": True}
    config = {
        "title": launch.title,
        "description": launch.title,
        "image": "logo.png",
        "has_registration": True,
        "competition_docker_image": launch.image,
        "html": {name: f"{name}.html" for name in ("overview", "evaluation", "terms", "data")},
        "phases": {1: {**phase, **_PROGRAMS, "starting_kit": "starting_kit.zip"}},
        "leaderboard": {"leaderboards": {"Results": board}, "columns": columns},
    }
    return {"competition.yaml": _as_yaml(config), **launch.pages(), **launch.programs("metadata")}


def _evalai(launch: _Launch) -> Files:
    competition, metrics = launch.competition, launch.metrics()
    start = datetime.datetime.combine(datetime.date.today(), datetime.time())
    dates = {"start_date": start, "end_date": start + datetime.timedelta(_DAYS_OPEN)}
    ascends = {name: name in competition.task.lower_is_better for name in metrics}
    sorting = {name: {"sort_ascending": ascends[name], "description": name} for name in metrics}
    phase = {
        "id": 1,
        "name": "Competition",
        "codename": EVALAI_PHASE,
        "description": "overview.html",
        "test_annotation_file": "annotations.txt",
        "is_public": True,
        "leaderboard_public": True,
        "max_submissions_per_day": 5,
        "max_submissions_per_month": 100,
        "max_submissions": 100,
        "allowed_submission_file_types": ".json, .jsonl, .zip, .gz, .csv, .tsv, .parquet, .xlsx",
    }
    splits = dict(enumerate(competition.splits, 1))
    config = {
        "title": launch.title,
        "short_description": launch.title,
        "description": "overview.html",
        "evaluation_details": "evaluation.html",
        "terms_and_conditions": "terms.html",
        "submission_guidelines": "data.html",
        "image": "logo.png",
        "evaluation_script": "evaluation_script.zip",
        "remote_evaluation": True,
        **dates,
        "leaderboard": [{"id": 1, "schema": {"labels": metrics, "default_order_by": metrics[0], "metadata": sorting}}],
        "challenge_phases": [phase | dates],
        "dataset_splits": [
            {"id": number, "name": name or EVALAI_PHASE, "codename": name or EVALAI_PHASE}
            for number, name in splits.items()
        ],
        "challenge_phase_splits": [
            {
                "challenge_phase_id": 1,
                "leaderboard_id": 1,
                "dataset_split_id": number,
                "visibility": _PUBLIC if name in competition.settings.published else _HOST_ONLY,
                "leaderboard_decimal_precision": _DECIMALS,
                "is_leaderboard_order_descending": not ascends[metrics[0]],
            }
            for number, name in splits.items()
        ],
    }
    command = 'CMD ["python", "-m", "detmap.leaderboard.evalai_worker", "/reference/competition.toml"]\n'
    worker = installer(f"COPY reference /reference\n{command}")
    worker |= {f"reference/{name}": content for name, content in reference_data(competition, launch.log).items()}
    return {
        "challenge_config.yaml": _as_yaml(config),
        **launch.pages(),
        "annotations.txt": "The remote worker holds the ground truth.\n",
        "evaluation_script.zip": zipped({"__init__.py": _template("evaluate.py")}),
        "worker.zip": zipped(worker),  # packed, since EvalAI refuses a second YAML file, such as a data.yaml
    }


def _kaggle(launch: _Launch) -> Files:
    tables, settings = kaggle_files(launch.competition)
    literal = pprint.pformat(settings, width=100, sort_dicts=False, compact=True)
    return {**tables, "metric.py": _template("metric.py").replace("= {}", f"= {literal}", 1), **own_wheel()}


class Platform(NamedTuple):
    """How to make a platform's files, and what the host does with them."""

    make: Callable[[_Launch], Files]
    next_step: str
    takes_image: bool = False


_EDIT = "Then edit its pages, terms and dates there, and publish it."
PLATFORMS = {
    "codabench": Platform(_codabench, f"Upload it as a benchmark. {_EDIT}", takes_image=True),
    "codalab": Platform(_codalab, f"Upload it as a competition. {_EDIT}", takes_image=True),
    "evalai": Platform(
        _evalai,
        "They are in worker.zip: take that out, and run it on your own machine. Create the challenge from the rest.",
    ),
    "kaggle": Platform(
        _kaggle,
        "Unpack it. Upload the two tables, paste metric.py into a metric notebook, and attach the wheels to that.",
    ),
}


def write_bundle(competition: PathLike, platform: str, out: PathLike, *, image: str | None = None) -> list[str]:
    """Check a competition, and write the zip that launches it on a platform. The zip holds the answers.

    Args:
        competition: The competition file.
        platform: "codabench", "codalab", "evalai" or "kaggle".
        out: The zip to write.
        image: On Codabench and CodaLab, a Docker image that has detmap. By default, each run installs detmap.

    Returns:
        What the host should know about the competition and the bundle.

    Raises:
        InputError: The competition has a fault, or the platform cannot hold it.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     notices = write_bundle("examples/competition/competition.toml", "codabench", f"{folder}/bundle.zip")
    """
    if platform not in PLATFORMS:
        raise invalid_option("platform", platform, f"one of {', '.join(PLATFORMS)}")
    if image is not None and not PLATFORMS[platform].takes_image:
        raise InputError(Phrase(f"{platform} takes no ", Option("image"), "."))
    check_files((out, "ZIP"))
    with recording(log := FilesRead()):
        opened = Competition(competition)
        notices = check_competition(opened).notices()
    files = PLATFORMS[platform].make(_Launch(opened, log, image or BASE_IMAGE))
    with all_or_none(log), replacing(out) as draft:
        draft.write_bytes(zipped(files))
    if sys.platform != "linux" or machine() != "x86_64":
        notices.append("The wheel in the bundle is built for this machine. Make the bundle on Linux for x86-64.")
    return notices


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text("utf-8")


def _as_yaml(config: object) -> str:
    return yaml.safe_dump(config, sort_keys=False)
