"""`Changes` itself. Every run imports this module, so it loads no git code until that is used."""

from __future__ import annotations

from dataclasses import field

from ..frozen import frozen


@frozen
class Changes:
    """What a run did to the files."""

    files: tuple[str, ...]
    diff: str | None = field(default=None, repr=False)
    """A patch for `git apply`, from `base` to `commit`."""
    branch: str | None = None
    base: str | None = None
    """The commit that holds the user's files as they were."""
    worktree: str | None = None
    conflicts: dict[str, str] = field(default_factory=dict)
    """From Modal: each file that also changed here, and where the agent's version is kept."""
    id: str | None = None
    """Its name for `adk-exec changes`. All the runs of a workspace share one."""
    repository: str | None = None
    """The top folder of the user's checkout."""
    commit: str | None = None
    """The commit that holds the files as the agent left them."""


@frozen
class CloseResult:
    """The changes that a run made, and what the user should be told about them."""

    changes: Changes | None = None
    notes: tuple[str, ...] = ()
    """Sentences to show as warnings."""
