"""Normalize the names of classes, images, columns and labels. Every comparison of names goes through this module."""

import re
import unicodedata
from collections.abc import Sequence

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))  # but not the joiners, which shape letters
_NUMBER = r"[-+]?(0|[1-9][0-9]{0,99})(,00?|\.0+|([.,][0-9]+)?[eE]\+?[0-9]{1,2})?"  # `1,000` is text
_BOOLEANS = {"true": "1", "false": "0"}


def plain_name(name: str) -> str:
    """Remove what a reader cannot see: white space around a name, invisible marks, and decomposed accents.

    Two names are the same name if their plain names are equal.
    """
    return name.strip() if name.isascii() else unicodedata.normalize("NFC", name.translate(_INVISIBLE).strip())


def name_key(name: str, ignore: str = "_-") -> str:
    """Return a key for loose comparison: the name without letter case, white space and the characters in `ignore`.

    Use it to find a column by its header, or to notice two names that are probably one. A name with digits and no
    letters keeps all its characters, because `-1` is not `1`.

    >>> name_key("Image ID"), name_key("image_id"), name_key("T-Shirt", ignore=""), name_key("-1")
    ('imageid', 'imageid', 't-shirt', '-1')
    """
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    if any(map(str.isdigit, name)) and not any(map(str.isalpha, name)):
        return name
    for character in ignore:
        name = name.replace(character, "")
    return "".join(name.split())


def canonical_labels(labels: Sequence[str]) -> list[str]:
    """Give each value one spelling if all labels are whole numbers or booleans. Other labels stay as they are.

    >>> canonical_labels(["1.0", "+1", "False"]), canonical_labels(["TRUE"]), canonical_labels(["1.0", "01"])
    (['1', '1', '0'], ['true'], ['1.0', '01'])
    """
    if all(label.lower() in _BOOLEANS for label in labels):
        return [label.lower() for label in labels]
    numbers = []
    for label in labels:
        number = _BOOLEANS.get(label.lower()) or _whole_number(label)
        if number is None:
            return list(labels)
        numbers.append(number)
    return numbers


def _whole_number(text: str) -> str | None:
    """Return the digits of the whole number that a text spells, or None if it spells none."""
    match = re.fullmatch(_NUMBER, text)
    if match is None:
        return None
    if match[1] == text:
        return text
    from decimal import Decimal  # not needed at start-up

    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else None
