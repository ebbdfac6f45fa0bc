"""The MkDocs hooks that complete the site at build time.

The pages are written to be read on a git host, so they link to files outside docs/. Each such file becomes a page,
and the README becomes the home page. The text from `<!-- generated: WHAT -->` to `<!-- end -->` is replaced by a
reference that comes from the source. WHAT is `commands`, `api PACKAGE`, or `member PATH` for one function or class.
"""

import argparse
import importlib
import inspect
import json
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

import detmap
from detmap.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
LOCAL_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
GENERATED = re.compile(r"<!-- generated: (?P<kind>\w+) ?(?P<name>[\w.]*) -->.*?<!-- end -->", re.DOTALL)
# The API reference shows a constructor only if users call it.
CREATED_BY_USERS = {"COCO", "COCOeval", "COCOeval_faster", "Competition", "Evaluator", "MeanAveragePrecision"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path, address in ROOT_PAGES.items():
        files.append(File.generated(config, address, abs_src_path=str(ROOT / path)))
    pages = files.documentation_pages()
    linked = {_target(page, link) for page in pages for link in LOCAL_LINK.findall(page.content_string)}
    for path in sorted(linked):
        if _address(path).startswith("source/") and (ROOT / path).exists():  # MkDocs reports a link that leads nowhere
            content = _source_page(path)
            files.append(File.generated(config, _address(path), content=content, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def within_site(link: re.Match[str]) -> str:
        return posixpath.relpath(_address(_target(page.file, link[0])), posixpath.dirname(page.file.src_uri) or ".")

    def reference(marker: re.Match[str]) -> str:
        if marker["kind"] == "commands":
            return "\n".join(map(_command, COMMANDS))
        return _api(marker["name"]) if marker["kind"] == "api" else _member(marker["name"], marker["name"])

    if page.file.src_uri.startswith("source/"):
        return markdown
    return GENERATED.sub(reference, LOCAL_LINK.sub(within_site, markdown))


def _target(page: File, link: str) -> str:
    """Return the path in the repository that a link on this page leads to."""
    folder = "" if page.src_uri in ROOT_PAGES.values() else posixpath.dirname(f"docs/{page.src_uri}")
    return posixpath.normpath(posixpath.join(folder, link))


def _address(path: str) -> str:
    """Return the place in the site of a path in the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return ROOT_PAGES.get(path, f"source/{path.lstrip('.')}.md")


def _source_page(path: str) -> str:
    """Show a file of the repository, or each file of a folder."""
    source = ROOT / path
    parts = [f"# {path}"]
    for file in filter(Path.is_file, sorted(source.iterdir())) if source.is_dir() else [source]:
        heading = f"## `{file.name}`\n\n" if source.is_dir() else ""
        parts.append(f"{heading}````{file.suffix[1:] or 'text'}\n{file.read_text(encoding='utf-8')}````")
    return "\n\n".join(parts)


def _api(package_name: str) -> str:
    """Describe the public functions of a package, its classes, and the other classes that the functions return."""
    package = importlib.import_module(package_name)
    exports = {f"{package_name}.{name}": getattr(package, name) for name in package.__all__}
    functions = {name: each for name, each in exports.items() if inspect.isfunction(each)}
    classes = {name: each for name, each in exports.items() if _is_our_class(each)}
    returned = [function.__annotations__.get("return") for function in functions.values()]
    unexported = [each for each in filter(_is_our_class, returned) if each not in classes.values()]
    members = functions | classes | {each.__name__: each for each in unexported if each.__name__ not in detmap.__all__}
    return "\n".join(_member(f"{each.__module__}.{each.__qualname__}", name) for name, each in members.items())


def _is_our_class(value: object) -> bool:
    return inspect.isclass(value) and value.__module__.startswith("detmap.")


def _member(path: str, heading: str) -> str:
    """Ask mkdocstrings for the function or class at `path`, under the name that users import."""
    name = heading.rpartition(".")[2]
    options = {"heading": heading, "toc_label": name, "merge_init_into_class": name in CREATED_BY_USERS}
    return f"::: {path}\n    options: {json.dumps(options)}\n"


def _command(name: str) -> str:
    """Describe one command, with a table for each group of its arguments."""
    module = importlib.import_module(f"detmap.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"detmap {name}", add_help=False)
    module.add_arguments(parser)
    description, _, examples = inspect.cleandoc(module.__doc__).partition("examples:")
    lines = [f"## {name}", "", f"```text\n{parser.prog} {module.USAGE} [options]\n```", "", description, ""]
    if examples:
        lines += [f"```sh\n{inspect.cleandoc(examples)}\n```", ""]
    formatter = argparse.HelpFormatter(parser.prog)
    for group in parser._action_groups:  # argparse has no public way to list a parser's arguments
        if actions := [action for action in group._group_actions if action.help != argparse.SUPPRESS]:
            lines += [f"| {group.title} | meaning |", "|---|---|"]
            for action in actions:
                flag = formatter._format_action_invocation(action)
                lines.append(f"| `{flag}` | {_as_cell(formatter._expand_help(action))} |")
            lines.append("")
    return "\n".join(lines)


def _as_cell(text: str) -> str:
    """Set the flags in a help text as code, so that their two hyphens stay readable."""
    return re.sub(r"(?<![\w`-])--[a-z][\w-]*", r"`\g<0>`", text).replace("|", "&#124;")
