"""What is known of claude before it starts."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from ...contract.native import Dialect
from ...errors import BillingError
from ...options import Options
from ..description import Capabilities, Description, Installation
from ..turn import NATIVE_ROUTE, Turn
from . import billing


class ClaudeDescription(Description):
    name = "claude"
    warm = "adk_exec.backends.claude.warm:WarmClaude"
    tui = "adk_exec.backends.claude.tui:ClaudeTui"
    skills_home = ("CLAUDE_CONFIG_DIR", ".claude")
    installation = Installation(
        "claude",
        "npm install -g @anthropic-ai/claude-code",
        overrides=("CLAUDE_CODE_BIN", "CLAUDE_BIN"),
        credential_variables=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        credential_files=(".claude/.credentials.json",),
        config_files=(".claude/settings.json", ".claude.json"),
        endpoint_variables=(
            *("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
            *("CLAUDE_CODE_USE_BEDROCK", "AWS_REGION", "AWS_DEFAULT_REGION"),
        ),
        home_overrides=(("CLAUDE_CONFIG_DIR", ".claude"), ("CLAUDE_CONFIG_DIR", ".")),
    )
    capabilities = Capabilities(
        native_schema="open",
        options=frozenset(
            {"model", "reasoning_effort", "fast", "tools", "on_permission", "billing"}
            | {"allowed_commands", "distrust_repository", "fork", "fork_at", "mcp_servers"}
            | {"add_dirs", "append_system_prompt", "base_url", "api_key_env"}
        ),
        resumes_in_any_directory=True,
        reports_cost=True,
        can_run_without_tools=True,
        longest_line=10_000,  # Its read tool leaves out a line that does not fit in one page.
    )

    @classmethod
    def schema_dialect(cls, turn: Turn) -> Dialect | None:
        """It is a tool, and a server that is used with no tools may know none."""
        return None if turn.endpoint and turn.allow == "none" else super().schema_dialect(turn)

    @classmethod
    def billing_routes(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        return billing.routes(options, env)

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        route = NATIVE_ROUTE
        with contextlib.suppress(BillingError):  # The run will report it.
            route = billing.routes(options, env)[0]
        return billing.provider(route, env)

    @classmethod
    def container_env(cls, options: Options, host: Mapping[str, str]) -> dict[str, str]:
        chosen = super().container_env(options, host) | billing.asked_aws_keys(options, host)
        return chosen | {"IS_SANDBOX": "1"}  # Or it refuses its bypass mode to root.
