"""The ADK Runner behind the console and the HTTP servers.

An ADK agent can end a turn without an answer and without raising. This is what follows:

- A request for input or confirmation is a `no_answer` error under `--input` and `mcp`. The console
  asks the user, an A2A task needs input, and the API has the request among its events.
- A request for a credential, or a call of a long-running tool, is treated in the same way, except
  that the console prints a `Failed:` line.
- A model's reply that was cut or blocked is a `truncated` or a `refusal` failure. That holds even
  if a later step answers, unless the same agent tried again or the reply went to a model that had
  called it as a tool.
- An error event is a failure, unless a later step answers that did not only run beside it.
- Silence is a failure, except that the API gives the events with no answer.

A client that disconnects from `/run` or `/run_sse` ends its own turn, and so does one that cancels
an MCP call or an A2A task. An A2A task outlives its connection.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from weakref import WeakValueDictionary

from google.adk.artifacts import InMemoryArtifactService
from google.adk.auth.credential_service.in_memory_credential_service import (
    InMemoryCredentialService,
)
from google.adk.events import Event
from google.adk.memory import InMemoryMemoryService
from google.adk.runners import Runner
from google.genai import types

from ..adk import overrides, paused_runs
from ..adk.apps import AgentLike, as_app, as_exec_errors, timeout_error, turn_timeout
from ..adk.turn_tracker import TurnTracker
from ..contract.files import existing_directory
from ..errors import ExecError, RunError
from . import sessions

log = logging.getLogger(__package__)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """These options over any in force, checked now so that a mistake shows at start-up."""
    with overrides.overriding(**options):
        checked = dict(overrides.current.get())
    if "run_dir" in checked:
        checked["run_dir"] = existing_directory(checked["run_dir"])
    return checked


class ServedRunner(Runner):
    """Applies the server's options to each turn, names every failure, and can end all turns."""

    needs_answer = False
    """Whether a turn with no answer has failed. A client of ADK's API may want only state."""

    def __init__(
        self, agent: AgentLike, session_db: str | None, options: Mapping[str, Any]
    ) -> None:
        self._options = checked_options(options)
        self._session_db = session_db
        self._timeouts: set[asyncio.Timeout] = set()
        self._session_locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = (
            WeakValueDictionary()
        )
        self._is_stopping = False
        with overrides.overriding(**self._options):
            self.served = as_app(agent)
        super().__init__(
            app=self.served,
            session_service=sessions.session_service(session_db),
            artifact_service=InMemoryArtifactService(),
            memory_service=InMemoryMemoryService(),
            credential_service=InMemoryCredentialService(),
            auto_create_session=True,
        )

    async def check_sessions(self) -> None:
        """ADK connects on first use, which would leave a bad URI for a client to find."""
        with sessions.as_config_errors(self._session_db):
            try:
                await self.session_service.list_sessions(app_name=self.app_name, user_id="nobody")
            except Exception:
                # aiosqlite's thread prints a traceback if the loop closes before it has ended.
                await asyncio.sleep(0.2)
                raise

    async def unanswered(self, user_id: str, session_id: str) -> list[types.FunctionCall]:
        """The calls at which a stored session's last invocation has paused."""
        session = await self.session_service.get_session(
            app_name=self.app_name, user_id=user_id, session_id=session_id
        )
        events, tracker = session.events if session else [], TurnTracker(self.app_name)
        answered = {r.id for e in events if e.author == "user" for r in e.get_function_responses()}
        for event in events:
            if event.invocation_id == events[-1].invocation_id:
                tracker.observe(event)
        return [call for call in tracker.waiting if call.id not in answered]

    def run_async(self, **request: Any) -> AsyncGenerator[Event, None]:
        return self._turn(self._run_in_order(request), turn_timeout(self.served, self._options))

    def run_live(self, **request: Any) -> AsyncGenerator[Event, None]:
        return self._turn(super().run_live(**request), None)

    def stop(self) -> None:
        """Fail every turn, now and from now on, so that its client is told why."""
        self._is_stopping = True
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)

    async def close(self) -> None:
        await paused_runs.end_all(service=self.session_service)
        await super().close()  # type: ignore[no-untyped-call,unused-ignore]
        if close_database := getattr(self.session_service, "close", None):
            await close_database()

    async def _run_in_order(self, request: Mapping[str, Any]) -> AsyncGenerator[Event, None]:
        """One turn at a time in a session: ADK fails a turn if another writes to its session."""
        lock = self._session_locks.setdefault(
            (request["user_id"], request["session_id"]), asyncio.Lock()
        )
        tracker = TurnTracker(self.app_name)
        async with lock, contextlib.aclosing(super().run_async(**request)) as events:
            async for event in events:
                tracker.observe(event)
                yield event
        if not ((abort := request.get("abort_signal")) and abort.is_set()):
            tracker.check(needs_answer=self.needs_answer)

    async def _turn(
        self, events: AsyncGenerator[Event, None], seconds: float | None
    ) -> AsyncGenerator[Event, None]:
        deadline = seconds and asyncio.get_running_loop().time() + seconds
        try:
            async with contextlib.aclosing(events):
                while not self._is_stopping:
                    try:
                        event = await self._next(events, deadline)
                    except TimeoutError:
                        if self._is_stopping:
                            break
                        raise timeout_error(self.served, seconds) from None
                    if event is None:
                        return
                    yield event
            raise RunError(f"{self.app_name} was stopped, because its server is shutting down")
        except ExecError as error:
            log.info("A turn failed: %s", error)
            raise

    async def _next(
        self, events: AsyncGenerator[Event, None], deadline: float | None
    ) -> Event | None:
        # Entered for each step, because neither a timeout nor a context may span a yield.
        async with asyncio.timeout_at(deadline) as timeout:
            self._timeouts.add(timeout)
            try:
                with overrides.overriding(**self._options), as_exec_errors(self.served):
                    return await anext(events, None)
            finally:
                self._timeouts.discard(timeout)
