"""Read and check a competition file."""

import math
import operator
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, cast, get_args, get_origin

from detmap.data.catalog import Key
from detmap.data.options import Options, ScoringOptions, declarations
from detmap.data.presets import convert_setting, preset_names
from detmap.data.protocol import Protocol, find_metric
from detmap.errors import InputError, parse_problem, quote, some
from detmap.io.source import Source

if TYPE_CHECKING:
    from detmap.formats.prediction_string import Grouping

WHOLE_SET = ""  # the name of the only split of a competition without splits
NOT_SETTINGS = frozenset(["image_list", "threads"])  # the splits list images, and threads are up to the machine
SPARE_ROWS = 1 << 18  # reading stops this far past the limit: headers, empty lines and lists of images are rows too

_ANY_RATIO_BYTES = 1 << 26  # up to this size, a file may compress by any ratio
_SCORE_KEY = re.compile(r"\w[\w.@-]*")  # what every platform accepts as the key of a score
_FOR_BOTH_TASKS = ("ground_truth", "task", "metric", "publish", "splits", "limits", "classes", "encoding")
_FOR_CLASSIFICATION = ("id", "label", "positive", "threshold")
_PAST_LIMIT = {
    "bytes": ("has", "bytes", "Submit fewer detections, or write fewer digits."),
    "unpacked_bytes": ("comes to", "unpacked bytes", "Submit only the results, without padding or repeats."),
    "compression": ("unpacks to", "times its size", "Submit only the results, without padding or repeats."),
    "members": ("has", "members", "Submit only the files with results."),
    "detections": ("has", "detections or rows", "Leave out the lowest scores."),
    "detections_per_image": ("has", "detections", "Leave out the lowest scores."),
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How large a submission may be: the table `[limits]` of a competition file."""

    bytes: int = 4_000_000_000
    unpacked_bytes: int = 8_000_000_000
    compression: int = 100  # unpacked bytes per byte; results shrink about 5 times, and zip bombs 1,000 times
    members: int = 200_000
    detections: int = 20_000_000
    detections_per_image: int = 100_000

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            if limit < 1:
                raise InputError(f"the limit {name} is {limit}, but must be a whole number from 1 up.")

    def check(self, limit: str, name: str, count: int) -> None:
        """Refuse the submission or the image that is called `name` if `count` is past the limit called `limit`."""
        if count > getattr(self, limit):
            verb, unit, remedy = _PAST_LIMIT[limit]
            raise InputError(
                f"{name} {verb} more than {getattr(self, limit):,} {unit}, the competition's limit.", remedy
            )

    def check_unpacked(self, name: str, size: int, packed_size: int) -> None:
        """Refuse a submission that unpacks to too many bytes, in all or for its size."""
        self.check("unpacked_bytes", name, size)
        if size > _ANY_RATIO_BYTES:
            self.check("compression", name, math.ceil(size / max(packed_size, 1)))


@dataclass(frozen=True, kw_only=True)
class CompetitionSettings:
    """The settings that only a competition file has, and in `options` those that it shares with `evaluate`."""

    ground_truth: str = ""
    task: Literal["detection", "classification"] = "detection"
    metric: str | None = None
    publish: tuple[str, ...] | str = ("public",)
    splits: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    prediction_string: str | None = None
    no_boxes: str | None = None  # what a PredictionString holds for an image without boxes
    id: str | None = None
    label: str | None = None
    positive: str | int | None = None
    threshold: float | None = None
    options: Options = field(default_factory=Options)

    def as_table(self) -> dict[str, object]:
        """Return the settings that have a value, side by side as in the file."""
        own = {name: value for name, value in asdict(self).items() if name != "options"}
        return {name: value for name, value in {**own, **self.options}.items() if value is not None}

    @property
    def classes(self) -> list[Key]:
        listed = self.options.get("classes") or ()
        return [listed] if isinstance(listed, str) else list(listed)

    @property
    def published(self) -> list[str]:
        if not self.splits:
            return [WHOLE_SET]
        return [self.publish] if isinstance(self.publish, str) else list(dict.fromkeys(self.publish))

    def grouping(self) -> "Grouping":
        """Return the layout of a PredictionString."""
        from detmap.formats.prediction_string import Grouping  # imports pyarrow

        return Grouping.parse(self.prediction_string or "", self.no_boxes or "")

    def choose_metric(self, names: Sequence[str], protocol: Protocol | None) -> str:
        """Return the metric to rank by, of the `names` that the task has. The first is the default."""
        if unfit := [name for name in names if not _SCORE_KEY.fullmatch(name)]:
            raise InputError(f"the protocol's metric {quote(unfit[0])} cannot be the key of a score.", "Rename it.")
        return names[0] if self.metric is None else find_metric(self.metric, names, protocol)

    def option_files(self) -> dict[str, str]:
        """Return the options that name a file or a folder."""
        return {name: value for name, value in self.options.items() if isinstance(value, str) and _is_path(name, value)}

    def files(self) -> dict[str, str]:
        """Return the settings that name a file or a folder, apart from the splits."""
        return {"ground_truth": self.ground_truth, **self.option_files()}


def _is_path(name: str, value: str) -> bool:
    if not value or os.PathLike[str] not in declarations(ScoringOptions)[name].types:
        return False
    if name == "image_sizes":
        return not re.fullmatch(r"\s*\d+\s*[xX×]\s*\d+\s*", value)
    if name == "protocol":
        return value.lower() not in preset_names()
    return (name, value) != ("class_map", "coco80")


def _setting_types() -> dict[str, object]:
    """Return the type of each setting: those of `CompetitionSettings`, and those declared in `ScoringOptions`."""
    types: dict[str, object] = {each.name: each.type for each in fields(CompetitionSettings) if each.name != "options"}
    for name, declared in declarations(ScoringOptions).items():
        if name not in NOT_SETTINGS:
            types[name] = reduce(operator.or_, filter(None, map(_toml_type, declared.types)))
    return types


def _toml_type(hint: Any) -> Any:
    """Return the type that stands in TOML for one type of an option, or None if only Python has it."""
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind in (Sequence, Iterable):
        return tuple[int if arguments[0] is object else arguments[0], ...]  # type: ignore[misc]
    if kind is Mapping:
        return hint if arguments[0] is Any else None  # TOML has no numbers as keys
    return {os.PathLike: str, Protocol: None}.get(kind, hint)


def parse_settings(table: Mapping[str, object], where: str) -> CompetitionSettings:
    """Check the name and the type of each setting."""
    types = _setting_types()
    for name in table:
        if name not in types:
            raise InputError(f"there is no setting {quote(name)}. The settings: {', '.join(types)}.", location=where)
    values = {name: convert_setting(name, value, types[name], where) for name, value in table.items()}
    options = {name: values.pop(name) for name in declarations(ScoringOptions) if name in values}
    return CompetitionSettings(**values, options=cast(Options, options))


def read_settings(path: str, ground_truth: str | None = None) -> CompetitionSettings:
    """Read a competition file, and make its paths relative to the working directory.

    `ground_truth` replaces the one that the file names.
    """
    text = Source(path).read_text()
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = f"{path} is not valid TOML: {parse_problem(error)}."
        raise InputError(problem, "Quote all text, and write paths with /.") from None
    _check_splits(table.get("splits", {}), path)
    settings = parse_settings(table, path)
    if problem := next(iter(_contradictions(settings)), ""):
        raise InputError(problem, location=path)
    if not (ground_truth or settings.ground_truth):
        raise InputError(f"{path} names no ground truth.", 'Add a line such as ground_truth = "test.json" at its top.')
    folder = os.path.dirname(path)
    option_files = {name: os.path.join(folder, file) for name, file in settings.option_files().items()}
    return replace(
        settings,
        ground_truth=ground_truth or os.path.join(folder, settings.ground_truth),
        splits={name: os.path.join(folder, file) for name, file in settings.splits.items()},
        options=cast(Options, {**settings.options, **option_files}),
    )


def _check_splits(splits: object, path: str) -> None:
    """Check `[splits]` before the general check, whose message would quote the splits that are not published."""
    if isinstance(splits, dict) and (misplaced := [name for name in _setting_types() if name in splits]):
        raise InputError(f"{misplaced[0]} stands below [splits].", "Move it above all tables.", location=path)
    if not (isinstance(splits, dict) and all(isinstance(value, str) for value in splits.values())):
        raise InputError('[splits] must name a file for each split, as in public = "public.txt".', location=path)


def _contradictions(settings: CompetitionSettings) -> Iterable[str]:
    """Describe the settings that do not fit together, without naming a split that is not published."""
    for name in settings.as_table():
        if name not in _FOR_BOTH_TASKS and (name in _FOR_CLASSIFICATION) != (settings.task == "classification"):
            yield f'{name} is no setting of task = "{settings.task}".'
    if not settings.splits and settings.publish not in (("public",), "public"):
        yield f"publish is {quote(settings.publish)}, but there is no table [splits]."
    if settings.splits and (unknown := [name for name in settings.published if name not in settings.splits]):
        yield f"{some(unknown)} is to be published, but is not under [splits]. Correct `publish`."
    if not all(map(_SCORE_KEY.fullmatch, settings.splits)):
        yield "the names of splits become keys of scores, so they may have only letters, digits and _."
    if "classes" in settings.options and not settings.classes:
        yield "classes is empty. List some, or remove the line."
    if not math.isfinite(settings.threshold or 0):
        yield f"threshold is {settings.threshold}, but must be a finite number."
    if settings.no_boxes is not None and settings.prediction_string is None:
        yield "no_boxes needs a prediction_string."
