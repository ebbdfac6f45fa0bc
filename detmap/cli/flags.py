"""Make flags of the library's options, parse values, and spell options as flags in messages."""

import argparse
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from detmap.data.options import Options, declarations
from detmap.data.presets import preset_names
from detmap.errors import Audience, quote
from detmap.formats.registry import DETECTION_FORMATS, GROUND_TRUTH_FORMATS

Section = argparse._ActionsContainer  # a parser, or a group of its flags

_CHOICES: dict[str, Collection[str]] = {"gt_format": GROUND_TRUTH_FORMATS, "dt_format": DETECTION_FORMATS}
# The headings of the help, each with its options in the order in which they are listed. Any other comes last.
_SECTIONS = {
    "what to measure": "protocol iou_type iou max_dets classes class_agnostic threshold sigmas",
    "images and classes": "split image_list images image_sizes names class_map class_offset ignore_unknown",
    "reading the ground truth": "gt_format gt_box_format gt_normalized image_labels hierarchy",
    "reading the detections": "dt_format box_format normalized score_column",
}


class CommandLine(Audience):
    """Shows options as flags."""

    option_separator = " "

    def spell(self, name: str, value: object) -> str:
        if value is False:
            return _flag(f"no_{name}")
        return _flag(name) if value is None or value is True else f"{_flag(name)} {shlex.quote(str(value))}"


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def add_options(parser: argparse.ArgumentParser, group: type) -> None:
    """Add a flag for each option of `group`, which is one of the classes in `detmap.data.options`."""
    unlisted = dict(declarations(group))
    for title, names in _SECTIONS.items():
        add_flags(parser.add_argument_group(title), [name for name in names.split() if unlisted.pop(name, None)], group)
    add_flags(parser, unlisted, group)


def add_flags(section: Section, names: Iterable[str], group: type = Options) -> None:
    """Add the flags of these options of `group`. How each is parsed follows from the first of its types."""
    for name in names:
        declared = declarations(group)[name]
        hint, text, metavar = declared.types[0], declared.help.text, declared.help.metavar
        kind = get_origin(hint) or hint
        parsing: dict[str, Any] = {"type": kind, "metavar": metavar}
        if kind is bool:  # the default None tells "not given" from "no"
            parsing = {"action": argparse.BooleanOptionalAction if declared.help.is_negatable else "store_true"}
        elif kind is Literal or name in _CHOICES:
            parsing = {"choices": _CHOICES.get(name) or get_args(hint), "metavar": "NAME"}
            text += ". One of: %(choices)s"
        elif kind in (Sequence, Iterable):
            entry = get_args(hint)[0] if get_args(hint)[0] in (int, float) else str
            parsing = {"type": entry, "nargs": "+", "action": "extend", "metavar": metavar}
        elif kind is float and str in declared.types:
            parsing["type"] = _number_or_path
        elif name == "protocol":
            text += f". The presets: {', '.join(preset_names())}"
        section.add_argument(_flag(name), default=None, help=text, **parsing)


def _number_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def given_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the values of the arguments, without the switches that are off and the flags that were left out."""
    return {name: value for name, value in vars(arguments).items() if value not in (None, []) and value is not False}


def given_options(arguments: argparse.Namespace, group: type = Options) -> Any:
    """Return the options of `group` that the command line gives, as keywords for the function that it calls."""
    return {name: value for name, value in vars(arguments).items() if name in declarations(group) and value is not None}


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="the ground truth: a file or a folder, in any format")
    parser.add_argument("detections", metavar="DETECTIONS", help="the model's detections: a file or a folder")


def add_json(section: Section) -> None:
    section.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_seed(section: Section) -> None:
    section.add_argument("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")


def number(kind: Callable[[str], float], low: float, high: float, expected: str) -> Callable[[str], float]:
    """Return an argparse type for a number from `low` to `high`."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= (value := kind(text)) <= high:
                return value
        raise argparse.ArgumentTypeError(f"expected {expected}, but found {quote(text)}")

    return parse
