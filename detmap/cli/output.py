"""What the commands print and write, and the exit status that `--fail-under` gives."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Protocol

import detmap
from detmap._utils import display
from detmap._utils.files_read import record
from detmap.cli.flags import Section, add_json
from detmap.data.protocol import find_metric
from detmap.errors import InputError, quote

Minimum = tuple[str, float]  # a metric, and the least value that passes


class Printable(Protocol):
    """A result whose `str` is its text for the terminal."""

    def to_dict(self) -> Any: ...


def add_format_flags(section: Section) -> None:
    """Add `--json`, `--markdown` and `--latex`."""
    group = section.add_mutually_exclusive_group()
    add_json(group)
    group.add_argument("--markdown", action="store_true", help="print the tables in Markdown")
    group.add_argument("--latex", action="store_true", help="print the tables in LaTeX, with booktabs")


def show(
    result: Printable,
    arguments: argparse.Namespace,
    inputs: Sequence[str],
    sections: Mapping[str, Printable] | None = None,
) -> None:
    """Print a result and any further sections as the flags ask. In JSON, each section stands under its key."""
    sections = sections or {}
    if arguments.json:
        whole = {"version": detmap.__version__, "inputs": list(inputs)} | result.to_dict()
        whole |= {key: section.to_dict() for key, section in sections.items()}
        print(_as_json(whole))
    elif getattr(arguments, "markdown", False):
        print(detmap.report.as_markdown(result, *sections.values()))
    elif getattr(arguments, "latex", False):
        print(detmap.report.as_latex(result, *sections.values()))
    else:
        print(result, *sections.values(), sep="\n\n")


def _as_json(whole: Mapping[str, Any]) -> str:
    """Indent the JSON, but give each row of a confusion matrix one line, since it may have millions of cells."""
    if not isinstance(matrix := whole.get("confusion_matrix"), list):
        return json.dumps(whole, indent=2, allow_nan=False)
    import msgspec.json  # not needed at start-up

    key, rows = '\n  "confusion_matrix": ', b",\n    ".join(map(msgspec.json.encode, matrix)).decode()
    text = json.dumps({**whole, "confusion_matrix": None}, indent=2, allow_nan=False)
    return text.replace(f"{key}null", f"{key}[\n    {rows}\n  ]", 1)


def write_records(path: str, columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> None:
    """Write some keys of each dict as a row of a CSV file."""
    from detmap.io.output import write_csv

    write_csv(path, columns, ([each[column] for column in columns] for each in records))


def show_notices(notices: Sequence[str]) -> None:
    if notices:
        print(display.notes(notices), file=sys.stderr)


def add_output_flags(section: Section) -> None:
    """Add the flags that `eval` and `classify` share."""
    add_format_flags(section)
    add = section.add_argument
    gate = "exit with 1 if a metric is undefined or worse than this, as in mAP=0.5; may be repeated"
    add("--fail-under", type=_parse_minimum, action="append", default=[], metavar="METRIC=VALUE", help=gate)
    add("--report", metavar="FILE.html", help="write an HTML report: one page that works offline")
    add_plot_flags(section)
    add("--csv", metavar="FILE", help="write the metrics of each class as CSV")


def add_link_images(section: Section) -> None:
    text = "link the report to all the image files, instead of embedding up to 10 MB of them"
    section.add_argument("--link-images", action="store_true", help=text)


def add_plot_flags(section: Section) -> None:
    """Add `--plots` and `--plot-format`."""
    add = section.add_argument
    add("--plots", metavar="DIR", help="save curves and charts in this folder")
    add("--plot-format", choices=("png", "pdf", "svg"), help="the file format of the plots (default: png)")


def check_outputs(
    arguments: argparse.Namespace, inputs: Sequence[str], tables: Sequence[str | None], draws_images: bool = False
) -> AbstractContextManager[object]:
    """Refuse before any work if a library is missing, or if the report, the plots or the `tables` cannot be written.

    Return the block to write them in, which leaves no file behind if one of them turns out to be an input.
    """
    if getattr(arguments, "link_images", False) and not arguments.report:
        raise InputError("--link-images is for the report.", "Give its file with --report.")
    if arguments.plot_format and not arguments.plots:
        raise InputError("--plot-format is for plots.", "Give their folder with --plots.")
    wanted = {"plots": arguments.plots, "reports": arguments.report, "overlays": draws_images}
    if not any([*tables, *wanted.values()]):
        return nullcontext()
    from detmap.io.guard import check_files, check_folder
    from detmap.io.output import all_or_none
    from detmap.report.extras import require

    record(inputs)
    check_files((arguments.report, "HTML"), *((table, "CSV") for table in tables))
    check_report_name(arguments.report)
    if arguments.plots:
        check_folder(arguments.plots)
    require(*(feature for feature, is_wanted in wanted.items() if is_wanted))
    return all_or_none()


def check_report_name(path: str | None) -> None:
    """Refuse a report without a suffix. A browser may show it as text, and the user may have meant a folder."""
    if not path or os.path.splitext(path)[1]:
        return
    is_stream = path.startswith(("/dev/", "/proc/")) or (os.path.exists(path) and not os.path.isfile(path))
    if not is_stream:
        raise InputError(f"{path}: the report is one HTML file.", "End the name in .html.")


def draw(
    result: Any, arguments: argparse.Namespace, inputs: Sequence[str], iou: float | None = None, **images: Any
) -> None:
    """Write the plots, the report and the overlays that were asked for, and add their notices to the result's."""
    written = []
    if arguments.plots:
        plot_format = arguments.plot_format or "png"
        written.append(detmap.report.write_plots(result, arguments.plots, plot_format=plot_format, iou=iou))
    if arguments.report:
        title = " against ".join(os.path.basename(os.path.abspath(path)) for path in reversed(inputs))
        links = getattr(arguments, "link_images", False)
        page = detmap.report.write_report(result, arguments.report, title=title, iou=iou, link_images=links, **images)
        written.append(page)
    if getattr(arguments, "overlays", None):
        written.append(detmap.report.write_overlays(result, arguments.overlays, iou=iou, **images))
    notices = [notice for each in written for notice in each.notices]
    result.notices.extend([notice for notice in dict.fromkeys(notices) if notice not in result.notices])


def _parse_minimum(text: str) -> Minimum:
    name, _, value = text.rpartition("=")
    with suppress(ValueError):
        if name and -1 <= float(value) <= 1:
            return name.strip(), float(value)
    raise argparse.ArgumentTypeError(f"expected a metric and a fraction, such as AP50=0.6, but found {quote(text)}")


def missed_minimums(
    minimums: Sequence[Minimum], metrics: Mapping[str, float | None], protocol: detmap.Protocol | None = None
) -> list[str]:
    """Return one sentence for each minimum of `--fail-under` that the metrics miss. For an error it is a maximum."""
    failures = []
    for spelling, limit in minimums:
        name = find_metric(spelling, metrics, protocol, location="--fail-under")
        is_error = protocol is not None and name in protocol.lower_is_better
        if (value := metrics[name]) is None or (value > limit if is_error else value < limit):
            shown, bound = "n/a" if value is None else value, "most" if is_error else "least"
            failures.append(f"{name} is {shown}, but must be at {bound} {limit}.")
    return failures


def exit_status(failures: Sequence[str]) -> int:
    """Print the failures, and return 1 if there are any."""
    for failure in failures:
        print(f"failed: {display.printable(failure)}", file=sys.stderr)
    return 1 if failures else 0
