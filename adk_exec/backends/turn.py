"""What a backend is asked to do, and what it reports back."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._sync import in_daemon_thread
from ..errors import LimitError, RunError
from ..frozen import frozen
from ..host import PermissionRequest
from ..limits import DOCUMENT_BYTES, MB
from ..options import Allow, Options
from ..results import Denial
from ..usage import Charge

NATIVE_ROUTE = "native"
"""The billing route on which we leave the CLI's authentication alone."""
SUBSCRIPTION_ROUTE = "subscription"


@frozen
class Turn:
    prompt: str
    options: Options
    run_dir: Path
    scratch: Path
    """A private folder for the backend's own files, removed after the run."""
    env: Mapping[str, str] = field(repr=False)
    session_id: str | None = None
    """The CLI's session to continue."""
    schema: dict[str, Any] | None = None
    """For the CLI's own structured output, already in its dialect."""
    is_verbatim: bool = False
    """The CLI must not expand `@path` or run `/command` in this prompt."""
    readable: Path | None = None
    """A folder outside the run directory with files that the prompt names."""
    tool_server: tuple[str, ...] | None = None
    """The command of the stdio MCP server that has the lent tools."""
    route: str = NATIVE_ROUTE
    is_warm: bool = False

    @property
    def allow(self) -> Allow:
        return self.options.allow or "edit"

    @property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home()).resolve()

    async def is_approved(self, request: PermissionRequest) -> bool:
        """Ask `on_permission`. Anything but True denies, and so does an exception."""
        decide = self.options.on_permission
        try:
            # In a thread, because it may wait for a person.
            verdict = await in_daemon_thread(decide, request) if decide else False
            return (await verdict if inspect.isawaitable(verdict) else verdict) is True
        except Exception:
            import logging

            logging.getLogger("adk_exec").exception("on_permission raised, so the call is denied")
            return False


@frozen
class Failure:
    """A CLI's own terminal error. Never make one from the model's or a tool's text."""

    error: type[RunError]
    message: str
    ends_subscription: str | None = None
    """Why a subscription cannot serve this turn, though a paid route could."""
    blames_schema: bool = False
    """The provider or the CLI refused the native schema, so an attempt without it may work."""
    spoils_session: bool = False
    """Every later turn in this session would fail too, so the next must start a new one."""


@dataclass
class Report:
    """Filled in as the turn goes, so that it holds what there was if the turn is cut short."""

    session_id: str | None = None
    began: bool = False
    """The CLI has spoken its protocol."""
    ended: bool = False
    """The CLI has said that the turn is over, well or badly."""
    abandoned: bool = False
    """Going on is pointless: end the process now."""
    worked: bool = False
    """A tool was called, so the prompt must not be replayed."""
    lost_a_line: bool = False
    failure: Failure | None = None
    charges: list[Charge] = field(default_factory=list)
    denials: list[Denial] = field(default_factory=list)
    _pieces: list[str] | None = None
    _length: int = 0

    @property
    def message(self) -> str | None:
        """What the agent has said since its last tool call."""
        return None if self._pieces is None else "".join(self._pieces)

    @message.setter
    def message(self, text: str | None) -> None:
        self._pieces, self._length = None, 0
        if text is not None:
            self.extend_message(text)

    def extend_message(self, piece: str) -> None:
        self._length += len(piece)
        if self._length > DOCUMENT_BYTES:
            too_long = f"its answer is larger than the limit of {DOCUMENT_BYTES // MB} MB"
            self.abandon(Failure(LimitError, too_long))
        elif self._pieces is None:
            self._pieces = [piece]
        else:
            self._pieces.append(piece)

    def fail(self, failure: Failure) -> None:
        self.failure, self.ended, self.message = failure, True, None

    def abandon(self, failure: Failure) -> None:
        self.fail(failure)
        self.abandoned = True
