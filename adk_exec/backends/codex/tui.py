"""Codex's terminal interface."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

import psutil

from ...errors import ConfigError
from ...process import Command
from ...protocols.json_lines import Record, text_of
from ..tui import INTERRUPTED, End, Prompt, TranscriptEntry, Tui
from .errors import failure_of
from .oneshot import Codex
from .rules import allowing_file
from .settings import codex_home


class CodexTui(Tui):
    ready = (
        # As it starts it draws an input box with a bare footer, which a dialog may yet replace.
        r"(?s)\A(?!.*^\u203a[^\n]*\n[─\s]*\? for shortcuts(?![^\n]*context))"
        # A menu marks its choice with the same sign.
        r".*^\u203a(?! \d+\. )(?!.*^ *\u203a \d+\. )"
    )
    dialogs = r"Trust this folder|Do you trust|Sign in with ChatGPT|^ *\u203a \d+\. .*"

    def command(self, cli: Codex) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        arguments.switch("--no-daemon")  # Its daemon and its updater would outlive the session.
        cli.add_flags(arguments, is_exec=False)
        if turn.allow == "read-only":
            _refuse_rules(codex_home(turn.env))
        cli.require_sandbox()
        return Command(arguments.ending_with(), cleanup=cli.cleanup())

    def transcript(self, pid: int) -> Path | None:
        """It takes no session id, but it keeps its own transcript open."""
        with contextlib.suppress(psutil.Error, OSError, ValueError, LookupError):
            for process in psutil.Process(pid).children(recursive=True):
                for path in (Path(file.path) for file in process.open_files()):
                    if path.match("rollout-*.jsonl") and _is_main_thread(path):
                        return path
        return None

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        match record["payload"]:
            case {"type": "item_completed", "item": {"type": "UserMessage", "content": content}}:
                yield Prompt(text_of(content))
            case {"type": "user_message", "message": str(text)}:
                yield Prompt(text)
            case {"type": "task_complete", "error": {"message": str(message)} as error}:
                yield End(failure=failure_of(message, error.get("codex_error_info")))
            case {"type": "task_complete"} as payload:
                yield End(payload.get("last_agent_message"))
            case {"type": "turn_aborted"}:
                yield End(failure=INTERRUPTED)


def _is_main_thread(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(json.loads(file.readline())["payload"]["source"] == "cli")


def _refuse_rules(home: Path) -> None:
    """A command that a rule allows runs outside the sandbox, and only `exec` can ignore rules."""
    if path := allowing_file(home):
        raise ConfigError(
            f"codex's TUI cannot be read-only: {path} lets commands out of the sandbox; "
            "run it without tmux, or move that file away"
        )
