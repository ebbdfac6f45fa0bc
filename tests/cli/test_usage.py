"""The help, and what a mistyped command line prints."""

import pytest

from detmap.cli.main import COMMANDS


@pytest.mark.parametrize(
    ("words", "problem", "helper"),
    [
        ("", "required: COMMAND", "detmap"),
        ("evl a b", "invalid choice: 'evl'", "detmap"),
        ("eval a", "required: DETECTIONS", "detmap eval"),
        ("eval a b --max_dets 5", "--max_dets 5. Did you mean --max-dets?", "detmap eval"),
        ("eval a b --max-dets many", "--max-dets: invalid int value: 'many'", "detmap eval"),
        ("check a b", "unrecognized arguments: b", "detmap check"),
    ],
)
def test_a_mistyped_command_line_gets_its_error_and_a_pointer_to_the_help(command, words, problem, helper):
    status, printed, error = command(*words.split())
    first, second = error.splitlines()
    assert (status, printed) == (2, "")
    assert first.startswith("error: ")
    assert problem in first
    assert second == f"Run `{helper} --help` to see the usage."


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_examples_and_is_in_the_overview(command, name):
    status, printed, _ = command(name, "--help")
    assert (status, f"examples:\n  detmap {name} " in printed) == (0, True)
    assert f"\n    {name} " in command("--help")[1]
