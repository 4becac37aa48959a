"""ExecAgent's fields. The options of a run are fields too, so that clone() and YAML know them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from pydantic import BaseModel, Field, create_model, field_serializer

from ..contract.schema import Schema
from ..errors import ConfigError
from ..options import SPECS, Trait, check_option, checks
from ..results import Result
from ..runner.checks import name_of
from .keywords import Callbacks
from .private_api import HookedAgent

# An agent's `tools` are ADK's, and so a field of its own.
SHARED_OPTIONS = {name: spec for name, spec in SPECS.items() if name != "tools"}
DURATIONS = ("keep_warm", "keep_paused")


def as_field(name: str, value: Any) -> Any:
    """An option's checked value, in the form that ADK expects of a field."""
    if name in DURATIONS:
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
        return checked or None  # ADK would take 0 for an immediate timeout.
    return list(checked) if isinstance(checked, tuple) else checked


def _annotation(name: str) -> Any:
    """ADK's YAML loader reads annotations to tell which values name Python code."""
    if Trait.SCHEMA in SPECS[name].traits:
        return type[BaseModel] | Any
    if name == "on_permission":  # With `str`, the loader leaves "ask" and the rest to YamlConfig.
        return Callable[..., Any] | str | None
    return Callable[..., Any] | None if Trait.CALLBACK in SPECS[name].traits else Any


if TYPE_CHECKING:
    from ..options.keywords import OptionAttributes

    class OptionFields(HookedAgent, OptionAttributes): ...

else:
    OptionFields = create_model(
        "OptionFields",
        __base__=HookedAgent,
        # `adk web` serves every field that is not excluded.
        **{
            name: (_annotation(name), Field(None, exclude=not spec.is_data, repr=spec.is_data))
            for name, spec in SHARED_OPTIONS.items()
        },
    )


class AgentFields(OptionFields):
    """The fields that only an agent has. `AgentOptions` documents them."""

    output_key: str | None = None
    changes_key: str | None = None
    route: Callable[[Result], Any] | None = Field(default=None, exclude=True)
    escalate: Callable[[Result], Any] | None = Field(default=None, exclude=True)
    mode: Literal["single_turn"] | None = None
    disallow_transfer_to_parent: bool = True
    remember: bool = True
    keep_warm: float | None = None
    max_warm: int = Field(default=8, ge=1)
    keep_paused: float = 30 * 60
    max_paused: int = Field(default=8, ge=1)
    fill_prompt: bool = True

    tools: list[Callable[..., Any] | BaseTool | BaseToolset] = Field(default=[], exclude=True)
    before_tool_callback: Callbacks = Field(default=None, exclude=True)
    after_tool_callback: Callbacks = Field(default=None, exclude=True)
    on_tool_error_callback: Callbacks = Field(default=None, exclude=True)

    @field_serializer("verify", when_used="unless-none")
    def _names_of_checks(self, verify: list[Any]) -> list[str]:
        return [name_of(check) for check in verify]
