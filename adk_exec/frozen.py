"""`@frozen` is `@dataclass(frozen=True)`, at a fraction of the cost to define.

A dataclass compiles six methods for each class, and here all classes share them. The
`command` benchmark's targets depend on it, as a one-shot command defines some forty such classes.
Use it for those, and the standard decorator elsewhere.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or dataclass would work one out, slowly.
    for name, method in _SHARED.items():
        setattr(cls, name, method)
    return dataclasses.dataclass(init=False, eq=False, repr=False)(cls)


_fields_of: Any = functools.cache(dataclasses.fields)


def _initialise(self: Any, /, *values: Any, **named: Any) -> None:
    fields = _fields_of(type(self))
    given = dict(zip((field.name for field in fields if not field.kw_only), values, strict=False))
    is_valid = len(given) == len(values) and given.keys().isdisjoint(named)
    given |= named
    for field in fields:
        if (value := given.pop(field.name, field.default)) is dataclasses.MISSING:
            is_valid = is_valid and callable(field.default_factory)
            value = field.default_factory() if callable(field.default_factory) else None
        self.__dict__[field.name] = value
    if given or not is_valid:
        inspect.signature(type(self)).bind(*values, **named)  # It raises, in the usual words.
    if hasattr(self, "__post_init__"):
        self.__post_init__()


class _Signature:
    """What `help` and editors show, worked out only when they ask."""

    def __get__(self, instance: object, cls: type) -> inspect.Signature:
        def parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
            default = field.default_factory() if callable(field.default_factory) else field.default
            default = inspect.Parameter.empty if default is dataclasses.MISSING else default
            kinds = inspect.Parameter
            kind = kinds.KEYWORD_ONLY if field.kw_only else kinds.POSITIONAL_OR_KEYWORD
            return inspect.Parameter(field.name, kind, default=default, annotation=field.type)

        parameters = map(parameter, dataclasses.fields(cls))
        return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


def _compared(value: Any) -> tuple[Any, ...]:
    return tuple(getattr(value, f.name) for f in dataclasses.fields(value) if f.compare)


def _equals(self: Any, other: object) -> Any:
    return _compared(self) == _compared(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(_compared(self))


def _repr(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in dataclasses.fields(self) if f.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _set_once(self: Any, name: str, value: object) -> None:
    """Once, for the `__init__` of a subclass that the standard decorator has made."""
    if name in self.__dict__ or name not in self.__dataclass_fields__:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    self.__dict__[name] = value


def _refuse_deletion(self: Any, name: str) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")


_SHARED = {
    "__init__": _initialise,
    "__signature__": _Signature(),
    "__eq__": _equals,
    "__hash__": _hash,
    "__repr__": _repr,
    "__setattr__": _set_once,
    "__delattr__": _refuse_deletion,
}
