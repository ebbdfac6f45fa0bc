"""Rank many submissions, with the range of ranks that each could hold, and the hashes of all inputs."""

import hashlib
import io
import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import detmap
from detmap._utils import display, progress
from detmap._utils.arrays import Floats
from detmap.data.options import PathLike
from detmap.errors import InputError, Option, Phrase, counted, quote
from detmap.io.output import replacing
from detmap.io.source import Source, common_folder
from detmap.leaderboard.competition import Competition
from detmap.leaderboard.overview import Overview, check_competition
from detmap.leaderboard.settings import Limits
from detmap.leaderboard.submission import open_submission
from detmap.ranking.resampling import CONFIDENCE, Resampler, interval

DEFAULT_RESAMPLES = 200
FEWEST_TO_TRUST = 30  # images or rows

_ANNOTATION_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".tsv", ".parquet", ".yaml", ".yml")
_CSV_COLUMNS = ("rank", "name", "score", "low", "high", "best_rank", "worst_rank", "refused", "file", "sha256")


@dataclass(kw_only=True)
class Standing:
    """One row of a ranking. A refused submission has only its name, its file, its hash and the reason."""

    rank: int | None = None
    name: str
    score: float | None = None
    low: float | None = None
    high: float | None = None
    best_rank: int | None = None
    worst_rank: int | None = None
    refused: str | None = None
    file: str
    sha256: str | None
    metrics: dict[str, float | None] = field(default_factory=dict)
    per_class_metric: str | None = None
    per_class: dict[str, float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Standings:
    """A ranking, which prints as a table.

    Attributes:
        entries: The submissions, the best first and the refused last.
        record: All that is needed to reproduce the ranking: the version, the settings and the hashes of the inputs.
        notices: What the host should know about the competition.
        overview: What each split holds, if there were no submissions.
    """

    entries: list[Standing]
    record: dict[str, Any]
    notices: list[str]
    overview: Overview | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what `detmap rank` prints as JSON."""
        overview = {"overview": asdict(self.overview)} if self.overview else {}
        return {**self.record, **overview, "entries": list(map(asdict, self.entries)), "notices": list(self.notices)}

    def as_rows(self) -> tuple[list[str], list[list[object]]]:
        """Return a header and rows for a spreadsheet. Every row repeats the record, so that it can stand alone."""
        shared = {key: self.record[key] for key in ("metric", "split", "resamples", "seed", "detmap_version")}
        shared["protocol"] = self.record["protocol"]["name"]
        shared |= {f"{name}_sha256": each["sha256"] for name, each in self.record["inputs"].items()}
        rows = [[*(getattr(entry, key) for key in _CSV_COLUMNS), *shared.values()] for entry in self.entries]
        return [*_CSV_COLUMNS, *shared], rows

    def write_report(self, path: PathLike) -> None:
        """Write a page to `path` that can be published as it is. It needs the extra `report`."""
        from detmap.report.extras import require

        require("reports")
        # Where two teams have one name, `name` is a path on the host's machine.
        shown = [replace(entry, name=_without_common_folder(entry, self.entries)) for entry in self.entries]
        with replacing(path) as draft:
            draft.write_text(_page(replace(self, entries=shown)), "utf-8")

    @property
    def heading(self) -> str:
        """The metric, the split, and how the ranking was made."""
        record = self.record
        split = f" on {record['split']}" if record["split"] else ""
        heading = f"{record['metric']}{split}, protocol {record['protocol']['name']}, detmap {record['detmap_version']}"
        if record["resamples"] and self.entries:
            heading += f", {counted(record['resamples'], 'paired resample')} with seed {record['seed']}"
        return heading

    def __str__(self) -> str:
        record = self.record
        header = ["rank", "name", record["metric"], f"{CONFIDENCE:.0%} interval", "could rank", "sha256"]
        refusals = [f"refused: {entry.name}: {entry.refused}" for entry in self.entries if entry.refused]
        inputs = [f"{each['file']}: sha256 {each['sha256']}" for each in record["inputs"].values()]
        notices = [*self.notices, *(f"{entry.name}: {notice}" for entry in self.entries for notice in entry.notices)]
        parts = [
            display.printable(self.heading),
            str(self.overview)
            if self.overview
            else display.table([header, *map(_table_row, self.entries)], text_columns=(1, 5)),
            "\n".join(map(display.printable, refusals)),
            display.notes(notices),
            "\n".join(map(display.printable, inputs)),
        ]
        return "\n\n".join(filter(None, parts))


def _page(standings: Standings) -> str:
    """Return the ranking as HTML that can be published: it has one split, and no path or reason for a refusal."""
    import jinja2

    folders = [Path(detmap.__path__[0], package, "templates") for package in ("leaderboard", "report")]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"cell": display.cell, "row": _table_row}
    scored = [entry for entry in standings.entries if entry.score is not None]
    ends = [value for entry in scored for value in (entry.low, entry.score, entry.high) if value is not None]
    least, most = min(ends, default=0), max(ends, default=0)
    return environment.get_template("standings.html").render(
        standings=standings,
        record=standings.record,
        scored=scored,
        classes=list(dict.fromkeys(name for entry in scored for name in entry.per_class)),
        confidence=f"{CONFIDENCE:.0%}",
        percent=lambda value: round(100 * (value - least) / (most - least or 1), 2),
    )


def _without_common_folder(entry: Standing, entries: list[Standing]) -> str:
    if entry.name != entry.file:
        return entry.name
    shared = common_folder(each.file for each in entries if each.name == each.file)
    return os.path.abspath(entry.file).removeprefix(shared).lstrip(os.sep)


def _table_row(entry: Standing) -> list[object]:
    """Format the rank, name, score, interval, possible ranks and hash of an entry."""
    digest = (entry.sha256 or "")[:12]
    if entry.score is None:
        return ["", entry.name, "refused", "", "", digest]
    spread = None if entry.low is None else f"{entry.low:.4f} to {entry.high:.4f}"
    ranks = entry.best_rank if entry.best_rank == entry.worst_rank else f"{entry.best_rank} to {entry.worst_rank}"
    score = f"{entry.score:.4f}"
    return [entry.rank, entry.name, display.Best(score) if entry.rank == 1 else score, spread, ranks, digest]


def rank(
    competition: Competition,
    submissions: Sequence[PathLike],
    *,
    split: str | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> Standings:
    """Rank submissions by the competition's metric. They are held in memory one at a time.

    Args:
        competition: The competition.
        submissions: Files, zips or folders, each named after its team. With none, this checks the host's files, and
            raises `HostError` for what would otherwise be a notice.
        split: The split to rank on, published or not. By default, the first that is published.
        resamples: The number of bootstrap resamples, or 0 for no intervals.
        seed: The seed of the resamples.

    Returns:
        The ranking. A refused submission is listed last, with the reason.

    >>> competition = Competition("examples/competition/competition.toml")
    >>> files = [f"examples/competition/submissions/{name}" for name in ("foxes.json", "owls.csv")]
    >>> [(entry.rank, entry.name) for entry in rank(competition, files).entries]
    [(1, 'owls'), (2, 'foxes')]
    """
    paths = [os.fspath(path) for path in submissions]
    overview = None if paths else check_competition(competition)
    notices = competition.host_notices() if paths else []
    if overview and split is None and not competition.settings.published:
        split = next(iter(competition.splits))
    split = _choose_split(competition, split)
    resampler = Resampler(resamples, seed) if resamples else None
    entries, resampled = [], []
    with progress.task("ranking", len(paths), " submissions") as advance:
        for name, path in zip(_team_names(paths), paths, strict=True):
            entries.append(Standing(name=name, file=path, sha256=_hash_submission(path, competition.settings.limits)))
            scores = _measure(entries[-1], competition, split, resampler)
            if entries[-1].score is not None:
                resampled.append(scores)
            advance(1)
    sign = -1 if competition.metric in competition.task.lower_is_better else 1
    _assign_ranks([entry for entry in entries if entry.score is not None], np.array(resampled), sign)
    entries.sort(key=lambda entry: (entry.rank is None, entry.rank, entry.name))
    if resamples and (size := int(competition.splits[split].sum())) < FEWEST_TO_TRUST:
        notices.append(f"With only {counted(size, competition.task.unit)}, the intervals are too narrow to trust.")
    record = {
        "detmap_version": detmap.__version__,
        "protocol": competition.task.describe(),
        "metric": competition.metric,
        "split": split or None,
        "resamples": resamples,
        "seed": seed,
        "inputs": _hash_host_files(competition, split),
    }
    return Standings(entries, record, notices, overview)


def _choose_split(competition: Competition, split: str | None) -> str:
    chosen = next(iter(competition.settings.published), None) if split is None else split
    if chosen is None or chosen not in competition.splits:
        names = ", ".join(competition.settings.splits)
        problem = "publishes no split" if chosen is None else f"has no split {quote(chosen)}"
        remedy = Phrase(f"Choose one of {names} with " if names else "Leave out ", Option("split"), ".")
        raise InputError(f"{competition.path} {problem}.", remedy)
    return chosen


def _team_names(paths: list[str]) -> list[str]:
    """Name each team after its file or folder, or by the whole path where two would have the same name."""
    names = [source.name if source.is_folder() else source.stem for source in map(Source, paths)]
    counts = Counter(names)
    return [name if counts[name] == 1 else path for name, path in zip(names, paths, strict=True)]


def _measure(standing: Standing, competition: Competition, split: str, resampler: Resampler | None) -> Floats:
    """Fill in all of a standing but its ranks, and return its score in each resample."""
    try:
        entry, standing.notices = competition.accept(standing.file)
    except InputError as error:
        standing.refused = str(error).replace("\n", " ")
        return np.empty(0)
    metric, in_split = competition.metric, competition.splits[split]
    scores = entry(in_split)
    standing.metrics, standing.score = scores.metrics, scores.metrics.get(metric)
    if standing.score is None:
        standing.refused = f"{metric} is undefined for this submission."
        return np.empty(0)
    standing.per_class_metric, standing.per_class = scores.per_class(metric)
    resampled = np.array(resampler.run(partial(scores.measure, metric), in_split) if resampler else [], np.float64)
    standing.low, standing.high = interval(resampled)
    return resampled


def _assign_ranks(entries: list[Standing], resampled: Floats, sign: int) -> None:
    """Set the rank and the range of ranks. `resampled` is (entries, resamples), and `sign` is -1 if lower is better.

    An entry is surely behind another if it scores less, and does so in all but 2.5% of the resamples, so that the
    interval of their difference excludes 0. Its rank can be any that such pairs allow.
    """
    scores = sign * np.array([entry.score for entry in entries], np.float64)
    resampled = sign * resampled
    is_behind = scores[:, None] < scores
    is_surely_behind = np.zeros_like(is_behind)
    for index, own in enumerate(resampled):
        comparable = np.count_nonzero(~np.isnan(resampled - own), axis=1)
        upsets = np.count_nonzero(own >= resampled, axis=1)
        is_surely_behind[index] = is_behind[index] & (upsets < (1 - CONFIDENCE) / 2 * comparable)
    for index, entry in enumerate(entries):
        entry.rank = 1 + int(is_behind[index].sum())
        if entry.low is not None:
            entry.best_rank = 1 + int(is_surely_behind[index].sum())
            entry.worst_rank = len(entries) - int(is_surely_behind[:, index].sum())


def _hash_submission(path: str, limits: Limits) -> str | None:
    """Return the SHA-256 of a submission, or None if it may not be read, as a link or a file that is too large."""
    try:
        if os.path.isfile(path) and not os.path.islink(path):
            return _hash_path(path) if os.path.getsize(path) <= limits.bytes else None
        with open_submission(path, limits) as submission:
            return _hash_files({inside: member.open for inside, member in submission.members.items()})
    except (InputError, OSError):
        return None


def _hash_host_files(competition: Competition, split: str) -> dict[str, dict[str, str]]:
    """Hash each file by its setting. A `data.yaml` leads to further files, so the answers are also hashed as read."""
    settings = competition.settings
    paths = {"competition": competition.path, **settings.files()}
    paths.pop("images", None)
    if split in settings.splits:
        paths["split_list"] = settings.splits[split]
    inputs = {name: {"file": path, "sha256": _hash_path(path)} for name, path in paths.items()}
    return {**inputs, "answers": {"file": f"{settings.ground_truth}, as read", "sha256": hash_answers(competition)}}


def hash_answers(competition: Competition) -> str:
    """Hash the ground truth as it was read."""
    digest = hashlib.sha256()
    for part in competition.task.answers():
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(list(part)).encode())
    return digest.hexdigest()


def _hash_path(path: str) -> str:
    """Hash a file as `sha256sum` does, or the annotation files of a folder."""
    source = Source(path)
    if not source.is_folder():
        return _hash_file(partial(io.FileIO, path))
    files = source.walk(_ANNOTATION_SUFFIXES)
    return _hash_files({above + file.name: partial(io.FileIO, file.path) for above, file in files})


def _hash_files(openers: Mapping[str, Callable[[], io.RawIOBase]]) -> str:
    """Hash the lines `hash  path`, in order of path."""
    lines = "".join(f"{_hash_file(openers[path])}  {path}\n" for path in sorted(openers))
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def _hash_file(open_file: Callable[[], io.RawIOBase]) -> str:
    with open_file() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
