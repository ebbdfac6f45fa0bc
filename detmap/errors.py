"""Errors and notices as data, and their wording for whoever reads them.

A message has a location, a problem and remedies. It never spells an option itself: it holds an `Option`, which the
command line shows as `--max-dets 300` and the library as `max_dets=300`.

>>> error = InputError("the limit drops detections.", Phrase("Pass ", Option(max_dets=300), "."), location="dt.json")
>>> print(error)
dt.json: the limit drops detections.
Pass max_dets=300.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

_LONGEST_QUOTE = 80


class Location(NamedTuple):
    """A record, line or row of an input, numbered from 1."""

    file: str
    unit: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}"


@dataclass(init=False, unsafe_hash=True)
class Option:
    """Options that a message mentions: by name, as `Option("split")`, or with values, as `Option(split="val")`."""

    values: tuple[tuple[str, object], ...]  # each name with its value, or with None

    def __init__(self, *names: str, **values: object) -> None:
        self.values = tuple((dict.fromkeys(names) | values).items())


class Count(NamedTuple):
    """A number of things in a notice. `merge_notices` adds these up over the parts of a data set."""

    number: int
    noun: str


@dataclass(init=False, unsafe_hash=True)
class Phrase:
    """One or more sentences, made of text, options and counts."""

    parts: tuple[str | Option | Count, ...]

    def __init__(self, *parts: "str | Option | Count | Phrase") -> None:
        self.parts = tuple(each for part in parts for each in (part.parts if isinstance(part, Phrase) else [part]))

    def option_names(self) -> list[str]:
        """Return the names of the options that the phrase mentions."""
        return [name for part in self.parts if isinstance(part, Option) for name, _ in part.values]


class Audience:
    """Words messages for one kind of reader. This class writes for Python callers, and other front ends subclass it."""

    option_separator = ", "

    def spell(self, name: str, value: object) -> str:
        """Spell one option with its value, or by its name alone if the value is None."""
        if value is None:
            return f"`{name}`"
        return f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"

    def adapt(self, remedy: Phrase) -> Phrase | None:
        """Return a remedy that this reader can follow in place of the given one, or None to leave it out."""
        return remedy

    def render(self, phrase: Phrase) -> str:
        """Turn a phrase into text."""
        return "".join(map(self._render_part, phrase.parts))

    def render_remedies(self, remedies: Iterable[Phrase]) -> str:
        """Turn remedies into one line of advice, without those that this reader cannot follow."""
        return " ".join(dict.fromkeys(map(self.render, filter(None, map(self.adapt, remedies)))))

    def _render_part(self, part: str | Option | Count) -> str:
        if isinstance(part, Option):
            return self.option_separator.join(self.spell(name, value) for name, value in part.values)
        return counted(*part) if isinstance(part, Count) else part


_audience = ContextVar("audience", default=Audience())  # noqa: B039  (it has no state)


@contextmanager
def addressing(audience: Audience) -> Iterator[None]:
    """Word the errors and notices that arise inside the block for this audience."""
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)


class InputError(ValueError):
    """Input that cannot be scored. The message says where the fault is, what was found, and what to do.

    Attributes:
        location: The file, or the record in it. None if the problem itself says where.
        problem: What is wrong.
        remedies: The ways out, each of which makes sense without the others.
    """

    def __init__(self, problem: str | Phrase, *remedies: str | Phrase, location: Location | str | None = None) -> None:
        self.location, self.problem, self.remedies = location, Phrase(problem), tuple(map(Phrase, remedies))
        audience = _audience.get()
        where = "" if location is None else f"{location}: "
        lines = [where + audience.render(self.problem), audience.render_remedies(self.remedies)]
        super().__init__("\n".join(filter(None, lines)))


class Notice(str):
    """Something worth knowing about input that was scored. To users it is a string.

    It has the attributes of `InputError`, with the `location` of the first record that it is about.
    """

    location: Location | str | None
    problem: Phrase
    remedies: tuple[Phrase, ...]

    def __new__(cls, problem: str | Phrase, *remedies: str | Phrase, location: Location | str | None = None) -> Self:
        audience, problem, phrases = _audience.get(), Phrase(problem), tuple(map(Phrase, remedies))
        where = "" if location is None else f"The first: {location}."
        sentences = [audience.render(problem), where, audience.render_remedies(phrases)]
        notice = super().__new__(cls, " ".join(filter(None, sentences)))
        notice.location, notice.problem, notice.remedies = location, problem, phrases
        return notice


def merge_notices(notices: Iterable[Notice]) -> list[Notice]:
    """Merge the notices that differ only in their counts and location, as those on parts of one data set do."""
    merged: dict[object, Notice] = {}
    for notice in notices:
        kind = tuple(part.noun if isinstance(part, Count) else part for part in notice.problem.parts), notice.remedies
        merged[kind] = _add_counts(merged[kind], notice) if kind in merged else notice
    return list(merged.values())


def _add_counts(first: Notice, second: Notice) -> Notice:
    parts = (
        Count(ours.number + theirs.number, ours.noun) if isinstance(ours, Count) and isinstance(theirs, Count) else ours
        for ours, theirs in zip(first.problem.parts, second.problem.parts, strict=True)
    )
    return Notice(Phrase(*parts), *first.remedies, location=first.location)


INPUTS_IN_ORDER = Phrase("Give the ground truth first and the detections second.")  # where they may be swapped
GIVE_IMAGE_SIZES = Phrase("Pass ", Option("images"), " or ", Option("image_sizes"), ".")


def invalid_option(name: str, value: object, expected: str) -> InputError:
    """Return the error for an option whose value is not what is `expected`, such as "a whole number"."""
    return InputError(Phrase(Option(name), f" is {quote(value)}, but must be {expected}."))


def quote(value: object) -> str:
    """Show a user's value in a message: text in quotes, with control characters escaped, and cut if it is long."""
    try:
        shown = repr(value.item() if isinstance(value, np.generic) else value)
    except ValueError:
        return "a value with thousands of digits"
    return shown if len(shown) <= _LONGEST_QUOTE else f"{shown[:_LONGEST_QUOTE]}..."


def parse_problem(error: Exception) -> str:
    """Say what a JSON or TOML parser found. Python's own words for a huge integer are advice for programmers."""
    return "a number has thousands of digits" if type(error) is ValueError else str(error)


def some(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few of a user's values."""
    first = [quote(value) for value in islice(values, most + 1)]
    return ", ".join(first if len(first) <= most else [*first[:most], "..."])


def counted(count: int, noun: str) -> str:
    """Join a number and a noun: `1 class`, `2 classes`, `1,000 images`."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def more_like_it(total: int) -> str:
    """Return the end of a sentence that shows only the first of `total` faults."""
    return f" ({total - 1:,} more like it)" if total > 1 else ""
