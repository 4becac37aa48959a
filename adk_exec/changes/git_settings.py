"""git's config and ignore rules as they were before an agent could edit them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .. import settings
from ..errors import ConfigError
from ..files import read_regular
from .checkout import RESERVED_FOLDER, Checkout, git, split_names
from .index import Index
from .uncommitted import is_generated

# These decide what git takes a file's content, mode and name to be.
_DEFAULTS = {
    "core.autocrlf": "false",
    "core.filemode": "true",
    "core.ignorecase": "false",
    "core.symlinks": "true",
}
_SIGNS_OF_GENERATED_FOLDER = ("CACHEDIR.TAG", "pyvenv.cfg")


def is_generated_folder(path: Path) -> bool:
    return any(os.path.lexists(path / sign) for sign in _SIGNS_OF_GENERATED_FOLDER)


def folders_of(name: str) -> Iterator[str]:
    """`a/` and `a/b/`, for `a/b/c` and for `a/b/`."""
    end = 0
    while end := name.find("/", end) + 1:
        yield name[:end]


async def _read_config(checkout: Checkout) -> dict[str, str]:
    listing = await dataclasses.replace(checkout, overrides=()).git("config", "-z", "--list")
    entries = (entry.partition("\n") for entry in split_names(listing))
    return {key: value if has_value else "true" for key, has_value, value in entries}


class GitSettings:
    def __init__(self, checkout: Checkout, config: dict[str, str]) -> None:
        self._checkout, self._config = checkout, config
        self.changed_filters: set[str] = set()
        env = settings.environment()
        home = env.get("HOME", "")
        usual = f"{env.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/ignore"
        named = config.get("core.excludesfile", usual)
        named = home + named[1:] if named.startswith("~/") else named
        files = (checkout.path / named, checkout.common_dir / "info/exclude")
        self._excludes = b"\n".join(map(_content, files))

    @classmethod
    async def of(cls, checkout: Checkout) -> GitSettings:
        return cls(checkout, await _read_config(checkout))

    async def pinned(self) -> Checkout:
        """The checkout, where git runs no program that has since been put in its config."""
        then, now = self._config, await _read_config(self._checkout)
        changed = {key for key in {*then, *now} if then.get(key) != now.get(key)}
        filters = {key for key in changed if key.startswith("filter.")}
        self.changed_filters |= filters
        pins = {k: then.get(k, _DEFAULTS.get(k, "")) for k in filters | (changed & {*_DEFAULTS})}
        if changed:  # git fetches a missing object from a promisor remote, through a program.
            transports = (k for k in now if k.startswith("protocol.") and k.endswith(".allow"))
            pins |= dict.fromkeys(("protocol.allow", *transports), "never")
        if odd := [key for key in pins if "=" in key]:
            raise ConfigError(f"git's config now has {odd[0]!r}, which cannot be turned off")
        overrides = tuple(f"{key}={value}" for key, value in pins.items())
        return dataclasses.replace(self._checkout, overrides=overrides)

    async def newly_ignored(
        self, index: Index, tree: str, ignored: Sequence[str], is_excluded: Callable[[str], bool]
    ) -> list[str]:
        """The files among `ignored` that neither the old rules nor those of `tree` would ignore."""
        found = await self._not_ignored(index.checkout, tree, ignored, is_excluded)
        if not (folders := [name for name in found if name.endswith("/")]):
            return found
        pathspecs = (f":(literal){name}" for name in folders)
        inside = split_names(await index.git("ls-files", "-z", "--others", "--", *pathspecs))
        files = [name for name in found if not name.endswith("/")]
        return files + await self._not_ignored(index.checkout, tree, inside, is_excluded)

    async def _not_ignored(
        self,
        checkout: Checkout,
        tree: str,
        names: Sequence[str],
        is_excluded: Callable[[str], bool],
    ) -> list[str]:
        names = [name for name in names if not (is_generated(name) or is_excluded(name))]
        folders = {folder for name in names for folder in folders_of(name)}
        generated = {folder for folder in folders if is_generated_folder(checkout.path / folder)}
        if not (names := [name for name in names if generated.isdisjoint(folders_of(name))]):
            return []
        files = [f"{folder}.gitignore" for folder in ("", *folders) if "\n" not in folder]
        blobs = await checkout.read_blobs([f"{tree}:{name}" for name in files])
        rules = {
            name: _content(checkout.path / name) if is_excluded(name) else blob
            for name, blob in zip(files, blobs, strict=True)
        }
        matched = await self._matched(rules, names)
        return [name for name in names if f"./{name}" not in matched]

    async def _matched(self, rules: dict[str, bytes | None], names: Sequence[str]) -> set[str]:
        """Asks git, in an empty repository that has only these ignore files."""
        sure = f"{RESERVED_FOLDER}/.gitignore"  # check-ignore fails if nothing is ignored.
        with tempfile.TemporaryDirectory() as top:
            await git("init", "--quiet", "--template=", top)
            for name, text in (rules | {sure: b"*", ".git/excludes": self._excludes}).items():
                if text:
                    Path(top, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(top, name).write_bytes(text)
            listing = await git(
                *("-C", top, "-c", f"core.excludesFile={top}/.git/excludes"),
                *("check-ignore", "--no-index", "-z", "--stdin"),
                stdin="".join(f"./{name}\0" for name in (sure, *names)),
            )
        return set(split_names(listing))


def _content(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return read_regular(path)
    return b""
