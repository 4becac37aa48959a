"""What is known of qwen before it starts."""

from __future__ import annotations

from ..description import APPROVING, Capabilities, Description, Installation


class QwenDescription(Description):
    name = "qwen"
    warm = "adk_exec.backends.qwen:Qwen"
    installation = Installation(
        "qwen",
        "npm install -g @qwen-code/qwen-code",
        credential_variables=("OPENAI_API_KEY", "DASHSCOPE_API_KEY"),
        credential_files=(".qwen/oauth_creds.json", ".qwen/.env"),
        config_files=(".qwen/settings.json",),
        endpoint_variables=("OPENAI_BASE_URL", "OPENAI_MODEL"),
        home_overrides=(("QWEN_HOME", ".qwen"),),
    )
    capabilities = Capabilities(
        options=frozenset({"model", "tools", "mcp_servers", *APPROVING}), warm_only=APPROVING
    )
