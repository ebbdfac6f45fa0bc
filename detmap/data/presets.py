"""Read a protocol from TOML: one of the presets in `configs/`, or a user's own file like them."""

import dataclasses
import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypedDict, TypeVar, Union, Unpack, cast, get_args, get_origin

from detmap._utils.files_read import record
from detmap.data.catalog import MOST_DIGITS
from detmap.data.protocol import BOXES, IouType, Protocol, Subset, SummaryRow
from detmap.data.shapes import SHAPES
from detmap.errors import InputError, parse_problem, quote

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# An installed package holds the presets; in a checkout they lie beside it.
_PRESETS = next(filter(os.path.isdir, (f"{_PACKAGE}/configs", f"{os.path.dirname(_PACKAGE)}/configs")))

FALLBACK_PRESET = "coco"  # for a ground truth that is of no recognized benchmark
_UNIONS = (UnionType, Union)  # `|` gives a Union where one side is a Literal
_NUMBERS: dict[object, type] = {int: Integral, float: Real}  # NumPy's numbers are accepted too

Settings = TypeVar("Settings")
ProtocolLike = Protocol | str | os.PathLike[str]


class ProtocolChanges(TypedDict, total=False):
    """The settings of `Protocol` as keywords, for editors and type checkers."""

    name: str | None
    specialized: bool | None
    iou_type: str | None
    sigmas: Sequence[float] | None
    default_sigmas: str | None
    blank_poses: str | None
    rotated_iou: str | None
    boundary_ratio: float | None
    box_arithmetic: str | None
    extra_pixel: bool | None
    clip_boxes: bool | None
    box_area_factor: float | None
    iou_thresholds: Sequence[float] | None
    class_iou_thresholds: Mapping[str, float] | None
    threshold_test: str | None
    matching: str | None
    class_agnostic: bool | None
    only_classes: Sequence[int | str] | None
    region_classes: Sequence[int | str] | None
    neighbor_classes: Mapping[str, Sequence[str]] | None
    equal_overlap: str | None
    equal_score: str | None
    ignore: Sequence[str] | None
    ignored_overlap: str | None
    ignored_is_reusable: bool | None
    ignored_is_missed: bool | None
    crowd: str | None
    drop_repeats: bool | None
    skip_invalid_images: bool | None
    drop_empty: Sequence[str] | None
    drop_blank_poses: bool | None
    verified_only: bool | None
    excuse_not_exhaustive: bool | None
    max_detections: float | None
    cap_per: str | None
    max_per_class: float | None
    areas: Mapping[str, Sequence[float]] | None
    subsets: Mapping[str, Subset | Mapping[str, object]] | None
    outside_subset: str | None
    integration: str | None
    recall_points: int | Sequence[float] | None
    precision_epsilon: float | None
    class_weights: str | None
    fppi_points: Sequence[float] | None
    fppi_reading: str | None
    summary: Sequence[SummaryRow | Mapping[str, object]] | None


@cache
def preset_names() -> tuple[str, ...]:
    return tuple(sorted(name.removesuffix(".toml") for name in os.listdir(_PRESETS) if name.endswith(".toml")))


def load_protocol(protocol: ProtocolLike, **changes: Unpack[ProtocolChanges]) -> Protocol:
    """Load a protocol, and optionally change some of its settings.

    Args:
        protocol: The name of a preset such as "coco", the path of a TOML file, or a `Protocol`.
        **changes: Settings to replace, as docs/reference/protocol-files.md lists them. None changes nothing, and
            `math.inf` removes the limit of `max_detections` or `max_per_class`.

    Returns:
        The protocol, to pass as `protocol` to `evaluate` and other functions.

    Raises:
        InputError: If there is no such preset or file, or if a setting is unknown or invalid.

    Example:
        >>> load_protocol("coco", max_detections=300).max_detections
        300
    """
    if isinstance(protocol, Protocol):
        settings = {field.name: getattr(protocol, field.name) for field in dataclasses.fields(protocol)}
    else:
        settings = _read_settings(protocol)
    given = {setting: value for setting, value in changes.items() if value is not None}
    iou_type = given.get("iou_type") or settings.get("iou_type", BOXES)
    variant = settings.get(iou_type, {}) if isinstance(iou_type, str) else {}
    settings = {setting: value for setting, value in settings.items() if setting not in SHAPES}
    settings = _changed({**settings, **variant}, given)
    for limit in ("max_detections", "max_per_class"):
        if isinstance(settings.get(limit), float) and settings[limit] == math.inf:
            settings[limit] = None  # TOML has no null
    name = settings["name"]
    return build_settings(Protocol, settings, f"protocol {name if isinstance(name, str) else quote(name)}")


def stated_iou_type(protocol: ProtocolLike) -> IouType | None:
    """Return the shape that a protocol is for, or None if it leaves that open, as `coco` does."""
    is_stated = isinstance(protocol, Protocol) or "iou_type" in _read_settings(protocol)
    return load_protocol(protocol).iou_type if is_stated else None


def _read_settings(protocol: str | os.PathLike[str]) -> dict[str, Any]:
    if isinstance(protocol, str) and protocol.lower() in preset_names():
        return _read_preset(protocol.lower())
    if not (isinstance(protocol, str | os.PathLike) and os.path.isfile(protocol)):
        presets = ", ".join(preset_names())
        raise InputError(f"protocol {quote(str(protocol))} is neither a file nor a preset. The presets: {presets}.")
    record([os.fspath(protocol)])
    return _read_file(os.fspath(protocol), name=os.fspath(protocol))


@cache
def _read_preset(name: str) -> dict[str, Any]:
    return _read_file(f"{_PRESETS}/{name}.toml", name)


def _read_file(path: str, name: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8") as file:
            settings = tomllib.loads(file.read().removeprefix("\ufeff"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the protocol {path} as TOML in UTF-8: {parse_problem(error)}.") from None
    base = settings.pop("extends", None)
    if base is not None and base not in preset_names():
        raise InputError(f"extends is {quote(base)}, but must be one of {', '.join(preset_names())}.", location=path)
    for iou_type in SHAPES:
        if not isinstance(settings.get(iou_type, {}), dict):
            raise InputError(f"{iou_type} must be a table of the settings that change for that shape.", location=path)
    return _changed(_read_preset(base) if base else {}, {"name": name, **settings})


def _changed(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply changes to settings. New `areas` remove the preset's metrics of the ranges that they lack."""
    areas, rows = changes.get("areas"), settings.get("summary")
    if isinstance(areas, Mapping) and isinstance(rows, list):
        kept = [row for row in rows if not isinstance(row, dict) or row.get("area") in (None, *areas)]
        return {**settings, "summary": kept, **changes}
    return {**settings, **changes}


def build_settings(kind: type[Settings], settings: Mapping[str, object], where: str) -> Settings:
    """Make a dataclass from the settings of a file, each checked against the annotation of its field.

    msgspec could do this, but its import would add about 10 ms to every run.
    """
    annotations = {field.name: field.type for field in dataclasses.fields(cast(Any, kind))}
    if "name" in annotations and "name" not in settings:
        raise InputError(f"{quote(settings)} needs a name.", location=where)
    converted = {}
    for name, value in settings.items():
        if name not in annotations:
            problem = f"there is no setting {quote(name)}. The settings: {', '.join(annotations)}."
            raise InputError(problem, location=where)
        converted[name] = convert_setting(name, value, annotations[name], where)
    return kind(**converted)


def convert_setting(name: str, value: object, annotation: object, where: str) -> Any:
    """Return one setting as the annotated type, or refuse it.

    The annotation is made of bool, int, float, str, Literal, tuple, Mapping, dataclasses and unions of these.
    """
    try:
        return _convert(value, annotation, where)
    except OverflowError:
        problem = f"{name} holds a number of over {MOST_DIGITS} digits, detmap's limit."
    except TypeError:
        problem = f"{name} is {quote(value)}, but must be {_describe(annotation)}."
    raise InputError(problem, location=where)


def _convert(value: Any, annotation: Any, where: str) -> object:
    """Convert a value to the annotated type. Raise TypeError for another type, and OverflowError for a huge number."""
    if isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:
        raise OverflowError
    if type(value) is annotation:
        return value
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in _UNIONS:
        for argument in arguments:
            with suppress(TypeError):
                return _convert(value, argument, where)
    elif isinstance(value, Mapping):
        if origin is Mapping:
            return {key: _convert(item, arguments[1], where) for key, item in value.items()}
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            return build_settings(annotation, value, where)
    elif origin is tuple:
        if not isinstance(value, str) and (arguments[1] is ... or len(value) == len(arguments)):
            return tuple(_convert(item, arguments[0], where) for item in value)
    elif isinstance(value, str) and value in arguments:
        return value
    elif isinstance(value, _NUMBERS.get(annotation, ())) and not isinstance(value, bool):
        return annotation(value)
    raise TypeError


def _describe(annotation: Any) -> str:
    """Say in words what values an annotation allows."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(f'"{choice}"' for choice in arguments)
    if origin in _UNIONS:
        return " or ".join(_describe(argument) for argument in arguments if argument is not NoneType)
    if origin in (tuple, Mapping):
        return f"a {'list' if origin is tuple else 'table'}, each entry {_describe(arguments[origin is Mapping])}"
    return {int: "a whole number", float: "a number", bool: "true or false", str: "text"}.get(annotation, "a table")
