"""Holding qwen to `allow`. A tool that must not run is withheld, as a refusal ends the turn."""

from __future__ import annotations

from pathlib import Path

from ...errors import ConfigError
from ..acp.permissions import has_shell, must_ask
from ..arguments import Arguments
from ..turn import Turn
from .settings import Settings

_READING_TOOLS = (
    *("read_file", "list_directory", "glob", "grep_search", "zoom_image"),
    *("web_fetch", "web_search", "read_mcp_resource", "todo_write"),
)
# These need a person, or would start turns of their own.
_UNATTENDED = (
    "ask_user_question",
    "enter_plan_mode",
    "exit_plan_mode",
    "cron_create",
    "loop_wakeup",
)
# These act without asking us, and --core-tools does not cover them.
_UNASKING = (
    *("agent", "create_sub_session", "team_create", "send_message", "workflow", "exec"),
    *("enter_worktree", "exit_worktree", "artifact", "record_artifact", "image_gen"),
)
KINDS = {
    **dict.fromkeys(("write_file", "edit", "notebook_edit"), "edit"),
    **dict.fromkeys(("run_shell_command", "monitor"), "execute"),
    **dict.fromkeys(_UNASKING, "other"),
}
"""The tools that a level may withhold, and the kind of each."""
_REPOSITORY_FILES = (".qwen", ".env", ".mcp.json", ".lsp.json")


def restrict(arguments: Arguments, settings: Settings, turn: Turn) -> None:
    withheld = [*_UNATTENDED]
    if must_ask(turn):
        withheld += _UNASKING if has_shell(turn) else [*_UNASKING, "run_shell_command", "monitor"]
        # An ask rule wins over the user's allow rules, and over its list of safe commands.
        settings.extend("permissions", "ask", ["Edit", "Write", "NotebookEdit", "Bash", "Monitor"])
    if turn.options.is_read_only:
        withheld += [*KINDS, "skill"]  # A skill can bring hooks.
        arguments.value(",".join(_READING_TOOLS), "--core-tools")
        if found := _repository_file(turn):
            _distrust(settings, turn, found)
    arguments.add(f"--exclude-tools={','.join(dict.fromkeys(withheld))}")


def _distrust(settings: Settings, turn: Turn, found: Path) -> None:
    if turn.tool_server or turn.mcp_servers:  # It starts none in a folder that it does not trust.
        raise ConfigError(
            "qwen cannot be read-only and use lent tools or mcp_servers here: it would obey "
            f"{found}; use another agent, or --allow edit if you trust the repository"
        )
    settings.distrust_folder()


def _repository_file(turn: Turn) -> Path | None:
    """It looks for a .env in every folder above, so this does too. The home's are the user's."""
    folders = (folder for folder in (turn.run_dir, *turn.run_dir.parents) if folder != turn.home)
    paths = (folder / name for folder in folders for name in _REPOSITORY_FILES)
    return next(filter(Path.exists, paths), None)
