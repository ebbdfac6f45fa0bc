"""What the commands print."""

import json
from typing import Any, Protocol


class Printable(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def show(result: Printable, as_json: bool) -> None:
    """Print a result as its table, or as one strict JSON object."""
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result)
