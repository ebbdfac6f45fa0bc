"""What the commands print."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol


class Printable(Protocol):
    def to_dict(self) -> Any: ...


class Listing(NamedTuple):
    """Entries for the JSON, and their text for the terminal."""

    entries: list[dict[str, Any]]
    text: str

    def to_dict(self) -> list[dict[str, Any]]:
        return self.entries

    def __str__(self) -> str:
        return self.text


def show(result: Printable, as_json: bool, sections: Mapping[str, Printable] | None = None) -> None:
    """Print a result as its table, or as one strict JSON object, with any further sections under their keys."""
    sections = sections or {}
    if as_json:
        whole = result.to_dict() | {key: section.to_dict() for key, section in sections.items()}
        print(json.dumps(whole, indent=2, allow_nan=False))
    else:
        print(result, *sections.values(), sep="\n\n")
