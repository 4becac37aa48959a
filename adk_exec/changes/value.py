"""`Changes` itself. Every run imports this module, so it loads no git code until that is used."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from .._sync import blocking
from ..errors import ChangesError
from ..frozen import frozen


@frozen
class Changes:
    """What a run did to the files."""

    files: tuple[str, ...]
    """What differs between `base` and `commit`, and each nested repository with work, as `lib/`."""
    diff: str | None = field(default=None, repr=False)
    """A patch for `git apply`, from `base` to `commit`. It is left out above 64 MB."""
    branch: str | None = None
    """The branch under `adk-exec/` that points to `commit`. A run in place has none."""
    base: str | None = None
    """The commit that holds the user's files as they were: `HEAD`, or a commit on top of it."""
    worktree: str | None = None
    """The folder in which the agent worked, under `worktrees/` in the state directory."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """From Modal: each file that also changed here, and the agent's version, or "" for none."""
    id: str | None = None
    """Its name for `adk-exec changes`. All the runs of a workspace share one."""
    repository: str | None = None
    """The top folder of the user's checkout."""
    commit: str | None = None
    """The commit that holds the files as the agent left them, after any commits of its own."""

    def __post_init__(self) -> None:
        if isinstance(vars(self)["files"], list):  # As JSON has them.
            vars(self)["files"] = tuple(self.files)
        for name, value in vars(self).items():
            if name == "files":
                is_valid = isinstance(value, tuple) and all(isinstance(n, str) for n in value)
            else:
                is_valid = isinstance(value, dict if name == "conflicts" else str | None)
            if not is_valid:
                raise ChangesError(f"the changes have a {name!r} of the wrong type")

    def to_json(self) -> dict[str, Any]:
        """Plain data that any store can hold. A diff that is not UTF-8 is left out."""
        from .opening import storable

        data = {n: storable(v) if isinstance(v, str) else v for n, v in vars(self).items()}
        return data | {
            "files": [storable(name) for name in self.files],
            "diff": self.diff if data["diff"] == self.diff else None,
            "conflicts": {storable(k): storable(v) for k, v in self.conflicts.items()},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Changes:
        """The changes that `to_json` gave this data, perhaps in another process."""
        if not (isinstance(data, Mapping) and "files" in data):
            raise ChangesError("changes can be rebuilt only from the dict that to_json() gives")
        return cls(**{name: data[name] for name in cls.__dataclass_fields__ if name in data})

    async def aapply(self, *, skip_nested: bool = False) -> tuple[str, ...]:
        """Merge the changes into the user's working files, and return the names of those written.

        It writes all of them or none, and raises ConflictError where the user's edits conflict.
        Work in a nested repository is refused, unless `skip_nested` leaves it out.
        """
        from .applying import apply

        return await apply(self, skip_nested=skip_nested)

    async def arevert(self, *, skip_nested: bool = False) -> tuple[str, ...]:
        """Undo changes that were applied or made in place. It is otherwise like `apply`."""
        from .applying import revert

        return await revert(self, skip_nested=skip_nested)

    async def adiscard(self, *, force: bool = False) -> None:
        """Remove the worktree, its branch and its record. The user's files stay as they are.

        Without `force`, it refuses to destroy any work but these changes, such as later edits.
        """
        from .discarding import discard

        await discard(self, force=force)

    apply = blocking(aapply)
    revert = blocking(arevert)
    discard = blocking(adiscard)


@frozen
class CloseResult:
    """The changes that a run made, and what the user should be told about them."""

    changes: Changes | None = None
    notes: tuple[str, ...] = ()
    """Sentences to show as warnings."""
