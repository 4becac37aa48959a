"""What is known of pi before it starts."""

from __future__ import annotations

from collections.abc import Mapping

from ...contract.native import Dialect
from ...options import Options
from ..description import APPROVING, Capabilities, Description, Installation
from ..turn import Turn


class PiDescription(Description):
    name = "pi"
    warm = "adk_exec.backends.pi.warm:WarmPi"
    tui = "adk_exec.backends.pi.tui:PiTui"
    installation = Installation(
        "pi",
        "npm install -g @earendil-works/pi-coding-agent",
        overrides=("PI_CODING_AGENT_BIN",),
        credential_variables=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_OAUTH_TOKEN",
            "OPENAI_API_KEY",
            "GEMINI_API_KEY",
            "OPENROUTER_API_KEY",
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        credential_files=(".pi/agent/auth.json",),
        config_files=(".pi/agent/settings.json", ".pi/agent/models.json"),
        home_overrides=(("PI_CODING_AGENT_DIR", ".pi/agent"),),
    )
    # Its read tool gives at most 50 KB at a time, and a character can take three bytes.
    capabilities = Capabilities(
        options=frozenset(
            {"model", "reasoning_effort", "fork", "fork_at", "base_url", "api_key_env"}
            | {"tools", "mcp_servers", "add_dirs", "append_system_prompt"}
            | APPROVING
        ),
        reports_cost=True,
        longest_line=16_000,
        warm_only=APPROVING,
        can_run_without_tools=True,
    )
    model_variable = "PI_CODING_AGENT_MODEL"

    @classmethod
    def schema_dialect(cls, turn: Turn) -> Dialect | None:
        """With no tools, every reply is the answer, so the server can enforce the schema."""
        return "open" if turn.endpoint and turn.has_short_prompt else None

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        prefix, slash, _ = (options.model or "").partition("/")
        return (prefix if slash else env.get("PI_CODING_AGENT_PROVIDER")) or None
