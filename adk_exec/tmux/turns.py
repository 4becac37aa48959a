"""What is typed for a prompt, and which part of a transcript answers it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..backends.tui import End, Prompt, TranscriptEntry, holds
from ..errors import InputError
from ..limits import DOCUMENT_BYTES, MB

# ESC could end the bracketed paste, and what followed would be taken for keys.
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_VISIBLE |= {0x7F: 0x2421} | dict.fromkeys(range(0x80, 0xA0), 0xFFFD)


def check_prompt(prompt: object) -> None:
    if not isinstance(prompt, str):
        raise InputError("a tmux session takes a prompt, as text")
    if not prompt.strip():
        raise InputError("the prompt is empty")
    if len(prompt) > DOCUMENT_BYTES:
        raise InputError(f"the prompt is larger than the limit of {DOCUMENT_BYTES // MB} MB")


def is_command(text: str) -> bool:
    return bool(re.match(r"/[\w:-]+(\s|$)", text))


def as_typed(prompt: str, *, takes_commands: bool) -> str:
    text = re.sub(r"\r\n?", "\n", prompt).translate(_VISIBLE).strip()
    # A TUI runs `!...` in a shell, outside its permissions.
    if text[0] in "!/" and not (takes_commands and is_command(text)):
        text = f"\\{text}"
    # After a final `@name` or backslash, Enter would complete the name or break the line.
    return f"{text} "


def position(entries: Sequence[TranscriptEntry], start: int, text: str | None) -> int | None:
    """Where the first prompt from `start` on is; with `text`, the first that holds it."""
    for index, mark in enumerate(entries[start:], start):
        if isinstance(mark, Prompt) and (text is None or holds(mark.text, text)):
            return index
    return None


def ending(entries: Sequence[TranscriptEntry], prompt: int) -> tuple[End | None, bool]:
    """How the turn of that prompt ended, and whether a later turn has made that final.

    A prompt that arrives in mid-turn joins the turn, and shares its end.
    """
    end = None
    for mark in entries[prompt + 1 :]:
        if end and isinstance(mark, Prompt):
            return end, True
        end = mark if isinstance(mark, End) else None
    return end, False


def latest_prompt(entries: Sequence[TranscriptEntry]) -> int | None:
    return max((i for i, mark in enumerate(entries) if isinstance(mark, Prompt)), default=None)
