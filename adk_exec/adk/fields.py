"""The options of a run as an ADK agent's fields, so that clone() and YAML know them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from google.adk.agents import BaseAgent
from pydantic import BaseModel, Field, create_model

from ..contract.schema import Schema
from ..errors import ConfigError
from ..options import SPECS, Trait, check_option, checks

SHARED = {name: spec for name, spec in SPECS.items() if name != "tools"}  # ADK has its own kinds.


def as_field(name: str, value: Any) -> Any:
    """An option's checked value, in the form that ADK expects of a field."""
    if name == "keep_warm":
        try:
            return value and checks.duration(value)
        except ValueError as problem:
            raise ConfigError(f"{name} {problem}") from None
    checked = check_option(name, value)
    if isinstance(checked, Schema):
        # A Workflow compares the schemas at the two ends of an edge, so a type must stay a type.
        is_document = isinstance(value, str | Mapping | bool) or hasattr(value, "__fspath__")
        return checked.document if is_document else value
    if name == "timeout":
        return checked or None  # To ADK, 0 is no time at all.
    return list(checked) if isinstance(checked, tuple) else checked


def _annotation(name: str) -> Any:
    """ADK's YAML loader goes by annotations to tell which values name Python code."""
    if Trait.SCHEMA in SPECS[name].traits:
        return type[BaseModel] | Any
    return Callable[..., Any] | None if Trait.CALLBACK in SPECS[name].traits else Any


if TYPE_CHECKING:
    from ..options.keywords import OptionAttributes

    class OptionFields(BaseAgent, OptionAttributes): ...

else:
    OptionFields = create_model(
        "OptionFields",
        __base__=BaseAgent,
        # `adk web` serves every field that is not excluded.
        **{
            name: (_annotation(name), Field(None, exclude=not spec.is_data, repr=spec.is_data))
            for name, spec in SHARED.items()
        },
    )
