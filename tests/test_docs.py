"""Every example in the manual runs and prints what the manual shows, and every link leads somewhere.

A `text` block right after an example is its output. There, a line `...` stands for any number of lines.
A comment right before an example can say `not run: REASON`, `needs: MODULE ...` or `exit status: N`.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest

import detmap
from tests.conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(
    r"(?:<!-- (?P<kind>not run|needs|exit status): (?P<note>[^\n]*?) -->\n)?"
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n"
    r"(?:\s*^```text\n(?P<output>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)


def examples(page):
    return [block for block in BLOCK.finditer(page.read_text(encoding="utf-8")) if block["kind"] != "not run"]


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def needed_modules(example):
    return example["note"].split() if example["kind"] == "needs" else []


def as_case(page):
    is_optional = any(map(needed_modules, examples(page)))
    return pytest.param(page, id=page_id(page), marks=[pytest.mark.optional] if is_optional else [])


def run_commands(code, command):
    """Run plain detmap commands in this process, which is much quicker, and anything else in a shell."""
    lines = code.replace("\\\n", "").splitlines()
    if not all(re.fullmatch(r"detmap [\w ./=-]+", line) for line in lines):
        return run_in_shell(code)
    statuses, outputs, errors = zip(*(command(*line.split()[1:]) for line in lines), strict=True)
    return max(statuses), "".join(outputs), "".join(errors)


def run_in_shell(code):
    python = shlex.quote(sys.executable)
    shell = f'python() {{ {python} "$@"; }}; detmap() {{ python -m detmap "$@"; }}; uv() {{ shift; "$@"; }}\n'
    done = subprocess.run(["bash", "-e", "-c", shell + code], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


def shows(shown, printed):
    return doctest.OutputChecker().check_output(shown.replace("...\n", "..."), printed, doctest.ELLIPSIS)


@pytest.mark.skipif(os.name == "nt", reason="the commands are written for a POSIX shell")
@pytest.mark.usefixtures("scratch_checkout")
@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if examples(page)])
def test_examples_run(page, command, capsys):
    names, absent = {"__name__": "example"}, set()
    for example in examples(page):
        if missing := [name for name in needed_modules(example) if not find_spec(name)]:
            absent.update(missing)
            continue
        if example["language"] == "python":
            exec(compile(example["code"], page.name, "exec"), names)
            printed = capsys.readouterr().out
        else:
            status, printed, errors = run_commands(example["code"], command)
            assert status == (int(example["note"]) if example["kind"] == "exit status" else 0), example["code"] + errors
        assert example["output"] is None or shows(example["output"], printed), f"{example['code']}printed:\n{printed}"
    if absent:
        pytest.skip(f"some examples need {', '.join(sorted(absent))}")


def test_shown_output_must_match_apart_from_omitted_lines():
    assert shows("AP 0.5\n...\ncat 0.2\n", "AP 0.5\nAP50 0.7\n\ncat 0.2\n")
    assert not shows("AP 0.6\n...\n", "AP 0.5\nAP50 0.7\n")
    assert not shows("AP 0.5\n", "AP 0.5\nAP50 0.7\n")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_reference_describes_each_key_of_a_row_of_classes():
    assert "ClassMetrics" in detmap.__all__  # the site shows only what is exported or returned
    assert re.findall(r"(?m)^ +(\w+): ", detmap.ClassMetrics.__doc__) == list(detmap.ClassMetrics.__annotations__)
