"""The MkDocs hooks that complete the site at build time.

The pages are written to be read on a git host, so they link to files outside docs/. Each such file becomes a page,
and the README becomes the home page. A comment such as `<!-- generated: commands -->` is replaced by a reference that
comes from the source, and `<!-- generated: api detmap.analysis -->` by that of a package.
"""

import argparse
import importlib
import inspect
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

from detmap.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
LOCAL_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
GENERATED = re.compile(r"<!-- generated: (?:commands|api (?P<package>[\w.]+)) -->.*?<!-- end -->", re.DOTALL)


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
        return _api(marker["package"]) if marker["package"] else "\n".join(map(_command, COMMANDS))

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
    """Ask mkdocstrings for each public function of a package, and then each class, under the name that users import."""
    package = importlib.import_module(package_name)
    members = {name: getattr(package, name) for name in package.__all__}
    blocks = []
    for name, member in sorted(members.items(), key=lambda item: inspect.isclass(item[1])):
        if callable(member) and member.__module__.startswith("detmap."):
            options = f"{{heading: {package_name}.{name}, toc_label: {name}}}"
            blocks.append(f"::: {member.__module__}.{member.__qualname__}\n    options: {options}\n")
    return "\n".join(blocks)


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
