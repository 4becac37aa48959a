"""Files in the database: each object once, and a manifest of the objects of each upload."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ... import settings
from ...changes import objects as git_objects
from ...changes.checkout import Checkout
from ...errors import ConfigError, DatabaseError
from ...limits import MB
from ..database import Database, metadata

objects = sa.Table(
    "adk_exec_objects",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
manifests = sa.Table(
    "adk_exec_manifests",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False, index=True),
    sa.Column("objects", sa.JSON, nullable=False),
    sa.Column("roots", sa.JSON, nullable=False),  # The commits that come without their parents.
    sa.Column("base", sa.Text),
    sa.Column("commit", sa.Text),
    sa.Column("changes", sa.JSON),  # For work that is on its way back: what its record needs.
    sa.Column("is_uncollected", sa.Boolean, nullable=False, default=False),
    sa.Column("created", sa.Float, nullable=False),
    sa.Column("recorded", sa.Float),  # When its job or its result was. Until then it is not used.
)

_DEFAULT_LIMIT_MB = 256
_CHUNK_BYTES, _CHUNK_OBJECTS = 8 * MB, 2000
_ABANDONED_SECONDS = 86400


@dataclass(frozen=True)
class Upload:
    """Files that are in the database. They count once `record` has been committed."""

    db: Database
    manifest: str | None = None

    def record(self, connection: sa.Connection) -> None:
        if self.manifest:
            ours = manifests.update().where(manifests.c.id == self.manifest)
            connection.execute(ours.values(recorded=self.db.now))


def check_size(size: int, subject: str, advice: str) -> None:
    variable, text = settings.setting("TRANSFER_MB") or ("", str(_DEFAULT_LIMIT_MB))
    if not (text.isascii() and text.isdigit()):
        raise ConfigError(f"{variable} must be a whole number of megabytes")
    if size > int(text) * MB:
        raise ConfigError(
            f"{subject} come to {size / MB:,.1f} MB, and at most {text} MB travel between "
            f"machines; {advice}, or raise ADK_EXEC_TRANSFER_MB"
        )


async def upload(
    db: Database,
    owner: str,
    checkout: Checkout | None,
    sizes: Mapping[str, int],
    files: Mapping[str, bytes],
    **columns: Any,
) -> Upload:
    """Store those of the git objects in `sizes`, and of the `files`, that the database lacks."""
    from sqlalchemy.dialects.postgresql import insert

    id, listed = os.urandom(8).hex(), [*sizes, *files]
    row = {"id": id, "owner": owner, "objects": listed, "roots": [], "created": db.now} | columns

    async def store(statement: sa.Executable, rows: list[dict[str, Any]] | None = None) -> None:
        await db.arun(lambda connection: connection.execute(statement, rows).close())

    # The manifest first, as it keeps the objects that are already there from being deleted.
    await store(insert(manifests).values(row).on_conflict_do_nothing())
    found = await db.arows(sa.select(objects.c.id).where(_is_among(listed)))
    present, adding = {row.id for row in found}, insert(objects).on_conflict_do_nothing()
    for name in files.keys() - present:
        await store(adding, [{"id": name, "data": files[name]}])
    # Sorted, so that two uploads of the same objects cannot deadlock.
    for chunk in _chunks({name: sizes[name] for name in sorted(sizes.keys() - present)}):
        assert checkout
        entries = await git_objects.read_packed(checkout, chunk)
        await store(adding, [{"id": name, "data": data} for name, data in entries.items()])
    return Upload(db, id)


async def download(db: Database, ids: Sequence[str]) -> AsyncIterator[list[bytes]]:
    """The data of these objects, a few megabytes at a time."""
    lengths = sa.select(objects.c.id, sa.func.length(objects.c.data)).where(_is_among(ids))
    if len(sizes := dict(await db.arows(lengths))) < len(ids):
        raise DatabaseError("the job's files are no longer in the database")
    for chunk in _chunks(sizes):
        rows = await db.arows(sa.select(objects.c.data).where(_is_among(chunk)))
        yield [row.data for row in rows]


async def fetch(db: Database, checkout: Checkout, which: sa.ColumnElement[bool]) -> list[str]:
    """Give the repository the git objects of these manifests that it lacks. Returns their roots."""
    rows = await db.arows(sa.select(manifests.c.objects, manifests.c.roots).where(which))
    wanted = {id for row in rows for id in row.objects if not id.startswith("file-")}
    if missing := wanted - (await git_objects.sizes(checkout, wanted)).keys():
        async for entries in download(db, [*missing]):
            await git_objects.write_packed(checkout, entries)
    return sorted({root for row in rows for root in row.roots})


async def delete(db: Database, which: sa.ColumnElement[bool]) -> None:
    """Delete these manifests, and then the objects that no other one lists."""
    is_abandoned = manifests.c.recorded.is_(None) & (
        manifests.c.created < db.now - _ABANDONED_SECONDS
    )
    listed = sa.select(sa.func.json_array_elements_text(manifests.c.objects))
    unlisted = sa.except_(sa.select(objects.c.id), listed)

    def sweep(connection: sa.Connection) -> None:
        # An upload that began now would count on objects that we are about to delete.
        connection.execute(sa.text(f"LOCK TABLE {manifests.name} IN SHARE ROW EXCLUSIVE MODE"))
        if connection.execute(manifests.delete().where(which | is_abandoned)).rowcount:
            connection.execute(objects.delete().where(objects.c.id.in_(unlisted)))

    await db.arun(sweep)


def _is_among(ids: Sequence[str]) -> sa.ColumnElement[bool]:
    # One parameter, as a statement takes only 65,535.
    return objects.c.id == sa.any_(sa.literal(list(ids), sa.ARRAY(sa.Text)))


def _chunks(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    chunk: list[str] = []
    total = 0
    for id, size in sizes.items():
        if chunk and (total + size > _CHUNK_BYTES or len(chunk) == _CHUNK_OBJECTS):
            yield chunk
            chunk, total = [], 0
        chunk.append(id)
        total += size
    if chunk:
        yield chunk
