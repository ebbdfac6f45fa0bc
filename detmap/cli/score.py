"""Score one untrusted submission for a competition, and write scores.json and scores.txt.

examples:
  detmap score competition.toml submission.zip --out output/
  detmap score competition.toml --kit kit/                    the host: what participants need for --check
  detmap score kit/competition.toml submission.zip --check    a participant: would it be accepted?
"""

import argparse

from detmap._utils.display import printable
from detmap._utils.files_read import record
from detmap.cli import flags, output
from detmap.errors import InputError
from detmap.leaderboard import Competition, HostError
from detmap.leaderboard.platforms import as_lines, clear_scores, write_scores

USAGE = "COMPETITION.toml [SUBMISSION] (--out DIR | --check | --kit DIR)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("competition", metavar="COMPETITION.toml", help="the competition file")
    parser.add_argument("submission", metavar="SUBMISSION", nargs="?", help="a file, a zip or a folder")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--out", metavar="DIR", help="write the scores into this folder")
    add("--check", action="store_true", help="only say whether the submission would be accepted; needs no answers")
    add("--kit", metavar="DIR", help="write the competition without its answers and splits, for --check")
    flags.add_flags(parser, ["threads"])


def run(arguments: argparse.Namespace) -> int:
    if (arguments.submission is None) != (arguments.kit is not None):
        raise InputError("give a submission with --out or --check, and none with --kit.")
    if arguments.kit is not None:
        _write_kit(arguments.competition, arguments.kit)
    elif arguments.check:
        output.show_notices(Competition(arguments.competition, only_checks=True).check(arguments.submission))
        print(printable(f"{arguments.submission} would be accepted."))
    else:
        _score(arguments.competition, arguments.submission, arguments.out)
    return 0


def _score(path: str, submission: str, folder: str) -> None:
    record([submission], "whole")
    try:
        competition = Competition(path)
    finally:
        clear_scores(folder)  # only now are all inputs known, so that none of them is removed
    scores = competition.score(submission)
    write_scores(folder, scores.flat())
    output.show_notices(scores.notices)
    print(as_lines(scores.flat()), end="")


def _write_kit(path: str, folder: str) -> None:
    try:
        competition = Competition(path)
    except HostError as error:
        raise error.in_full() from None
    for file in competition.write_kit(folder):
        print(printable(str(file)))
    output.show_notices(competition.host_notices())
