"""Running claude with no tools, and with nothing of the repository or of the user's additions."""

from __future__ import annotations

from ...errors import ConfigError
from ...files import write_atomically
from ..arguments import Arguments
from ..turn import Turn

VARIABLES = {
    "ENABLE_TOOL_SEARCH": "false",  # It would offer a placeholder tool.
    "CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1",  # The provider runs it, so --tools does not apply.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Or `@path` in a prompt would read that file.
}
# Undocumented, and harmless if ignored. That text would follow the input, and a small model then
# answers it and not the task.
SHORT_PROMPT_VARIABLES = {
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
}
_REFUSED = (
    *("--tools", "--allowedTools", "--allowed-tools", "--mcp-config", "--agent", "--agents"),
    *("--plugin-dir", "--plugin-url", "--chrome", "--ide", "--brief", "--add-dir", "--file"),
    *("--permission-mode", "--dangerously-skip-permissions", "--permission-prompt-tool"),
    *("--worktree", "-w", "--cloud", "--environment", "--teleport", "--remote-control"),
    *("--background", "--bg", "--advisor", "--setting-sources"),
)
_SYSTEM_PROMPT_FLAGS = ("--system-prompt-file", "--system-prompt")


def add_flags(arguments: Arguments, *, takes_records: bool) -> None:
    """What it needs besides those of read-only."""
    for flag in _REFUSED:
        if arguments.given(flag) is not None:
            raise ConfigError(
                f"your own {flag} could give claude tools or files, which allow none rules out; "
                "leave it out, or use allow read-only"
            )
    arguments.add("--tools", "")
    arguments.switch("--safe-mode")  # --bare would lose a subscription's login.
    # Or a resumed conversation would keep the system prompt of another level.
    arguments.value("off", "--system-prompt-snapshot")
    if not takes_records:  # A record is marked as verbatim, which leaves us /clear.
        arguments.switch("--disable-slash-commands")


def replace_system_prompt(turn: Turn, arguments: Arguments) -> bool:
    """False if the user has given one, which stays."""
    if arguments.given(*_SYSTEM_PROMPT_FLAGS) is not None:
        return False
    path = turn.scratch / "system.md"
    write_atomically(path, turn.system_prompt.encode(errors="replace"), 0o600)
    arguments.add(f"{_SYSTEM_PROMPT_FLAGS[0]}={path}")
    return True
