"""Leaving pi nothing but the prompt, for `allow="none"`."""

from __future__ import annotations

from ...errors import ConfigError
from ..arguments import Arguments
from ..turn import Turn

# Each wins over the flag that turns its kind off.
_REFUSED = ("--tools", "-t", "--extension", "-e", "--approve", "-a", "--skill", "--prompt-template")


def withhold_everything(arguments: Arguments) -> None:
    """Beyond what read-only withholds, which includes extensions and so MCP servers."""
    for flag in _REFUSED:
        if arguments.given(flag) is not None:
            raise ConfigError(f"pi's own {flag} cannot be used with allow='none'; leave it out")
    arguments.add("--no-tools", "--no-skills", "--no-prompt-templates", "--no-context-files")


def choose_system_prompt(arguments: Arguments, turn: Turn) -> bool:
    """Whether it is ours, which holds `append_system_prompt`."""
    # An empty value keeps SYSTEM.md or APPEND_SYSTEM.md out, and the older pi reads a repository's.
    arguments.value("", "--append-system-prompt")
    if not turn.has_short_prompt or arguments.given("--system-prompt") is not None:
        arguments.value("", "--system-prompt")
        return False
    path = turn.scratch / "adk-exec-system.md"  # It may be too long for a command line.
    path.touch(0o600)
    path.write_bytes(turn.system_prompt.encode(errors="replace"))
    arguments.add("--system-prompt", str(path))
    return True
