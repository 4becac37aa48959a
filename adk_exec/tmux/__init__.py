"""Agents in their own terminal interfaces, in tmux sessions that you can attach to.

The model, effort, profile, fast mode, `allow`, role, `env`, `extra_args` and directory are resolved
as for any run. A running session refuses a later command that gives another `allow`, model or
directory. The agent gets the caller's environment through a pipe, and not the tmux server's.

A prompt goes through a paste buffer, whole, and control characters become visible symbols. claude
and pi turn tabs into spaces, and claude marks a long prompt as pasted content. A leading `!` gets a
backslash, as a TUI would run it in a shell. A leading `/command` runs as typed, except under
`read-only`. A prompt that is sent in mid-turn is queued or joins that turn, as the CLI chooses.

A session is `running`, `exited` if its TUI failed, or `waiting` once its screen has been still for
15 seconds. `list_waiting_after_ms` in config.toml, or `ADK_EXEC_LIST_WAITING_AFTER_MS`, changes
that time.

- For opencode, waiting needs a first prompt that came from adk-exec and was no `/command`. Its TUI
  takes no reasoning effort, which is a warning.
- codex's TUI cannot ignore exec-policy rules, so `read-only` is refused while one allows a command.
- Under `read-only` gemini treats the folder as untrusted, and so does not load its `GEMINI.md`.
"""

from .driver import TurnHandle
from .launch import Launch, astart, start
from .pane import BlockedError
from .session import TmuxSession, find, list_sessions
from .turns import check_prompt
from .view import attach_all_command, preview_attach_all

Sent = TurnHandle

__all__ = [
    "BlockedError",
    "Launch",
    "Sent",
    "TmuxSession",
    "TurnHandle",
    "astart",
    "attach_all_command",
    "check_prompt",
    "find",
    "list_sessions",
    "preview_attach_all",
    "start",
]
