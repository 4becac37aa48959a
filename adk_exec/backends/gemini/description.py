"""What is known of gemini before it starts."""

from __future__ import annotations

from ..description import Capabilities, Description, Installation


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
    capabilities = Capabilities(longest_line=2000)
    fixed_provider = "google"
