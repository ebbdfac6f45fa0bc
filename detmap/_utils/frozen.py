"""Frozen dataclasses that are quick to define.

`@dataclass(frozen=True)` compiles up to six methods for each class, which was a quarter of detmap's import. These
classes share their methods instead. They are still dataclasses, so `replace`, `fields` and `asdict` take them.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, dataclass_transform


class _SignatureOfFields:
    """Shows the fields of a class to `help` and `inspect.signature`, and costs nothing until they ask."""

    def __get__(self, instance: object, owner: type) -> Signature | None:
        if not dataclasses.is_dataclass(owner):
            return None
        parameters = sorted(map(_as_parameter, fields(owner)), key=lambda parameter: parameter.kind)
        return Signature(parameters, return_annotation=None)


def _as_parameter(declared: dataclasses.Field[object]) -> Parameter:
    kind = Parameter.KEYWORD_ONLY if declared.kw_only else Parameter.POSITIONAL_OR_KEYWORD
    default = declared.default if declared.default_factory is MISSING else declared.default_factory()
    return Parameter(
        declared.name, kind, default=Parameter.empty if default is MISSING else default, annotation=declared.type
    )


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """Makes each subclass a frozen dataclass. An instance equals only itself, since its fields may be arrays.

    >>> class Size(Frozen):
    ...     width: int
    ...     height: int = 1
    >>> Size(3)
    Size(width=3, height=1)
    """

    __signature__ = _SignatureOfFields()
    __match_args__: ClassVar[tuple[str, ...]]  # the fields that may be given by position
    _blank: ClassVar[dict[str, object]]  # each field's default, or MISSING
    _unset: ClassVar[dict[str, Callable[[], object] | None]]  # the fields without a default, each with any factory

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        made: Any = dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)
        declared = fields(made)
        cls._blank = {each.name: each.default for each in declared}
        cls._unset = {
            each.name: None if each.default_factory is MISSING else each.default_factory
            for each in declared
            if each.default is MISSING
        }

    def __init__(self, *values: object, **named: object) -> None:
        given = dict(zip(self.__match_args__, values, strict=False), **named) if values else named
        state = self._blank | given
        if len(state) > len(self._blank):
            raise TypeError(f"{type(self).__name__} has no field {min(state.keys() - self._blank.keys())!r}")
        if len(given) < len(values) + len(named):
            raise TypeError(f"{type(self).__name__} takes each of these fields once: {', '.join(self._blank)}")
        for name, make in self._unset.items():
            if name not in given:
                if make is None:
                    raise TypeError(f"{type(self).__name__} needs the field {name}")
                state[name] = make()
        object.__setattr__(self, "__dict__", state)
        self.__post_init__()

    def __post_init__(self) -> None:
        """Check the fields. Any are valid unless a subclass overrides this."""

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise FrozenInstanceError(f"cannot change the field {name!r}")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._blank)})"


class FrozenValue(Frozen):
    """A frozen dataclass whose instances are equal if their fields are."""

    def __eq__(self, other: Any) -> bool:
        return self._values() == other._values() if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._values())

    def _values(self) -> tuple[object, ...]:
        return tuple(map(vars(self).get, self._blank))


if TYPE_CHECKING:  # which checks the keywords of only this function
    from dataclasses import replace as replace
else:

    def replace(original, /, **changes):
        """Do `dataclasses.replace` on a `Frozen`, without its loop over the fields in Python."""
        state = vars(original) | changes
        if len(state) > len(original._blank):  # a cached property, or a change to no field
            return dataclasses.replace(original, **changes)
        changed = object.__new__(type(original))
        object.__setattr__(changed, "__dict__", state)
        changed.__post_init__()
        return changed
