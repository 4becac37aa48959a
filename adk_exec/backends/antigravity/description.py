"""What is known of antigravity before it starts."""

from __future__ import annotations

from ..description import Capabilities, Description, Installation


class AntigravityDescription(Description):
    name = "antigravity"
    tui = "adk_exec.backends.antigravity.tui:AntigravityTui"
    installation = Installation(
        "agy",
        "see https://antigravity.google/docs/cli/install",
        overrides=("ANTIGRAVITY_CLI_BIN", "AGY_CLI_BIN"),
        credential_variables=("GEMINI_API_KEY",),
        credential_files=(".gemini/antigravity-cli/antigravity-oauth-token",),
        config_files=(".gemini/antigravity-cli/settings.json",),
    )
    capabilities = Capabilities(
        options=frozenset({"model", "reasoning_effort"}),
        can_be_read_only=False,  # Its plan mode lets the shell write, and so does its sandbox.
    )
    fixed_provider = "google"
