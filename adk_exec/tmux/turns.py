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
    """Raise InputError unless the prompt is text that a session can be sent."""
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


def find_prompt(entries: Sequence[TranscriptEntry], start: int, text: str | None) -> int | None:
    """The index of the first prompt from `start` on; with `text`, the first that contains it."""
    for index, entry in enumerate(entries[start:], start):
        if isinstance(entry, Prompt) and (text is None or holds(entry.text, text)):
            return index
    return None


def find_end(entries: Sequence[TranscriptEntry], prompt: int) -> tuple[End | None, bool]:
    """How the turn of that prompt ended, and whether a later turn has made that final.

    A prompt that arrives in mid-turn joins the turn, and shares its end.
    """
    end = None
    for entry in entries[prompt + 1 :]:
        if end and isinstance(entry, Prompt):
            return end, True
        end = entry if isinstance(entry, End) else None
    return end, False


def latest_prompt(entries: Sequence[TranscriptEntry]) -> int | None:
    return max((i for i, entry in enumerate(entries) if isinstance(entry, Prompt)), default=None)
