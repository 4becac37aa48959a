"""Who asked for a run."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from contextvars import ContextVar

from ..frozen import frozen


@frozen
class Origin:
    """Who asked for a run."""

    via: str = "python"
    """One of python, command, adk, batch, cron and team."""
    job: str | None = None
    """The name of the batch, the cron job or the team's run, or one that you gave."""
    item: str | None = None
    """A batch item's index, a cron execution's number, or a node's name."""
    agent: str | None = None
    """The name of the ADK agent."""
    sender: str | None = None
    """The node that sent a team's message."""
    app: str | None = None
    """This and the next three are ADK's."""
    user_id: str | None = None
    session_id: str | None = None
    invocation_id: str | None = None

    def to_json(self) -> dict[str, str]:
        return {name: str(value) for name, value in vars(self).items() if value is not None}


current: ContextVar[Origin] = ContextVar("origin", default=Origin())  # noqa: B039 - it is frozen


@contextlib.contextmanager
def asked_by(**fields: str | None) -> Iterator[None]:
    """Say who asks for the runs that start in the block.

        with history.asked_by(job="nightly"):
            runner.run("Update the dependencies")

    The keywords are fields of `Origin`.
    """
    token = current.set(dataclasses.replace(current.get(), **fields))  # type: ignore[arg-type]
    try:
        yield
    finally:
        current.reset(token)
