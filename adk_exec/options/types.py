"""The kinds of value that options take, for annotations."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from types import UnionType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from ..contract.schema import Schema
from ..results import Result

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Items(Protocol[T_co]):
    """A list or a tuple. Unlike `Sequence[str]`, it does not take one string for its letters."""

    def __iter__(self) -> Iterator[T_co]: ...
    def __getitem__(self, index: int, /) -> T_co: ...
    def __contains__(self, value: object, /) -> bool: ...  # A string's takes only strings.


StrPath: TypeAlias = str | os.PathLike[str]
Words: TypeAlias = Items[StrPath]
Duration: TypeAlias = float | str | timedelta
"""Seconds, a timedelta, or text such as "1h30m"."""
CheckFunction: TypeAlias = Callable[[Result], object]
"""It passes with True or None, and fails with False, a reason or an exception. It may be async."""

if TYPE_CHECKING:
    from typing import _SpecialForm

    from pydantic import TypeAdapter

    SchemaType: TypeAlias = type[T] | TypeAdapter[T]
    """A schema whose answers are instances of it."""
    SchemaSource: TypeAlias = (
        SchemaType[Any] | Mapping[str, Any] | StrPath | bool | Schema | UnionType | _SpecialForm
    )
    """A type that pydantic knows, or JSON Schema as a dict, JSON text or a path."""
else:  # A one-shot command does not import pydantic.
    SchemaType = type[T]
    SchemaSource = Any
