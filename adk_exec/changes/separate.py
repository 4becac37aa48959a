"""What a worktree and a workspace share: a git worktree made from the user's files.

Submodules and other nested repositories start as empty folders. `--print-command` makes no
worktree, and warns that its command would work in the user's own directory.

Stashes belong to the whole repository, so an agent can pop one of the user's from any worktree. A
stash that is popped or dropped during the run is put back afterwards, with a warning. Branches and
stashes that the agent makes are left in the repository. A warning names each stash, and each branch
with other commits of the agent's.

Each path in `workspace_copy` is copied once, and the agent's edits to a copy never reach the user.
The commands in `workspace_setup` run after the copying, in the agent's container or sandbox if it
has one. They run again only if they failed or have changed, except on Modal, where each run has a
new sandbox. A failure raises `ConfigError` with the command's output.

Git gives a hook variables such as `GIT_DIR` and `GIT_INDEX_FILE`, which would send the agent's `git
add` to the user's commit, so the agent inherits none of them. A variable whose value is the
checkout or the run directory, such as `INIT_CWD`, names the same folder of the worktree. Other
paths are left alone, among them `PATH`, `PYTHONPATH`, `CODEX_HOME` and all that `env` gives.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from pathlib import Path

from ..errors import RunDirError
from ..files import locked
from ..subprocesses import git_environment
from . import copying, store, uncommitted
from .checkout import Checkout, Snapshot, git
from .git_settings import GitSettings
from .snapshots import Snapshots, Writer, state_file
from .tracker import Tracker


class SeparateCheckout(Tracker):
    def __init__(self, run_dir: Path, copied: Sequence[str], copies_from: Path | None) -> None:
        super().__init__(run_dir)
        self.undoes_checks_at_once = True
        self._users_dir, self._to_copy = run_dir, copied
        self._origin: Checkout
        self._has_reserved = False
        self._copies_from = copies_from
        """What stands for the top of the user's checkout, for the ignored files to copy."""

    def environment(self, unchanged: Collection[str]) -> dict[str, str]:
        """Our variables, with none that would lead the agent back to the user's checkout."""
        env = git_environment()
        env.pop("OLDPWD", None)
        paths = {str(self._origin.path): str(self.path), str(self._users_dir): str(self.run_dir)}
        for name, value in env.items():
            # A home or a folder of settings may itself be a repository.
            if value.startswith("/") and name not in unchanged and not name.endswith("HOME"):
                env[name] = paths.get(os.path.realpath(value), value)
        return env

    async def _git_worktree(self, *arguments: str | Path) -> None:
        # git reads every worktree's entry while it adds one, and fails on one that is half made.
        async with locked(store.worktrees_lock_path()):
            await git("-C", self._origin.path, "worktree", *arguments)

    async def _check_out(self, commit: str, repositories: Iterable[str] = ()) -> Snapshots:
        await self._git_worktree("add", "--detach", "--no-checkout", self.path, commit)
        checkout = await Checkout.at(self.path)
        # A smudge filter, as Git LFS has, can take any time.
        await git(*checkout.flags, "reset", "--hard", "--quiet", can_be_killed=True)
        for name in repositories:  # git keeps no empty directory.
            if (self._origin.path / name).is_dir():
                (self.path / name).mkdir(parents=True, exist_ok=True)
        (folder := state_file(checkout.git_dir).parent).mkdir()
        snapshots = Snapshots(checkout, folder, await GitSettings.of(checkout))
        await snapshots.start(is_clean=True)
        return snapshots

    def _enter(self) -> None:
        run_dir = self.path / self._users_dir.relative_to(self._origin.path)
        if run_dir.resolve() != run_dir:  # A container would get whatever it leads to.
            raise RunDirError(f"{run_dir} now leads through a link; remove that link")
        run_dir.mkdir(parents=True, exist_ok=True)
        self.run_dir = run_dir

    def _sources(self, paths: Iterable[str]) -> list[str]:
        top = self._copies_from or self._origin.path
        run_dir = top / self._users_dir.relative_to(self._origin.path)
        return [copying.checked_source(top, run_dir, path) for path in paths]

    async def _copy(self, snapshots: Snapshots, source: str) -> None:
        top = self._copies_from or self._origin.path
        for name in list(copying.missing_parts(top, self.path, source)):
            snapshots.state.excluded.append(name)
            snapshots.save()
            await copying.copy(top, self.path, name)

    def reserve(self, contract_files: Iterable[Path]) -> None:
        """The worktree's own files with those names are set aside until the run ends."""
        state = self._snapshots.state
        if state.contract_files:  # Those of the run that this one is nested in.
            return
        try:
            shutil.rmtree(self._set_aside, ignore_errors=True)
            self._set_aside.mkdir()
            # Copies first, so that a kill at any point leaves each file in one place or both.
            own = [p for p in contract_files if p.is_symlink() or p.is_file()]
            for path in own:
                shutil.copy2(path, self._set_aside, follow_symlinks=False)
            super().reserve(contract_files)
            self._has_reserved = True
            self._snapshots.save()
            for path in own:
                path.unlink()
        except OSError as error:
            raise RunDirError(f"cannot set aside {error.filename}: {error.strerror}") from None

    @contextlib.asynccontextmanager
    async def untracked(self, writer: Writer) -> AsyncIterator[None]:
        """Checks see the files as they will be applied, without the contract's."""
        reserved = []
        if self._has_reserved and self.undoes_checks_at_once:
            async with self._between_turns():
                reserved = [self.path / name for name in self._snapshots.state.contract_files]
                self._remove_contract_files()
        async with super().untracked(writer):
            yield
        if reserved:
            self.reserve(reserved)

    @property
    def _set_aside(self) -> Path:
        return self._snapshots.index.path.with_name("set-aside")

    @contextlib.asynccontextmanager
    async def _stored_state(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self._snapshots.save()

    def _remove_contract_files(self) -> None:
        state = self._snapshots.state
        for path in (self.path / name for name in state.contract_files):
            if path.parent.resolve() != path.parent or (path.is_dir() and not path.is_symlink()):
                continue  # The agent has put a link or a folder of its own there.
            path.unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self._set_aside / path.name, path, follow_symlinks=False)
        state.contract_files = []

    async def _nested(self) -> list[str]:
        state = self._snapshots.state
        written = tuple(name.removesuffix("/") for name in state.written_repositories)
        return await uncommitted.repositories(
            self._snapshots.checkout, Snapshot(state.work, written)
        )
