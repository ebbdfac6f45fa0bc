from pathlib import Path

import pytest

from detmap.cli.main import main

ROOT = Path(__file__).parents[1]


@pytest.fixture
def shared():
    """Public data with reference results, kept beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the public data is not beside this checkout")
    return folder


@pytest.fixture
def command(capsys):
    """Run a command line in this process. Returns its exit status, standard output and standard error."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
