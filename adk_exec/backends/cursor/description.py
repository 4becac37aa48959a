"""What is known of cursor before it starts."""

from __future__ import annotations

from ..description import Capabilities, Description, Installation


class CursorDescription(Description):
    name = "cursor"
    tui = "adk_exec.backends.cursor.tui:CursorTui"
    installation = Installation(
        "agent",
        "curl https://cursor.com/install -fsS | bash",
        overrides=("CURSOR_CLI_BIN",),
        credential_variables=("CURSOR_API_KEY",),
        credential_files=(".config/cursor/auth.json",),
        config_files=(".cursor/cli-config.json",),
        home_overrides=(("XDG_CONFIG_HOME", ".config"),),
    )
    capabilities = Capabilities(options=frozenset({"model", "reasoning_effort"}))
    fixed_provider = "cursor"
