"""A competition: the host's files, read once, against which submissions are scored."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap._utils.arrays import Flags
from detmap._utils.files_read import record
from detmap.data.options import PathLike
from detmap.errors import InputError, Option, Phrase, addressing
from detmap.io.guard import check_folder
from detmap.io.output import all_or_none, make_folder, replacing
from detmap.io.source import Source
from detmap.leaderboard.audiences import Host, HostError, host_at_fault, participant_at_fault, participant_notices
from detmap.leaderboard.settings import WHOLE_SET, CompetitionSettings, read_settings
from detmap.leaderboard.submission import open_submission

if TYPE_CHECKING:
    from detmap.leaderboard.classification import ClassificationScores, ClassificationTask
    from detmap.leaderboard.detection import DetectionScores, DetectionTask

# An accepted submission, as a function that scores it on the images or rows of a split.
Entry = Callable[[Flags], "DetectionScores | ClassificationScores"]

_KIT_COMMENT = "# Check with: detmap score competition.toml SUBMISSION --check"
_KIT_STARTS = {"images.json": r'\{"info": \{"normalized": \w+, "classes_have_names"', "ids.csv": r'"[^"]*"\r?\n'}


class Scores(NamedTuple):
    """All that a participant may see of a scored submission.

    Attributes:
        by_split: The metrics of each published split. Undefined ones are left out, since platforms take only numbers.
        notices: What is worth knowing about the submission.
    """

    by_split: dict[str, dict[str, float]]
    notices: list[str]

    def flat(self) -> dict[str, float]:
        """Return all metrics under keys such as `public_AP`, or `AP` if there are no splits."""
        by_split = self.by_split.items()
        return {score_key(split, name): value for split, metrics in by_split for name, value in metrics.items()}


def score_key(split: str, metric: str) -> str:
    """Return the key under which a platform finds a metric of a split."""
    return metric if split == WHOLE_SET else f"{split}_{metric}"


class Competition:
    """A competition file, with all the files that it names.

    Args:
        path: The competition file.
        ground_truth: Replaces the ground truth that the file names, for platforms that hand it over.
        only_checks: Accept a ground truth without answers, as in a kit, and read no splits. Only `check` then works.

    Raises:
        HostError: One of the files has a fault.

    >>> competition = Competition("examples/competition/competition.toml")
    >>> scores = competition.score("examples/competition/submissions/owls.csv")
    >>> round(scores.by_split["public"]["AP"], 4)
    0.7017
    """

    def __init__(self, path: PathLike, *, ground_truth: PathLike | None = None, only_checks: bool = False) -> None:
        self.path = os.fspath(path)
        with host_at_fault():
            self.settings = read_settings(self.path, None if ground_truth is None else os.fspath(ground_truth))
            files = self.settings.files()
            record([*files.values(), *self.settings.splits.values()])  # protected even if a fault stops the reading
            for name, file in files.items():
                if not os.path.exists(file):
                    raise InputError(f"{name} is {file}, which does not exist.", location=self.path)
        if not only_checks:
            _refuse_kit(self.settings, self.path)
        self.task = _load_task(self.settings, only_checks)
        with host_at_fault():
            self.metric = self.settings.choose_metric(self.task.metric_names, self.task.protocol)
        names = [] if only_checks else self.settings.splits or [WHOLE_SET]
        self.splits = {name: self._read_split(name) for name in names}  # each marks its images or rows

    def score(self, submission: PathLike) -> Scores:
        """Score a submission on the published splits.

        Args:
            submission: A file, a zip or a folder.

        Returns:
            The metrics and the notices that the participant may see.

        Raises:
            InputError: The submission is refused. The message is written for the participant.
        """
        entry, notices = self.accept(submission)
        if not self.settings.published:
            notices.append("The submission was accepted. This competition publishes no metrics yet.")
        return Scores(self.measure(entry, self.settings.published), notices)

    def check(self, submission: PathLike) -> list[str]:
        """Check a `submission` as `score` does, as far as that needs no answers. Refuse it, or return its notices."""
        with participant_at_fault(), open_submission(os.fspath(submission), self.settings.limits) as opened:
            return participant_notices(self.task.check(opened, self.metric))

    def accept(self, submission: PathLike) -> tuple[Entry, list[str]]:
        """Compare the `submission` with the answers. Return it ready to be measured on any split, with its notices."""
        is_published = np.any([self.splits[name] for name in self.settings.published], axis=0)
        with participant_at_fault(), open_submission(os.fspath(submission), self.settings.limits) as opened:
            entry, notices = self.task.accept(opened, self.metric, np.asarray(is_published))
        return entry, participant_notices(notices)

    def measure(self, entry: Entry, splits: Iterable[str]) -> dict[str, dict[str, float]]:
        """Return the defined metrics of an accepted `entry` on each of these `splits`, published or not."""
        return {
            split: {name: value for name, value in entry(self.splits[split]).metrics.items() if value is not None}
            for split in splits
        }

    def host_notices(self, refuse: bool = False) -> list[str]:
        """Describe what `evaluate` would refuse in the ground truth, or with `refuse` raise `HostError` for the first.

        A running competition must not stop for these. They depend on the answers, so `score` does not give them.
        """
        with addressing(Host()):
            faults = list(self.task.tolerated_faults())
        if refuse and faults:
            raise HostError(faults[0][1])
        return [str(notice) for notice, _ in faults]

    def write_kit(self, folder: PathLike) -> list[Path]:
        """Write what a participant needs for `check` into a new or empty `folder`, and return the files.

        A kit is the competition file and the ground truth, without the answers and the splits, and a sample
        submission.
        """
        if os.path.exists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
            raise InputError(f"{folder} is in use.", "A kit is handed out whole, so name a new or empty folder.")
        check_folder(folder)
        return write_texts(folder, self.kit())

    def kit(self) -> dict[str, str]:
        """Return the files of the kit, as texts by name."""
        import tomli_w

        name, text, settings = self.task.kit()
        texts = {name: text}
        settings |= {"ground_truth": name, "metric": self.metric, "publish": None, "splits": None}
        if protocol := self.settings.files().get("protocol"):
            settings["protocol"] = "protocol.toml"
            texts["protocol.toml"] = Source(protocol).read_text()
        table = {key: value for key, value in settings.items() if value is not None}
        texts["competition.toml"] = f"{_KIT_COMMENT}\n{tomli_w.dumps(table)}"
        return texts | self._accepted_sample()

    def _accepted_sample(self) -> dict[str, str]:
        """Return the sample submission, unless the settings refuse it, as when they demand another format."""
        import tempfile

        name, text = self.task.sample()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(text, "utf-8")
            try:
                self.check(Path(folder, name))
            except InputError:
                return {}
        return {name: text}

    def _read_split(self, name: str) -> Flags:
        settings, summary = self.settings, "the list of a split that is not published is missing or wrong."
        with host_at_fault(None if name in settings.published else summary):
            in_split = self.task.read_split(settings.splits[name]) if settings.splits else np.ones(len(self.task), bool)
        with host_at_fault(f"{self.metric} cannot be measured with the ground truth {settings.ground_truth}."):
            if not self.task.is_defined(self.metric, in_split):
                where = settings.splits.get(name, settings.ground_truth)
                raise InputError(f"{self.metric} is undefined on {where}, which has nothing for it to count.")
        return in_split


def _refuse_kit(settings: CompetitionSettings, path: str) -> None:
    """Refuse to score by a kit. Its ground truth starts in a way that no ground truth with answers does."""
    source = Source(settings.ground_truth)
    if source.name in _KIT_STARTS and source.size() and re.match(_KIT_STARTS[source.name], source.head()):
        remedy = Phrase("Run `detmap score` with ", Option(check=True), " to see if a submission would be accepted.")
        raise InputError(f"{path} is a kit, which has no answers to score by.", remedy)


def _load_task(settings: CompetitionSettings, only_checks: bool) -> "DetectionTask | ClassificationTask":
    """Read the ground truth, importing only what the task needs. Both classes of task have the same methods."""
    summary = f"the ground truth {settings.ground_truth} cannot be read."
    if settings.task == "classification":
        from detmap.leaderboard.classification import ClassificationTask

        with host_at_fault(summary):
            return ClassificationTask(settings, only_checks)
    from detmap.leaderboard.detection import DetectionTask, prepare_settings, read_ground_truth

    with host_at_fault():
        settings = prepare_settings(settings)
    with host_at_fault(summary):
        return DetectionTask(read_ground_truth(settings, only_checks), settings)


def write_texts(folder: PathLike, texts: Mapping[str, str]) -> list[Path]:
    """Write all of these files, given by name, or none of them."""
    with all_or_none():
        for name, text in texts.items():
            with replacing(make_folder(folder) / name) as draft:
                draft.write_bytes(text.encode())
    return [Path(folder, name) for name in texts]
