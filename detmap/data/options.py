"""Every option of reading and scoring detections, declared once with its type and its help.

A declaration is at once the keyword of the Python functions, the flag of the commands (`max_dets` is `--max-dets`)
and the setting of a competition file. The first type of a union is the one that the flag takes. None means the same
as leaving an option out. Any other value settles its question, even if it is the default.
"""

import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar, cast, get_args, get_origin

import numpy as np

from detmap.data.boxes import BoxFormat
from detmap.data.catalog import Key
from detmap.data.protocol import IouType, Protocol
from detmap.errors import InputError, Option, Phrase, invalid_option

PathLike = str | os.PathLike[str]


class Help(NamedTuple):
    """What `--help` and the docstrings say of an option."""

    text: str
    metavar: str | None = None
    is_negatable: bool = False  # the switch has a `--no-` form too


class _InputOptions(TypedDict, total=False):
    iou_type: Annotated[
        IouType | None,
        Help("the shape to compare (default: bbox, unless the detections have only another shape)"),
    ]
    split: Annotated[str | None, Help("the split of a YOLO data set, or the image set of a VOC folder", "NAME")]
    names: Annotated[
        PathLike | Sequence[str] | Mapping[int, str] | None,
        Help("the names of the class numbers from 0: a file with one per line, or a data.yaml", "FILE"),
    ]
    encoding: Annotated[str | None, Help("the encoding of text files that are not UTF-8, such as gbk", "NAME")]
    threads: Annotated[int | None, Help("the number of threads, which changes no metric (default: one per core)", "N")]


class GroundTruthOptions(_InputOptions, total=False):
    """The options of reading a ground truth."""

    gt_format: Annotated[str | None, Help("the ground truth's format (default: recognized from the files)")]
    gt_box_format: Annotated[BoxFormat | None, Help("the box format of the ground truth")]
    gt_normalized: Annotated[
        bool | None, Help("whether the ground truth's boxes are normalized, or in pixels", is_negatable=True)
    ]
    image_list: Annotated[
        PathLike | Iterable[Key] | None, Help("use only these images: a file with one id or name per line", "FILE")
    ]
    images: Annotated[PathLike | None, Help("the folder of image files, to read their sizes or to draw on them", "DIR")]
    image_sizes: Annotated[
        PathLike | Iterable[object] | None,
        Help("a table of image names, widths and heights, or one width and height for all images", "FILE|WxH"),
    ]
    image_labels: Annotated[
        PathLike | Iterable[object] | None,
        Help("Open Images' table of the classes that were verified in each image", "FILE"),
    ]
    hierarchy: Annotated[PathLike | Mapping[str, object] | None, Help("Open Images' class hierarchy", "FILE")]
    ignore_unknown: Annotated[bool | None, Help("leave out rows whose image or class the ground truth does not list")]


class DetectionOptions(_InputOptions, total=False):
    """The options of reading detections."""

    dt_format: Annotated[str | None, Help("the detections' format (default: recognized from the files)")]
    box_format: Annotated[BoxFormat | None, Help("the box format of the detections, and of a plain-text ground truth")]
    normalized: Annotated[bool | None, Help("whether the detections are normalized, or in pixels", is_negatable=True)]
    score_column: Annotated[
        Literal["first", "last"] | None, Help("whether the score in a text file comes before the box or after it")
    ]


class ReadOptions(GroundTruthOptions, DetectionOptions, total=False):
    """The options of reading both inputs, and of joining them."""

    class_offset: Annotated[int | None, Help("add this number to the detections' class ids", "N")]
    class_map: Annotated[
        PathLike | Mapping[Any, Key] | None,
        Help("map the detections' classes: a file of pairs, or coco80 for COCO's 80 to its 91 ids", "FILE|coco80"),
    ]


class MetricOptions(ReadOptions, total=False):
    """The options that change a protocol's settings, or narrow what it scores."""

    iou: Annotated[Sequence[float] | float | None, Help("the IoU thresholds (default: the protocol's)", "T")]
    max_dets: Annotated[int | None, Help("the max detections per image and class; under lvis, per image", "N")]
    classes: Annotated[Iterable[Key] | str | None, Help("score only these classes, given by name or id", "NAME")]
    class_agnostic: Annotated[bool | None, Help("treat all classes as one")]
    sigmas: Annotated[Sequence[float] | None, Help("the OKS sigma of each keypoint (default: COCO's 17)", "S")]


class EvaluatorOptions(MetricOptions, total=False):
    """The options of `Evaluator`, which takes its protocol by position."""

    threshold: Annotated[
        float | PathLike | Mapping[Any, float | None] | None,
        Help(
            "the score threshold for precision and recall, or a table with one per class; AP ignores it", "SCORE|FILE"
        ),
    ]


class ScoringOptions(MetricOptions, total=False):
    """The options that decide the metrics."""

    protocol: Annotated[
        PathLike | Protocol | None,
        Help("the rules of scoring: a preset or a TOML file (default: the ground truth's benchmark)", "NAME|FILE"),
    ]


class Options(ScoringOptions, EvaluatorOptions, total=False):
    """All options of `evaluate`. `help(detmap.evaluate)` describes each one."""


class Declaration(NamedTuple):
    """One option: the types that it takes apart from None, and its help."""

    types: tuple[Any, ...]
    help: Help


@cache
def declarations(group: type) -> dict[str, Declaration]:
    """Return the options of one of the classes above, by name."""
    return {
        name: Declaration(get_args(hint.__origin__)[:-1], hint.__metadata__[0])
        for name, hint in group.__annotations__.items()
    }


def check_options(given: Mapping[str, object], group: type, caller: str) -> Options:
    """Check the keywords that `caller` was given against its `group` of options, and return those that are not None."""
    for name in given.keys() - declarations(Options).keys() - declarations(group).keys():
        raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name not in declarations(group):
            raise InputError(Phrase(Option(name), f" does not apply to {caller}."), "Leave it out.")
        types = declarations(group)[name].types
        if not any(_is_instance(value, each) for each in types):
            raise invalid_option(name, value, " or ".join(dict.fromkeys(map(_describe, types))))
        if isinstance(value, Iterator):  # options are read more than once
            options[name] = list(value)
    return cast(Options, options)


def select_options(options: Mapping[str, object], group: type) -> Options:
    """Return those of `options` that belong to `group`."""
    return cast(Options, {name: value for name, value in options.items() if name in declarations(group)})


def _is_instance(value: object, hint: Any) -> bool:
    """Check the outermost type only. Whoever uses a list or a mapping checks its entries."""
    kind = get_origin(hint) or hint
    if kind is Literal:
        return isinstance(value, str) and value in get_args(hint)
    if kind in (Sequence, Iterable):  # a NumPy array is no Sequence
        return isinstance(value, Iterable) and not isinstance(value, str)
    if kind is bool:
        return isinstance(value, Integral | np.bool_) and value in (0, 1)
    return isinstance(value, {int: Integral, float: Real}.get(kind, kind)) and not isinstance(value, bool)


def _describe(hint: Any) -> str:
    kind = get_origin(hint) or hint
    if kind is Literal:
        return f"one of {', '.join(get_args(hint))}"
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "text", os.PathLike: "a path"}
    return {**words, Sequence: "a list", Iterable: "a list", Mapping: "a mapping", Protocol: "a Protocol"}[kind]


Documented = TypeVar("Documented", bound=Callable[..., object])


def documenting(group: type) -> Callable[[Documented], Documented]:
    """Return a decorator that ends a docstring with the help of each option in `group`."""

    def decorate(function: Documented) -> Documented:
        lines = [f"    {name}: {declared.help.text}." for name, declared in sorted(declarations(group).items())]
        section = textwrap.indent("\n".join(["Keyword Args:", *lines]), "    ")
        function.__doc__ = function.__doc__ and f"{function.__doc__.rstrip()}\n\n{section}\n"
        return function

    return decorate
