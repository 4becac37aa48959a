"""What is known of opencode before it starts."""

from __future__ import annotations

from collections.abc import Mapping

from ...contract.native import Dialect
from ...options import Options
from ..description import APPROVING, Capabilities, Description, Installation
from ..turn import Turn

# Only its ACP mode can ask, or tell whether a server has started.
_WARM_ONLY = APPROVING | {"mcp_servers"}
_EQUIPMENT = {"tools", "add_dirs", "append_system_prompt", "base_url", "api_key_env"}


class OpenCodeDescription(Description):
    name = "opencode"
    warm = "adk_exec.backends.opencode.warm:WarmOpenCode"
    tui = "adk_exec.backends.opencode.tui:OpenCodeTui"
    installation = Installation(
        "opencode",
        "npm install -g opencode-ai",
        credential_variables=(
            "OPENCODE_API_KEY",
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
            "OPENROUTER_API_KEY",
        ),
        credential_files=(".local/share/opencode/auth.json",),
        config_files=(".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
        endpoint_variables=("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"),
        home_overrides=(("XDG_DATA_HOME", ".local/share"), ("XDG_CONFIG_HOME", ".config")),
    )
    capabilities = Capabilities(
        options=frozenset(
            {"model", "reasoning_effort", "fork", "fork_at", *_EQUIPMENT, *_WARM_ONLY}
        ),
        warm_only=_WARM_ONLY,
        reports_cost=True,
        longest_line=2000,
        can_run_without_tools=True,
    )

    @classmethod
    def schema_dialect(cls, turn: Turn) -> Dialect | None:
        """With no tools, every reply is the answer, so the server can enforce the schema."""
        text = turn.options.output_schema.text if turn.options.output_schema else ""
        is_expanded = "{env:" in text or "{file:" in text  # The schema goes into its config.
        return "open" if turn.endpoint and turn.has_short_prompt and not is_expanded else None

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        prefix, slash, _ = (options.model or "").partition("/")
        return prefix if slash else None

    @classmethod
    async def copy_session(cls, turn: Turn) -> str | None:
        from .fork import copy_session

        return await copy_session(turn, cls.program(turn.options, turn.env))
