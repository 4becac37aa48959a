"""Putting our short system prompt in place of codex's own, and taking it back."""

from __future__ import annotations

from ...protocols.json_lines import Record
from ..turn import Turn
from .settings import Config

_SETTING = "model_instructions_file"
_WITH_TOOLS = "You are Codex, a coding agent. Use the tools that you have to do what is asked."


def is_used(turn: Turn) -> bool:
    """Not elsewhere: a later turn could not see in the transcript that it must be taken back."""
    return turn.has_short_prompt and not turn.options.is_remote


def text(turn: Turn) -> str:
    """Without `append_system_prompt`, which follows as the developer's message at every level."""
    return turn.system_prompt.removesuffix(turn.options.append_system_prompt or "").strip()


def settings(turn: Turn) -> Record:
    path = turn.scratch / "short-prompt.md"
    if not path.exists():  # A shared process may be reading it.
        path.write_text(text(turn))
    return {_SETTING: str(path), "developer_instructions": ""}


async def undoing_settings(turn: Turn, model: str | None) -> Record:
    """A thread keeps the prompt that it began with, and ours says that it has no tools."""
    from . import catalog

    config = Config(turn.options, turn.env)
    if config.get(_SETTING) or config.get("instructions"):
        return {}
    own = await catalog.instructions(turn, config.model or model)
    path = turn.scratch / "own-prompt.md"
    path.write_text(own or _WITH_TOOLS, "utf-8")
    return {_SETTING: str(path)}
