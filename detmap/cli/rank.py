"""Rank the submissions to a competition, with the range of ranks that each could hold.

With no submissions, the host's files are checked, and each split is described.

examples:
  detmap rank competition.toml submissions/*
  detmap rank competition.toml submissions/* --split private --resamples 2000 --report final.html
"""

import argparse
import glob
import os
import sys

from detmap._utils.files_read import record
from detmap.cli import flags, output
from detmap.errors import InputError
from detmap.io.guard import check_files
from detmap.io.output import all_or_none, print_csv, write_csv
from detmap.io.source import Source
from detmap.leaderboard import Competition, HostError
from detmap.leaderboard.standings import DEFAULT_RESAMPLES, rank

USAGE = "COMPETITION.toml [SUBMISSION ...]"
_STANDARD_OUTPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("competition", metavar="COMPETITION.toml", help="the competition file")
    add("submissions", metavar="SUBMISSION", nargs="*", help="files, zips or folders, each named after its team")
    add("--split", metavar="NAME", help="the split to rank on, published or not (default: the first that is published)")
    output.add_format_flags(parser)
    add("--csv", nargs="?", const=_STANDARD_OUTPUT, metavar="FILE", help="print the ranking as CSV, or write a file")
    add("--report", metavar="FILE.html", help="write an HTML page to publish, which shows only this split and no paths")
    resamples = "the number of bootstrap resamples, or 0 for no intervals (default: %(default)s)"
    add("--resamples", type=int, default=DEFAULT_RESAMPLES, metavar="N", help=resamples)
    flags.add_seed(parser)
    flags.add_flags(parser, ["threads"])


def run(arguments: argparse.Namespace) -> int:
    arguments.submissions = [path for word in arguments.submissions for path in _expanded(word)]
    prints_csv = arguments.csv == _STANDARD_OUTPUT
    if prints_csv and (chosen := [name for name in ("json", "markdown", "latex") if getattr(arguments, name)]):
        raise InputError(f"--{chosen[0]} and --csv cannot both be printed.", "Give --csv a file.")
    try:
        competition = Competition(arguments.competition)
        if arguments.csv and not prints_csv:
            _check_csv(arguments.csv, arguments.submissions)
        if arguments.report:
            _check_report(arguments)
        standings = rank(
            competition,
            arguments.submissions,
            split=arguments.split,
            resamples=arguments.resamples,
            seed=arguments.seed,
        )
    except HostError as error:
        raise error.in_full() from None
    with all_or_none():
        if arguments.report:
            standings.write_report(arguments.report)
        if arguments.csv and not prints_csv:
            write_csv(arguments.csv, *standings.as_rows())
    if prints_csv:
        print_csv(sys.stdout, *standings.as_rows())
        output.show_notices(standings.notices)
    else:
        output.show(standings, arguments, [arguments.competition, *arguments.submissions])
    return 0


def _expanded(word: str) -> list[str]:
    """List the paths that match a pattern such as `submissions/*`, which Windows' shells pass on as it is."""
    is_pattern = "*" in word and not os.path.lexists(word)
    matches = glob.glob("*".join(map(glob.escape, word.split("*")))) if is_pattern else []
    return sorted(matches) or [word]


def _check_report(arguments: argparse.Namespace) -> None:
    from detmap.report.extras import require

    if not arguments.submissions:
        raise InputError("--report needs submissions to rank.")
    record(arguments.submissions, "whole")
    check_files((arguments.report, "HTML"))
    output.check_report_name(arguments.report)
    require("reports")


def _check_csv(path: str, submissions: list[str]) -> None:
    """Protect the submissions. After `--csv submissions/*`, the first of them would be taken for the output."""
    record(submissions, "whole")
    check_files((path, "CSV"))
    source = Source(path)
    if source.size() and not source.head().startswith(("rank,name,", "rank\tname\t")):
        raise InputError(f"--csv would overwrite {path}, which is no earlier ranking.", "Name another file, or none.")
