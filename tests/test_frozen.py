"""`Frozen` and its `replace` must behave as the standard library's frozen dataclasses do."""

import dataclasses
import inspect
import pickle
from functools import cached_property

import pytest

from detmap._utils.frozen import Frozen, FrozenValue, replace


class Fields:
    def __post_init__(self):
        if self.width < 0:
            raise ValueError

    @cached_property
    def area(self):
        return self.width * self.height


class Ours(Fields, FrozenValue):
    width: int
    height: int = 1
    tags: tuple = dataclasses.field(default_factory=tuple, kw_only=True)


@dataclasses.dataclass(frozen=True)
class Standard(Fields):
    width: int
    height: int = 1
    tags: tuple = dataclasses.field(default_factory=tuple, kw_only=True)


def with_cached_area(size):
    assert size.area
    return size


def outcome(use, kind, replace):
    try:
        return repr(use(kind, replace)).replace(kind.__name__, "")
    except (TypeError, ValueError, AttributeError) as error:
        return type(error)


@pytest.mark.parametrize(
    "use",
    [
        lambda kind, _: (kind(2), kind(2, 3), kind(height=3, width=2, tags=("a",))),
        lambda kind, _: kind(),
        lambda kind, _: kind(-1),
        lambda kind, _: kind(2, 3, ()),
        lambda kind, _: kind(2, width=2),
        lambda kind, _: kind(2, depth=2),
        lambda kind, _: setattr(kind(2), "width", 3),
        lambda kind, _: delattr(kind(2), "width"),
        lambda kind, _: (kind(2) == kind(2, 1), kind(2) == kind(3), kind(2) == (2, 1, ())),
        lambda kind, _: len({kind(2), with_cached_area(kind(2)), kind(3)}),
        lambda kind, _: dataclasses.asdict(pickle.loads(pickle.dumps(kind(2)))),
        lambda kind, replace: (size := kind(2), replace(size, height=5), size),
        lambda kind, replace: replace(with_cached_area(kind(2)), height=5).area,
        lambda kind, replace: replace(kind(2), width=-1),
        lambda kind, replace: replace(kind(2), depth=1),
    ],
)
def test_a_use_has_the_same_outcome_as_with_a_standard_dataclass(use):
    assert outcome(use, Ours, replace) == outcome(use, Standard, dataclasses.replace)


def test_a_plain_frozen_instance_equals_only_itself():
    class Column(Frozen):
        values: list

    assert len({Column([]), Column([])}) == 2


def test_help_shows_the_fields():
    assert str(inspect.signature(Ours)) == "(width: int, height: int = 1, *, tags: tuple = ()) -> None"


def test_a_misspelled_field_is_named():
    with pytest.raises(TypeError, match="Ours has no field 'hight'"):
        replace(Ours(2), hight=3)
