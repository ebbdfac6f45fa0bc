"""Every command and example in the manual runs, and every link leads somewhere."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:<!-- (not run|needs): ([^\n]*?) -->\n)?^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def runnable(page):
    """The language, code and needed modules of each block."""
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code, re.findall(r"[\w.]+", note)) for kind, note, language, code in blocks if kind != "not run"]


def as_case(page):
    return pytest.param(page, id=page.name, marks=[pytest.mark.optional] * any(needs for *_, needs in runnable(page)))


@pytest.mark.skipif(os.name == "nt", reason="the commands are written for a POSIX shell")
@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if runnable(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in ("examples", "configs", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    python = shlex.quote(sys.executable)
    shell = f'python() {{ {python} "$@"; }}; detmap() {{ python -m detmap "$@"; }}; uv() {{ shift; "$@"; }}\n'
    names = {"__name__": "example"}
    for language, code, needs in runnable(page):
        if not all(map(importlib.util.find_spec, needs)):
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            done = subprocess.run(["bash", "-e", "-c", shell + code], capture_output=True, text=True, check=False)
            assert done.returncode == 0, code + done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
