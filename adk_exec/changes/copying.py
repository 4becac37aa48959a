"""Copying ignored files, such as .env, from the user's checkout into a worktree."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..errors import ConfigError
from ..subprocesses import output_of
from .checkout import RESERVED_FOLDER


def checked_source(top: Path, run_dir: Path, given: str) -> str:
    """The name from the top of the checkout. The path may be a link, which is never followed."""
    path = run_dir / given
    path = path.parent.resolve() / path.name
    if top not in path.parents or {"..", ".git"} & {*path.relative_to(top).parts}:
        raise ConfigError(f"workspace_copy takes files of the repository, and {given!r} is not one")
    if not os.path.lexists(path):
        raise ConfigError(f"workspace_copy names {given!r}, and there is no {path}")
    return str(path.relative_to(top))


def missing_parts(origin: Path, worktree: Path, name: str) -> Iterator[str]:
    """What the worktree lacks of that file or folder. A folder's name ends with a slash."""
    source, target = origin / name, worktree / name
    if target.parent.resolve() != target.parent:
        raise ConfigError(
            f"workspace_copy cannot write through the link at or above {target.parent}"
        )
    if not os.path.lexists(target):
        yield name + "/" * _is_folder(source)
    elif _is_folder(source) and _is_folder(target):
        for child in sorted(source.iterdir()):
            if child.name not in (".git", RESERVED_FOLDER):
                yield from missing_parts(origin, worktree, f"{name}/{child.name}")


async def copy(origin: Path, worktree: Path, name: str) -> None:
    """It appears whole or not at all."""
    folder = worktree / RESERVED_FOLDER / "copying"
    if folder.resolve() != folder or worktree.is_relative_to(origin / name):
        raise ConfigError(f"workspace_copy cannot copy {name} to {folder}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    await output_of("cp", "-RPp", origin / name, folder / "copy", can_be_killed=True)
    (worktree / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "copy").rename(worktree / name)
    folder.rmdir()
    if not any(folder.parent.iterdir()):
        folder.parent.rmdir()


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
