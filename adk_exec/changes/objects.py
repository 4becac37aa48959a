"""Taking git's objects out of one repository, and putting them into another."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import struct
import zlib
from collections.abc import Collection, Iterable, Sequence

from .._sync import in_thread
from ..errors import ConfigError
from .checkout import Checkout, split_names

_PACK_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3, b"tag": 4}
_FEWEST_FOR_A_PACK = 100  # As git's own fetch has it.


async def needed_for(
    checkout: Checkout, commit: str, since: str, *, is_known: bool
) -> tuple[list[str], list[str]]:
    """The objects of the commits from `since` to `commit`, and which commits lack their parents.

    If the receiver has `since`, it `is_known`, and its objects are left out.
    """
    commits = await checkout.git("rev-list", "--boundary", commit, "--not", since, "--")
    boundary = {since, *(line[1:] for line in commits.split() if line.startswith("-"))}
    roots = sorted(boundary - {since} if is_known else boundary)
    listing = ("rev-list", "--objects", "--no-object-names")
    ids = (await checkout.git(*listing, commit, "--not", since, "--")).split()
    if roots:
        ids += (await checkout.git(*listing, "--no-walk", *roots, "--")).split()
    return list(dict.fromkeys(ids)), roots


async def sizes(checkout: Checkout, ids: Iterable[str]) -> dict[str, int]:
    """The size of each of these that the repository has."""
    query = ("cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize)")
    lines = map(str.split, (await checkout.git(*query, stdin=_lines(ids))).splitlines())
    return {id: int(size) for id, size in lines if size.isdigit()}


async def read_packed(checkout: Checkout, ids: Sequence[str]) -> dict[str, bytes]:
    """Each object as an entry of a pack, which is compressed."""
    listing = await checkout.git("cat-file", "--buffer", "--batch", stdin=_lines(ids))

    def pack() -> dict[str, bytes]:
        data, entries = io.BytesIO(os.fsencode(listing)), {}
        for id in ids:
            _, kind, size = data.readline().split()
            content = data.read(int(size) + 1)[: int(size)]
            entries[id] = _entry_header(_PACK_TYPES[kind], int(size)) + zlib.compress(content)
        return entries

    return await in_thread(pack)


async def write_packed(checkout: Checkout, entries: Collection[bytes]) -> None:
    """git works out each object's id from its content, so a damaged one stays missing."""
    pack = b"".join([b"PACK", struct.pack(">II", 2, len(entries)), *entries])
    algorithm = await checkout.git("rev-parse", "--show-object-format")
    pack += hashlib.new(algorithm, pack, usedforsecurity=False).digest()
    is_few = len(entries) < _FEWEST_FOR_A_PACK
    command = ("unpack-objects", "-q") if is_few else ("index-pack", "--stdin")
    await checkout.git(*command, stdin=os.fsdecode(pack))


async def require_whole(checkout: Checkout, commit: str) -> None:
    """Raises ConfigError if any object of the commit or of its history is missing."""
    await checkout.git("rev-list", "--objects", "--quiet", commit, "--not", "--all", "--")


async def filters_of(checkout: Checkout, commit: str) -> list[str]:
    """The filters, such as Git LFS, without which the commit's files are not the user's."""
    keys: list[str] = []
    with contextlib.suppress(ConfigError):  # It fails if there is none.
        keys = split_names(
            await checkout.git("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        )
    if not keys:
        return []
    names = await checkout.git("ls-tree", "-r", "-z", "--name-only", commit)
    used = split_names(await checkout.git("check-attr", "-z", "--stdin", "filter", stdin=names))
    configured = {key.partition(".")[2].rpartition(".")[0] for key in keys}
    return sorted(configured & {*used[2::3]})


def _entry_header(kind: int, size: int) -> bytes:
    """The type and four bits of the size, then seven bits a byte. A set top bit means more."""
    header, size = [kind << 4 | size & 0x0F], size >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)


def _lines(ids: Iterable[str]) -> str:
    return "".join(f"{id}\n" for id in ids)
