"""What is known of copilot before it starts."""

from __future__ import annotations

from ..description import APPROVING, Capabilities, Description, Installation

_PROVIDER = ("BASE_URL", "TYPE", "WIRE_API", "AZURE_API_VERSION", "MODEL_ID", "WIRE_MODEL")


class CopilotDescription(Description):
    name = "copilot"
    warm = "adk_exec.backends.copilot:Copilot"
    installation = Installation(
        "copilot",
        "npm install -g @github/copilot",
        # Not GH_TOKEN or GITHUB_TOKEN, which would carry a user's other rights into a container.
        credential_variables=(
            "COPILOT_GITHUB_TOKEN",
            "COPILOT_PROVIDER_API_KEY",
            "COPILOT_PROVIDER_BEARER_TOKEN",
        ),
        config_files=(".copilot/settings.json",),
        endpoint_variables=(
            *(f"COPILOT_PROVIDER_{name}" for name in _PROVIDER),
            *("COPILOT_OFFLINE", "COPILOT_GH_HOST", "GH_HOST"),
        ),
        home_overrides=(("COPILOT_HOME", ".copilot"),),
    )
    capabilities = Capabilities(
        options=frozenset({"model", "reasoning_effort", "tools", "mcp_servers", *APPROVING}),
        resumes_in_any_directory=True,
        warm_only=APPROVING,
    )
    model_variable = "COPILOT_MODEL"
