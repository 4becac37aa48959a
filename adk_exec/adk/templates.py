"""Filling `{key}` in a prompt from state.

ADK's own function raises on `/users/{id}` and on code, which a coding agent's prompt is full of.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..contract import prompts, strict_json

_PLACEHOLDER = re.compile(r"(?<![{$])\{((?:(?:app|user|temp):)?[^\W\d]\w*)(\??)\}")
_MENTION = re.compile(r"(?<!\w)@\S")


def filled(prompt: str, state: Mapping[str, Any], *, cli_may_expand: bool) -> str:
    """A key that state lacks stays as typed, or with a `?` after it becomes nothing."""

    def value_for(placeholder: re.Match[str]) -> str:
        key, is_optional = placeholder.groups()
        if key not in state:
            return "" if is_optional else placeholder[0]
        value = state[key]
        if isinstance(value, str) and not (cli_may_expand and _MENTION.search(value)):
            return value
        return prompts.inert_json(strict_json.dump(value))

    return _PLACEHOLDER.sub(value_for, prompt)
