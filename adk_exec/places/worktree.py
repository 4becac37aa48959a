"""A git worktree of the run's own, which starts from the user's files and ends as a branch."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from .. import settings
from ..errors import ConfigError
from ..files import locked
from ..limits import DOCUMENT_BYTES, MB
from ..results import Changes
from .base import Aftermath
from .tools import git_environment, output_of

# Our commits must work with no identity set, and must run none of the repository's hooks.
_SETTINGS = (
    "user.name=adk-exec",
    "user.email=adk-exec@localhost",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
)


class Worktree:
    def __init__(self, run_dir: Path, agent: str) -> None:
        self._run_dir = run_dir
        self._name = f"{agent}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        self._path: Path | None = None
        self._base = ""

    async def create(self) -> Path:
        """The directory in the worktree that stands for the run directory."""
        try:
            top = await _git("-C", self._run_dir, "rev-parse", "--show-toplevel")
        except ConfigError as error:
            raise ConfigError(
                f"worktree needs a git repository at {self._run_dir}: {error}"
            ) from None
        self._repository = repository = Path(top)
        self._base = await self._snapshot(
            repository, await self._git_dir(repository), "Work in progress"
        )
        path = settings.state_directory("worktrees").resolve() / self._name
        # git reads every worktree's entry while it adds one, and fails on one that is half made.
        async with locked(path.with_name(".lock")):
            await _git(
                "-C", repository, "worktree", "add", "--detach", "--no-checkout", path, self._base
            )
        # Noted now, as the agent could point the worktree's .git file at a config of its own.
        self._own_git_dir = await self._git_dir(path)
        await _git("-C", path, "reset", "--hard", "--quiet")
        self._path = path
        inside = path / self._run_dir.relative_to(repository)
        inside.mkdir(parents=True, exist_ok=True)  # git keeps no empty or ignored directory.
        return inside

    async def finish(self, ours: tuple[Path, ...]) -> Aftermath:
        if (path := self._path) is None:
            return Aftermath()
        try:
            return await self._commit(path, ours)
        except (ConfigError, OSError) as error:
            return Aftermath(notes=(f"the work is in {path}, and has no branch: {error}",))

    async def _commit(self, path: Path, ours: tuple[Path, ...]) -> Aftermath:
        here = _within(path, self._own_git_dir)
        for file in ours:
            file.unlink(missing_ok=True)
            with contextlib.suppress(ConfigError):  # It fails unless the user has such a file.
                await _git(*here, "checkout", self._base, "--", file)
        commit = await self._snapshot(path, self._own_git_dir, f"Work of {self._name}")
        if commit == self._base:
            if ignored := await _git(
                *here, "ls-files", "--others", "--directory", "--no-empty-directory"
            ):
                first = ignored.partition("\n")[0]
                return Aftermath(
                    notes=(f"{path} is kept, as it has ignored files such as {first}",)
                )
            async with locked(path.with_name(".lock")):
                await _git("-C", self._repository, "worktree", "remove", "--force", path)
            return Aftermath()
        # The worktree stays detached, so that the user can check the branch out.
        branch = f"adk-exec/{self._name}"
        await _git(*here, "branch", branch, commit)
        await _git(*here, "reset", "--quiet", commit)
        compare = (*here, "diff-tree", "-r", "--no-ext-diff", "--no-textconv", self._base, commit)
        files = (await _git(*compare, "--name-only", "-z")).split("\0")
        notes = (f"the changes are on the branch {branch}, and in {path}",)
        with tempfile.NamedTemporaryFile() as patch:
            await _git(*compare, "--patch", "--binary", f"--output={patch.name}")
            data = patch.read(DOCUMENT_BYTES + 1)
        diff = os.fsdecode(data) if len(data) <= DOCUMENT_BYTES else None
        more = (
            ()
            if diff is not None
            else (f"the diff is over {DOCUMENT_BYTES // MB} MB, and is left out",)
        )
        changes = Changes(tuple(filter(None, files)), diff, branch, self._base, str(path))
        return Aftermath(changes, notes + more)

    async def _git_dir(self, checkout: Path) -> Path:
        return Path(await _git("-C", checkout, "rev-parse", "--absolute-git-dir"))

    async def _snapshot(self, checkout: Path, git_dir: Path, message: str) -> str:
        """A commit of the files as they are, made without touching the checkout or its index."""
        here = _within(checkout, git_dir)
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder, "index")
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(git_dir / "index", index)
            await _git(*here, "add", "--all", index=index)
            private = (
                "rm",
                "--cached",
                "-r",
                "-f",
                "--quiet",
                "--ignore-unmatch",
                ":(glob)**/.adk-exec/**",
            )
            await _git(*here, *private, index=index)
            tree = await _git(*here, "write-tree", index=index)
        parents: tuple[str, ...] = ()
        with contextlib.suppress(ConfigError):  # A new repository has no commit.
            head, head_tree = (await _git(*here, "rev-parse", "HEAD", "HEAD^{tree}")).split()
            if tree == head_tree:
                return head
            parents = ("-p", head)
        return await _git(*here, "commit-tree", "--no-gpg-sign", *parents, "-m", message, tree)


def _within(checkout: Path, git_dir: Path) -> tuple[str | Path, ...]:
    return "-C", checkout, f"--git-dir={git_dir}", f"--work-tree={checkout}"


async def _git(*arguments: str | Path, index: Path | None = None) -> str:
    env = git_environment()
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    flags = (word for setting in _SETTINGS for word in ("-c", setting))
    return os.fsdecode(await output_of("git", *flags, *arguments, env=env)).removesuffix("\n")
