"""Read the settings of Ultralytics' `data.yaml`."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from detmap.data.catalog import as_number
from detmap.data.names import plain_name
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Location, counted, quote
from detmap.formats.class_names import names_by_number
from detmap.io.keys import is_number
from detmap.io.source import Source

MOST_CHARACTERS = 1 << 20  # of a data.yaml
MOST_CLASSES = 1_000_000

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test", "minival")
_NULLS = ("", "~", "null", "Null", "NULL", None)


class Skeleton(NamedTuple):
    """The keypoints that follow the box of each row."""

    points: int
    dimensions: int  # 2 for x and y, or 3 with a visibility or a confidence
    sigmas: tuple[float, ...] | None = None
    is_stated: bool = False  # by `kpt_shape`, as opposed to being worked out from the rows

    @property
    def numbers(self) -> int:
        return self.points * self.dimensions


class DataYaml(NamedTuple):
    """The settings of Ultralytics' `data.yaml`."""

    file: Source
    root: str = ""
    splits: Mapping[str, list[str]] = MappingProxyType({})  # folders of image files, or files that list them
    names: list[str] | None = None
    class_count: int | None = None
    skeleton: Skeleton | None = None


def read_data_yaml(file: Source, options: ReadOptions) -> DataYaml:
    """Read every value as text, so that tags do nothing and a class called `no` keeps its name."""
    values = {key: value for key, value in _parse_yaml(file, options.get("encoding")).items() if value not in _NULLS}
    names = _class_names(file, values["names"]) if "names" in values else None
    count = _whole_number(file, "nc", values["nc"]) if "nc" in values else None
    if names is not None and count not in (None, len(names)):
        raise InputError(f"nc is {count}, but there are {len(names)} names.", "Make them agree.", location=str(file))
    return DataYaml(
        file=file,
        root="".join(_texts(file, "path", values.get("path", ""))),
        splits={key: _texts(file, key, values[key]) for key in _SPLIT_KEYS if values.get(key)},
        names=names,
        class_count=count,
        skeleton=_skeleton(file, values["kpt_shape"], values.get("kpt_oks_sigmas")) if "kpt_shape" in values else None,
    )


def _skeleton(file: Source, shape: object, sigmas: object) -> Skeleton:
    numbers = [_whole_number(file, "a number of kpt_shape", text) for text in _texts(file, "kpt_shape", shape)]
    if len(numbers) != 2 or not numbers[0] or numbers[1] not in (2, 3):
        raise InputError(f"kpt_shape is {quote(numbers)}, but must be [points, 2] or [points, 3].", location=str(file))
    texts = _texts(file, "kpt_oks_sigmas", sigmas or [])
    values = tuple(float(text) for text in texts if is_number(text) and 0 < float(text) < math.inf)
    if texts and not len(values) == len(texts) == numbers[0]:
        raise InputError(f"kpt_oks_sigmas must be {counted(numbers[0], 'number')} above zero.", location=str(file))
    return Skeleton(numbers[0], numbers[1], values or None, is_stated=True)


def _parse_yaml(file: Source, encoding: str | None) -> dict[str, object]:
    import yaml

    text = file.read_text(encoding)
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{file} is longer than {MOST_CHARACTERS:,} characters, detmap's limit for YAML.")
    try:
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        where = Location(str(file), "line", error.problem_mark.line + 1) if error.problem_mark else str(file)
        raise InputError(f"this is not valid YAML: {error.problem}.", location=where) from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise InputError(f"{file} is not valid YAML.") from None
    if not isinstance(document, dict):
        raise InputError(f"{file} is not a data.yaml: expected keys such as val and names.")
    return document


def _class_names(file: Source, names: object) -> list[str]:
    if isinstance(names, dict):
        names = names_by_number({_whole_number(file, "a class number", key): name for key, name in names.items()})
    if not isinstance(names, list):
        raise InputError(f"names is {quote(names)}, but must be a list such as [cat, dog].", location=str(file))
    return list(map(plain_name, _texts(file, "names", names)))


def _texts(file: Source, key: str, value: object) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise InputError(f"{key} must be text, or a list of texts.", location=str(file))
    return list(map(str, texts))


def _whole_number(file: Source, what: str, value: object) -> int:
    number = as_number(value.removesuffix(".0")) if isinstance(value, str) else "..."
    if not isinstance(number, int) or not 0 <= number <= MOST_CLASSES:
        problem = f"{what} is {quote(number)}, but must be a whole number up to {MOST_CLASSES:,}."
        raise InputError(problem, location=str(file))
    return number
