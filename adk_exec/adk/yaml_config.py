"""What ADK's YAML loader checks an ExecAgent's file against."""

from __future__ import annotations

import warnings
from typing import Any

from google.adk.agents import base_agent_config, common_configs, config_agent_utils
from pydantic import model_validator

from ..errors import ConfigError
from ..options import Trait, names_with
from ..options.declared import unknown_option
from .fields import AgentFields

# Their values may name Python code. The last is one of ADK's own fields.
_CODE = (*names_with(Trait.SCHEMA), "on_permission", "state_schema")

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # Older loaders need this base class.

    class YamlConfig(base_agent_config.BaseAgentConfig):
        @model_validator(mode="before")
        @classmethod
        def _checked(cls, config: dict[str, Any]) -> dict[str, Any]:
            """ADK ignores a misspelt key, and older versions do not resolve a schema's name."""
            known = {"agent_class", *AgentFields.model_fields}
            checked = {key: value for key, value in config.items() if value is not None}
            for key, value in checked.items():
                if not {key, str(key).removesuffix("_code"), str(key).removesuffix("s")} & known:
                    raise ConfigError(unknown_option(str(key), known))
                is_dotted = key == "on_permission" and isinstance(value, str) and "." in value
                named = {"name": value} if is_dotted else value
                if key in _CODE and isinstance(named, dict) and "name" in named:
                    reference = common_configs.CodeConfig(**named)
                    checked[key] = config_agent_utils.resolve_code_reference(reference)
                    config[key] = checked[key]  # Newer loaders build the agent from the original.
            return checked
