"""The repository's stashes. All its worktrees share one list, so an agent can pop the user's."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import ConfigError
from ..files import locked
from . import store
from .checkout import Checkout, split_names


class Stash(NamedTuple):
    parent: str
    """The commit that it was made on."""
    message: str


async def read(checkout: Checkout) -> dict[str, Stash]:
    """By commit, the newest first."""
    with contextlib.suppress(ConfigError):  # There is none.
        flags = ("--walk-reflogs", "--no-show-signature", "-z", "--format=%H %P%x00%gs")
        fields = split_names(await checkout.git("log", *flags, "refs/stash", "--"))
        pairs = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return {commits[0]: Stash(commits[1], message) for commits, message in pairs}
    return {}


async def restore(checkout: Checkout, earlier: Mapping[str, Stash]) -> list[str]:
    """Put back those that are gone, and give a note on each."""
    notes = []
    async with locked(store.worktrees_lock_path()):
        now = await read(checkout)
        for commit in (commit for commit in reversed([*earlier]) if commit not in now):
            gone = f"the stash {commit[:12]} was popped or dropped during the run"
            try:
                await checkout.git("stash", "store", f"--message={earlier[commit].message}", commit)
                notes.append(f"{gone}, so it is back in the list; the changes may include it")
            except ConfigError as error:
                notes.append(f"{gone}, and cannot be put back: {error}")
    return notes
