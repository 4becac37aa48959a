"""JSON under the keys by which a pydantic type reads it.

A field has up to three: its name, the alias that it is read by, and the one that it is written by.
pydantic cannot write the second, and that is the one in the type's schema.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import AliasChoices, AliasPath, RootModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

_Path = list[str | int]


def readable(value: Any, adapter: TypeAdapter[Any] | None = None) -> Any:
    """A value as JSON data. With an adapter, computed fields stay where its type ignores them."""
    if adapter is None:
        data = to_jsonable_python(value, by_alias=True, round_trip=True)
    else:
        data = adapter.dump_python(value, mode="json", by_alias=True)
    return _rekeyed(value, data, by_alias=True)


def from_names(text: str, adapter: TypeAdapter[Any]) -> str:
    """The text with aliases in place of fields' names. One that does not fit stays as it is."""
    try:
        value = adapter.validate_json(text, by_name=True)
    except ValidationError:
        return text
    data = json.loads(text)
    rekeyed = _rekeyed(value, data, by_alias=False)
    return text if rekeyed == data else json.dumps(rekeyed, ensure_ascii=False)


def _rekeyed(value: Any, data: Any, *, by_alias: bool) -> Any:
    """The value tells which type each part of its data belongs to."""
    if isinstance(value, RootModel):
        return _rekeyed(value.root, data, by_alias=by_alias)
    if isinstance(data, dict) and hasattr(type(value), "__pydantic_fields__"):
        return _with_fields_moved(value, data, by_alias=by_alias)
    if isinstance(data, dict) and dataclasses.is_dataclass(value):
        return {k: _rekeyed(getattr(value, k, None), v, by_alias=by_alias) for k, v in data.items()}
    if isinstance(data, dict) and isinstance(value, Mapping) and len(value) == len(data):
        pairs = zip(data.items(), value.values(), strict=True)
        return {k: _rekeyed(value.get(k, item), v, by_alias=by_alias) for (k, v), item in pairs}
    if isinstance(data, list) and isinstance(value, Collection) and len(value) == len(data):
        return [_rekeyed(*pair, by_alias=by_alias) for pair in zip(value, data, strict=True)]
    return data


def _with_fields_moved(value: Any, data: dict[str, Any], *, by_alias: bool) -> dict[str, Any]:
    kind, rest, moved = type(value), dict(data), dict[str, Any]()
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    for name, field in kind.__pydantic_fields__.items():
        path: _Path = _path(name, field) if config.get("validate_by_alias", True) else [name]
        if by_alias:
            key = field.serialization_alias or name
        else:
            key = str(path[0]) if len(path) == 1 and path[0] in data else name
        if key in rest:
            _put(moved, path, _rekeyed(getattr(value, name), rest.pop(key), by_alias=by_alias))
    if by_alias and config.get("extra") in ("forbid", "allow"):
        for name, computed in kind.__pydantic_decorators__.computed_fields.items():
            rest.pop(computed.info.alias or name, None)
    return moved | {key: item for key, item in rest.items() if key not in moved}


def _path(name: str, field: FieldInfo) -> _Path:
    alias = field.validation_alias or name
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths: list[_Path] = [c.path if isinstance(c, AliasPath) else [c] for c in choices]
    return next((path for path in paths if len(path) == 1), paths[0])  # As the schema chooses.


def _put(container: Any, path: _Path, item: Any) -> None:
    step, *further = path
    if isinstance(container, list) and isinstance(step, int):
        container += [None] * (max(step + 1, -step) - len(container))
    if not further:
        container[step] = item
        return
    if (container.get(step) if isinstance(container, dict) else container[step]) is None:
        container[step] = [] if isinstance(further[0], int) else {}
    _put(container[step], further, item)
