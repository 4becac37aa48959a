"""A separate git worktree for one run, which starts from the user's files and ends as a branch."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection
from pathlib import Path

from .. import settings
from ..errors import ConfigError
from ..files import locked
from ..limits import DOCUMENT_BYTES, MB
from ..subprocesses import git_environment
from . import uncommitted
from .checkout import Checkout, git, split_names
from .recording import record_changes
from .uncommitted import abbreviate
from .value import Changes, CloseResult


class Worktree:
    def __init__(self, run_dir: Path, agent: str) -> None:
        self._run_dir = run_dir
        self._name = f"{agent}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        self.path: Path | None = None
        """Set before git creates it, so that a half-made worktree can be removed."""
        self._checkout: Checkout | None = None
        """Set once an agent can work there."""
        self._path_map: dict[str, str] = {}

    async def create(self) -> Path:
        """Create the worktree, and return the run directory's equivalent in it."""
        try:
            top = await git("-C", self._run_dir, "rev-parse", "--show-toplevel")
        except ConfigError as error:
            raise ConfigError(
                f"worktree needs a git repository at {self._run_dir}: {error}"
            ) from None
        self._origin = origin = await Checkout.at(Path(top))
        start = await origin.snapshot("Work in progress")
        self._base, self._stashes = start.commit, await uncommitted.stashes(origin)
        self.path = path = settings.state_directory("worktrees").resolve() / self._name
        await self._git_worktree("add", "--detach", "--no-checkout", path, self._base)
        checkout = await Checkout.at(path)
        # A smudge filter, as Git LFS has, can take any time.
        await git(*checkout.flags, "reset", "--hard", "--quiet", can_be_killed=True)
        run_dir = path / self._run_dir.relative_to(origin.path)
        try:
            self._checked_out_ns = (checkout.git_dir / "index").stat().st_mtime_ns
            clones = (path / name for name in start.repositories if (origin.path / name).is_dir())
            for folder in (run_dir, *clones):  # git keeps no empty or ignored directory.
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"the worktree cannot be made: {error}") from None
        self._path_map = {top: str(path), str(self._run_dir): str(run_dir)}
        self._checkout = checkout
        return run_dir

    def environment(self, unchanged: Collection[str]) -> dict[str, str]:
        """Our variables, with none that would lead the agent back to the user's checkout."""
        env = git_environment()
        env.pop("OLDPWD", None)
        for name, value in env.items():
            # A home or a folder of settings may itself be a repository.
            if value.startswith("/") and name not in unchanged and not name.endswith("HOME"):
                env[name] = self._path_map.get(os.path.realpath(value), value)
        return env

    async def finish(self, contract_files: tuple[Path, ...]) -> CloseResult:
        if self.path is None:
            return CloseResult()
        try:
            if self._checkout:
                return await self._commit(self._checkout, contract_files)
            if self.path.exists():
                await self._git_worktree("remove", "--force", self.path)
        except (ConfigError, OSError) as error:
            if self._checkout is None:
                return CloseResult(notes=(f"the unused worktree {self.path} stays: {error}",))
            changes = Changes(
                (),
                base=self._base,
                worktree=str(self.path),
                id=self._name,
                repository=str(self._origin.path),
            )
            return CloseResult(
                changes, (f"the work is in {self.path}, and has no branch: {error}",)
            )
        return CloseResult()

    async def _git_worktree(self, *arguments: str | Path) -> None:
        # git reads every worktree's entry while it adds one, and fails on one that is half made.
        async with locked(settings.state_directory("worktrees") / ".lock"):
            await git("-C", self._origin.path, "worktree", *arguments)

    async def _commit(self, checkout: Checkout, contract_files: tuple[Path, ...]) -> CloseResult:
        path, base = checkout.path, self._base
        for file in contract_files:
            file.unlink(missing_ok=True)
            await checkout.git("update-index", "--force-remove", "--", file)
            with contextlib.suppress(ConfigError):  # It fails unless the user has such a file.
                await checkout.git("checkout", base, "--", file)
        reflog = uncommitted.Reflog(checkout)
        snapshot = await checkout.snapshot(f"Work of {self._name}", with_hidden_edits=True)
        commit = snapshot.commit
        nested = await uncommitted.repositories(checkout, snapshot)
        unsaved = await self._unsaved_work(checkout, commit, reflog, nested)
        notes = [f"{path} is kept, as it has {what}" for what in unsaved]
        notes += await self._repository_notes(checkout, commit, reflog)
        if commit == base:
            if not unsaved:
                await self._git_worktree("remove", "--force", path)
            changes = await self._record(checkout, commit, None, nested) if nested else None
            return CloseResult(changes, tuple(notes))
        branch = f"adk-exec/{self._name}"
        await checkout.git("branch", branch, commit)
        with contextlib.suppress(ConfigError):  # A killed agent may have left git's lock.
            # Detached, so that a branch that the agent checked out does not move.
            await checkout.git("update-ref", "--no-deref", "HEAD", commit)
            await checkout.git("read-tree", "--reset", commit)
        changes = await self._record(checkout, commit, branch, nested)
        if changes.diff is None:
            notes.append(f"the diff is over {DOCUMENT_BYTES // MB} MB, and is left out")
        return CloseResult(
            changes, (f"the changes are on the branch {branch}, and in {path}", *notes)
        )

    async def _record(
        self, checkout: Checkout, commit: str, branch: str | None, nested: list[str]
    ) -> Changes:
        return await record_changes(
            checkout,
            id=self._name,
            kind="worktree",
            repository=self._origin.path,
            base=self._base,
            commit=commit,
            branch=branch,
            worktree=checkout.path,
            nested=nested,
        )

    async def _unsaved_work(
        self, checkout: Checkout, commit: str, reflog: uncommitted.Reflog, nested: list[str]
    ) -> list[str]:
        """What removing the worktree would destroy, although `commit` is kept."""
        found = {
            "work that no branch holds, in the submodule or nested repository": nested,
            "ignored files such as": await uncommitted.ignored_files(checkout),
            "commits that no branch holds:": await reflog.commits_without_branch(commit),
        }
        if not nested and uncommitted.has_submodule_history(checkout):
            found["the history of a submodule, in"] = [str(checkout.git_dir / "modules")]
        if commit == self._base:
            staged = await checkout.git("diff-index", "--cached", "--name-only", "-z", commit, "--")
            found["staged changes to"] = split_names(staged)
            filtered = await uncommitted.filtered_files(checkout, self._checked_out_ns)
            found["edits that a git filter may hide, in"] = filtered
        return [f"{what} {abbreviate(items)}" for what, items in found.items() if items]

    async def _repository_notes(
        self, checkout: Checkout, commit: str, reflog: uncommitted.Reflog
    ) -> list[str]:
        """Notes on branches and stashes, which outlast the worktree but are not in `commit`."""
        branches = await reflog.branches_besides(commit)
        notes = [f"the agent committed to the branch {branch}" for branch in branches]
        for stash, parent in (await uncommitted.stashes(checkout)).items():
            if stash not in self._stashes and parent in {self._base, *reflog.visited}:
                notes.append(f"the stash {stash[:12]} was made during the run; see git stash list")
        return notes
