"""Pick the command, run it, and turn what goes wrong into a message and an exit status."""

import argparse
import errno
import importlib
import io
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import NoReturn

import detmap
from detmap._utils import progress, startup
from detmap._utils.display import printable, screen_width, shortened
from detmap._utils.files_read import recording
from detmap._utils.parallel import thread_limit
from detmap.cli.flags import CommandLine
from detmap.errors import InputError, addressing

REFUSED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
_LONGEST_USAGE_ERROR = 500
_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL) if os.name == "nt" else (errno.EPIPE,)

_OVERVIEW = """Score object detectors and classifiers.

example:
  detmap eval instances_val.json results.json

Run `detmap COMMAND --help` for the options and examples of a command.
"""

# Each has a module of its name here, with `USAGE`, `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "eval": "score detections against a ground truth",
    "compare": "test whether one model is really better than another",
    "explain": "show why two protocols or tools give different results",
    "check": "find problems in the labels of a ground truth",
    "convert": "write a ground truth or detections as COCO, VOC or YOLO",
    "split": "split a table or a ground truth into stratified folds",
    "classify": "score a classifier from a table of labels and scores",
    "score": "score one submission to a competition",
    "rank": "rank the submissions to a competition",
    "bundle": "write the zip that launches a competition on a platform",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    _prepare_output()
    before = progress.shown.set(sys.stderr.isatty())
    try:
        run, arguments = _parse(sys.argv[1:] if argv is None else argv)
        startup.finish()
        with recording(), addressing(CommandLine()), thread_limit(getattr(arguments, "threads", None)):
            status = run(arguments)
        sys.stdout.flush()
        startup.leave(status)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except InputError as error:
        return _refuse(str(error))
    except MemoryError:
        return _refuse("the input does not fit in this machine's memory.")
    except OSError as error:
        _abandon_output()
        if error.errno in _PIPE_ERRORS and not error.filename:
            return PIPE_CLOSED
        return _refuse(f"{error.filename or 'standard output'}: {error.strerror}.")
    finally:
        progress.shown.reset(before)
    return status


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28, width=min(screen_width(), 120) - 2)

    def _split_lines(self, text: str, width: int) -> list[str]:
        """Wrap only at spaces, so that flags and names such as `wider-face` stay whole."""
        return textwrap.wrap(text, width, break_on_hyphens=False)


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str | None) -> None:
        super().__init__(prog, f"{prog} {usage}", description, formatter_class=_Formatter)

    def error(self, message: str) -> NoReturn:
        """Shorten and escape the message, since the words of a command line may be untrusted file names."""
        problem = shortened(message, _LONGEST_USAGE_ERROR)
        self.exit(REFUSED, f"error: {problem}\nRun `{self.prog} --help` to see the usage.\n")


def _parse(words: Sequence[str]) -> tuple[Callable[[argparse.Namespace], int], argparse.Namespace]:
    """Return the function that runs a command line, and its arguments. Only that one command is imported."""
    if not words or words[0] not in COMMANDS:
        _answer_without_command(words)
    module = importlib.import_module(f"detmap.cli.{words[0]}")
    parser = _Parser(f"detmap {words[0]}", module.USAGE + " [options]", module.__doc__)
    module.add_arguments(parser)
    arguments, unknown = parser.parse_known_args(words[1:])
    if unknown:
        from difflib import get_close_matches

        similar = get_close_matches(unknown[0].partition("=")[0], parser._option_string_actions, 1, cutoff=0.75)
        hint = f". Did you mean {similar[0]}?" if similar else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return module.run, arguments


def _answer_without_command(words: Sequence[str]) -> NoReturn:
    """Print the overview or the version if that is asked for, or else refuse the command line."""
    parser = _Parser("detmap", "COMMAND ...", _OVERVIEW)
    parser.add_argument("--version", action="version", version=f"detmap {detmap.__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words)
    parser.error("the command must come first")


def _refuse(message: str) -> int:
    print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return REFUSED


def _prepare_output() -> None:
    """Write the same bytes to a file or a pipe on every platform, and escape what a terminal's encoding lacks."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, who may want only the files and the exit status
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="")


def _abandon_output() -> None:
    """Keep Python from failing again when it flushes standard output at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
