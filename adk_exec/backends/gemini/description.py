"""What is known of gemini before it starts."""

from __future__ import annotations

from ...options import Options
from ..description import APPROVING, Capabilities, Description, Installation
from ..turn import Turn
from . import images

_EQUIPPING = {"tools", "mcp_servers", "add_dirs", "append_system_prompt", "base_url", "api_key_env"}


class GeminiDescription(Description):
    name = "gemini"
    warm = "adk_exec.backends.gemini.warm:WarmGemini"
    tui = "adk_exec.backends.gemini.tui:GeminiTui"
    installation = Installation(
        "gemini",
        "npm install -g @google/gemini-cli",
        credential_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        credential_files=(".gemini/oauth_creds.json", ".gemini/google_accounts.json"),
        config_files=(".gemini/settings.json",),
        endpoint_variables=(
            *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI"),
            *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
        ),
        home_overrides=(("GEMINI_CLI_HOME", "."),),
    )
    capabilities = Capabilities(
        options=frozenset({"model", "fork", "fork_at", *_EQUIPPING, *APPROVING}),
        longest_line=2000,
        # Only its ACP mode asks, and its own rules for commands differ from ours.
        warm_only=APPROVING,
        can_run_without_tools=True,
    )
    fixed_provider = "google"

    @classmethod
    def needing_warm(cls, options: Options) -> list[str]:
        sends_images = images.are_attached(options) and cls.warm_variant(options)
        return [*super().needing_warm(options), *["files"] * bool(sends_images)]

    @classmethod
    async def copy_session(cls, turn: Turn) -> str | None:
        from ..._sync import in_daemon_thread
        from . import fork  # It loads OpenSSL.

        return await in_daemon_thread(fork.copy, turn, turn.fork) if turn.fork else None
