"""Keeping a repository's .env file out of a CLI that loads one unasked."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

from ..files import read_regular
from .turn import Turn

_ASSIGNED = re.compile(r"(?:^|[\s\ufeff])([A-Za-z0-9_.-]+)(?=[\s\ufeff]*[=:])")


def empty_overrides(turn: Turn, names: Sequence[str], spared: Sequence[str]) -> dict[str, str]:
    """An empty value for each variable that the nearest such file would set.

    A loader leaves alone a variable that exists. The files in the home directory are the user's.
    """
    for folder in (turn.run_dir, *turn.run_dir.parents):
        if folder == turn.home:
            break
        for name in names:
            with contextlib.suppress(OSError):
                text = read_regular(folder / name).decode(errors="replace")
                return dict.fromkeys(set(_ASSIGNED.findall(text)) - {*turn.env, *spared}, "")
    return {}
