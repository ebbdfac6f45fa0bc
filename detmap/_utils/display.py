"""Lay out text for a terminal or a notebook."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import zip_longest
from typing import NamedTuple

Rows = Sequence[Sequence[object]]
Layout = Callable[[Rows, Sequence[int]], str]  # takes the rows, and the indices of the columns of text

WIDTH_WITHOUT_SCREEN = 120
SHORTEST_CUT = 16  # rather than cut names further, a table continues below
_MOST_LINES = 4  # of one cell
_GAP = "  "
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_ACRONYMS = ("tp", "fp", "tn", "fn", "f1")


class Best(NamedTuple):
    """The best value among several models. Markdown and LaTeX show it in bold."""

    value: object


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    if text.isprintable():
        return text
    return "".join(ascii(character)[1:-1] if _is_control(character) else character for character in text)


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in _REORDERING


def shortened(text: str, most: int) -> str:
    """Make a text printable and at most `most` long. Cut its middle, since long names often differ only at the end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - most // 3 - 3]}...{text[-(most // 3) :]}"


def cell(value: object) -> str:
    """Format one value for a table: three decimals for a float, and n/a for None."""
    if isinstance(value, Best):
        return cell(value.value)
    if value is None:
        return "n/a"
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def exact(score: float) -> str:
    """Format a score threshold with all its digits, since a rounded one would keep other detections."""
    return repr(float(score)).removesuffix(".0")


def signed(change: float) -> str:
    """Format a difference with its sign, and with enough digits to show that it is not 0."""
    return f"{change:+.4f}" if abs(change) >= 0.00005 or not change else f"{change:+.0e}"


def table(rows: Iterable[Sequence[object]], text_columns: Sequence[int] = (0,)) -> str:
    """Align rows in columns: `text_columns` to the left, the others to the right. Any header holds only strings."""
    rows = list(rows)
    return layout.get()(rows, text_columns) if rows else ""


def screen_width() -> int:
    """Return the width that `shutil.get_terminal_size` would. That module imports three compression libraries."""
    if (stated := os.environ.get("COLUMNS", "")).isdecimal() and int(stated):
        return int(stated)
    with suppress(OSError):  # standard output is no terminal
        return os.get_terminal_size().columns or WIDTH_WITHOUT_SCREEN
    return WIDTH_WITHOUT_SCREEN


def _fit_to_screen(rows: Rows, text_columns: Sequence[int]) -> str:
    """Lay out a table for the terminal. If it is too wide, wrap or cut the longest texts, then continue it below."""
    screen = screen_width()
    columns = [[cell(value) for value in column] for column in zip(*rows, strict=True)]
    full = [max(map(_width, column)) for column in columns]
    # Of a column of numbers, only the heading may be cut.
    least = [0 if at in text_columns else max(map(_width, column[1:]), default=0) for at, column in enumerate(columns)]
    # The last try is for a table that needs several blocks anyway.
    for longest in [*range(screen, SHORTEST_CUT - 1, -1), max(screen // 4, SHORTEST_CUT)]:
        widths = [max(low, min(high, longest)) for low, high in zip(least, full, strict=True)]
        if sum(widths) + len(_GAP) * (len(widths) - 1) <= screen:
            break

    def lines(shown: Sequence[int]) -> Iterator[str]:
        for row in zip(*columns, strict=True):
            for texts in zip_longest(*(_wrapped(row[at], widths[at]) for at in shown), fillvalue=""):
                cells = (_padded(text, widths[at], at in text_columns) for at, text in zip(shown, texts, strict=True))
                yield _GAP.join(cells).rstrip()

    names = min(text_columns, default=0) + 1
    return "\n\n".join("\n".join(lines(shown)) for shown in _blocks(widths, names, screen))


layout: ContextVar[Layout] = ContextVar("layout", default=_fit_to_screen)


def _wrapped(text: str, width: int) -> list[str]:
    """Break a long text between its words, unless that takes too many lines."""
    if len(text) <= width:
        return [text]
    from textwrap import wrap

    lines = wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return lines if len(lines) <= _MOST_LINES else [text]


def _padded(text: str, width: int, is_left_aligned: bool) -> str:
    shown, most = text, width
    while (spare := width - _width(shown)) < 0:  # a character may be two columns wide
        shown, most = shortened(text, most), most - 1
    return shown + " " * spare if is_left_aligned else " " * spare + shown


def _blocks(widths: Sequence[int], names: int, screen: int) -> list[list[int]]:
    """Divide the columns into blocks that fit on the screen, and that each repeat the first `names` columns."""
    blocks = [list(range(len(widths))[: names + 1])]
    for column in range(names + 1, len(widths)):
        if sum(widths[at] + len(_GAP) for at in blocks[-1]) + widths[column] > screen:
            blocks.append(list(range(names)))
        blocks[-1].append(column)
    return blocks


def records(entries: Sequence[Mapping[str, object]], without: Sequence[str] = ()) -> list[list[object]]:
    """Turn dicts with the same keys into the rows of a table, under a header of those keys."""
    keys = [key for key in (entries[0] if entries else ()) if key not in without]
    return [
        [key.upper() if key in _ACRONYMS else key.replace("_", " ") for key in keys],
        *([entry[key] for key in keys] for entry in entries),
    ]


def html(heading: str, tables: Iterable[Sequence[Sequence[object]]], notices: Iterable[str]) -> str:
    """Format a result for a notebook. The first row of each table is its header, and a long table scrolls."""
    from html import escape

    def text(value: object) -> str:
        return escape(cell(value)).replace("$", "<span>$</span>")  # notebooks treat text between two $ as TeX

    def line(row: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{text(value)}</{tag}>' for value in row)}</tr>"

    parts = [f"<p><b>{text(heading)}</b></p>"]
    for header, *rows in tables:
        table = f"<thead>{line(header, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in rows)}</tbody>"
        parts.append(f'<div style="max-height:30em;overflow:auto"><table>{table}</table></div>')
    return "\n".join([*parts, *(f"<p>Note: {text(notice)}</p>" for notice in notices)])


def notes(notices: Iterable[str]) -> str:
    """Format notices as the lines under a table."""
    return "\n".join(f"note: {printable(notice)}" for notice in notices)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # its tables take longer to import than a short run

    return max(int(wcswidth(text)), 0)
