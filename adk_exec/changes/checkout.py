"""Running git in a checkout, with none of its hooks."""

from __future__ import annotations

import asyncio
import io
import os
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import TypeVar

from ..errors import ConfigError
from ..files import read_regular
from ..frozen import frozen
from ..subprocesses import git_environment, output_of

# Our commits must work with no identity set, and must run none of the repository's hooks.
_SETTINGS = (
    "user.name=adk-exec",
    "user.email=adk-exec@localhost",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.useReplaceRefs=false",
    "core.logAllRefUpdates=true",  # A worktree's reflog is how we find all the agent's commits.
    "submodule.recurse=false",
)
A = TypeVar("A")
B = TypeVar("B")
RESERVED_FOLDER = ".adk-exec"
"""Our folder in a work directory. It is never a part of the agent's changes."""
ADK_FOLDER = ".adk"
"""Where `adk web` stores its sessions. It writes there during a run, so none may be put back."""


async def git(
    *arguments: str | Path,
    index: Path | None = None,
    stdin: str = "",
    can_be_killed: bool = False,
) -> str:
    env = {n: value for n, value in git_environment().items() if not n.endswith("_PATHSPECS")}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    flags = (word for setting in _SETTINGS for word in ("-c", setting))
    output = await output_of(
        "git", *flags, *arguments, env=env, stdin=os.fsencode(stdin), can_be_killed=can_be_killed
    )
    return os.fsdecode(output).removesuffix("\n")


def split_names(listing: str) -> list[str]:
    """The entries of a listing that git made with -z."""
    return listing.split("\0")[:-1]


@frozen
class Snapshot:
    commit: str
    repositories: tuple[str, ...]
    """The folders of submodules and other nested repositories, whose files it does not hold."""


@frozen
class Checkout:
    path: Path
    git_dir: Path
    """Resolved only once, as an agent could point the .git file at a config of its own."""
    overrides: tuple[str, ...] = ()
    """Settings that undo what has been put in git's config since an agent started."""

    @classmethod
    async def at(cls, path: Path) -> Checkout:
        return cls(path, Path(await git("-C", path, "rev-parse", "--absolute-git-dir")))

    @classmethod
    async def around(cls, folder: Path, needed_by: str) -> Checkout:
        try:
            return await cls.at(Path(await git("-C", folder, "rev-parse", "--show-toplevel")))
        except ConfigError as error:
            raise ConfigError(f"{needed_by} needs a git repository at {folder}: {error}") from None

    @property
    def common_dir(self) -> Path:
        """The git directory that all the repository's worktrees share."""
        try:
            named = os.fsdecode(read_regular(self.git_dir / "commondir")).removesuffix("\n")
        except OSError:
            return self.git_dir
        return (self.git_dir / named).resolve()

    @property
    def flags(self) -> tuple[str | Path, ...]:
        overrides = (word for setting in self.overrides for word in ("-c", setting))
        return "-C", self.path, f"--git-dir={self.git_dir}", f"--work-tree={self.path}", *overrides

    async def git(self, *arguments: str | Path, stdin: str = "") -> str:
        return await git(*self.flags, *arguments, stdin=stdin)

    async def resolve(self, name: str) -> str | None:
        """The object with that name, if there is one. A new repository has no HEAD."""
        try:
            return await self.git("rev-parse", "--verify", "--quiet", name)
        except ConfigError:
            return None

    async def includes(self, commit: str, earlier: str) -> bool:
        """Whether `earlier` is `commit`, or in its history."""
        return not await self.git("rev-list", "-1", earlier, "--not", commit, "--")

    async def commit(self, tree: str, message: str, *parents: str | None) -> str:
        """A commit of `tree`, which is the only parent itself if that has the same files."""
        known = [*filter(None, parents)]
        if len(known) == 1 and await self.resolve(f"{known[0]}^{{tree}}") == tree:
            return known[0]
        flags = (word for parent in known for word in ("-p", parent))
        return await self.git("commit-tree", "--no-gpg-sign", *flags, "-m", message, tree)

    async def read_blobs(self, names: Sequence[str]) -> list[bytes | None]:
        listing = await self.git("cat-file", "--batch", stdin="".join(f"{n}\n" for n in names))
        data = io.BytesIO(os.fsencode(listing))
        blobs: list[bytes | None] = []
        for _ in names:
            *_, kind, size = data.readline().split()
            content = data.read(int(size) + 1)[: int(size)] if size.isdigit() else None
            blobs.append(content if kind == b"blob" else None)
        return blobs


async def at_once(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    """Run two independent commands. Both have ended before an error or a cancellation goes on."""
    one, other = await asyncio.gather(first, second, return_exceptions=True)
    if isinstance(one, BaseException):
        raise one
    if isinstance(other, BaseException):
        raise other
    return one, other


def in_adk_folder(name: str) -> bool:
    return f"/{ADK_FOLDER}/" in f"/{name}"


def in_reserved_folder(name: str) -> bool:
    return RESERVED_FOLDER in name.split("/")[:-1]
