"""What is known of acp before it starts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...options import Options
from ..description import APPROVING, Capabilities, Description, Installation
from . import settings

_CHOOSING = {"acp_command", "acp_agent", "acp_registry", "acp_registry_file"}


class AcpDescription(Description):
    name = "acp"
    warm = "adk_exec.backends.acp:Acp"
    installation = Installation("", "")
    capabilities = Capabilities(
        options=frozenset({"model", "tools", "mcp_servers", *_CHOOSING, *APPROVING}),
        warm_only=APPROVING,
        reports_cost=True,
    )

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        return settings.from_variables(env)

    @classmethod
    def program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        return options.cmd or options.acp_command or ("",)
