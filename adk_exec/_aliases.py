"""Keeping the released names of public members working beside their plain names.

A function, a class or a method that nobody overrides needs only `old = new`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def attribute_alias(name: str) -> Any:
    """A property that reads and writes the attribute `name`, which may be `owner.attribute`."""
    *owners, last = name.split(".")
    return property(
        operator.attrgetter(name),
        lambda self, value: setattr(functools.reduce(getattr, owners, self), last, value),
        doc=f"Another name for `{name}`.",
    )


def field_aliases(**new_names: str) -> Callable[[type[T]], type[T]]:
    """For a dataclass: each keyword is an old name, which works as an argument and an attribute."""

    def decorate(cls: type[T]) -> type[T]:
        initialise = cls.__init__

        @functools.wraps(initialise)
        def with_old_names(self: Any, *fields: Any, **named: Any) -> None:
            for old in named.keys() & new_names:  # It wins, as `dataclasses.replace` gives both.
                named[new_names[old]] = named.pop(old)
            initialise(self, *fields, **named)

        cls.__init__ = with_old_names  # type: ignore[method-assign]
        for old, new in new_names.items():
            setattr(cls, old, attribute_alias(new))
        return cls

    return decorate


def share_overrides(cls: type, new_names: Mapping[str, str]) -> None:
    """From `__init_subclass__`: overriding either name of a method overrides both."""
    for old, new in new_names.items():
        owner = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {old, new})
        if (old in owner) != (new in owner):
            for name in (old, new):
                setattr(cls, name, owner[old if old in owner else new])
