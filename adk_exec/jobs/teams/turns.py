"""One turn of a node, in the foreground or in a worker: its options, its log and its outcome."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

from ... import settings, tmux
from ..._sync import call_and_await
from ...errors import ExecError, RunError
from ...events import Event, Fallback, Started, Text, ToolCall
from ...history import asked_by
from ...history.tui_turn import TuiTurn
from ...options import Options
from ...results import Result
from ...runner import ExecRunner, Invocation
from .. import stored, transfer
from ..database import Database, Row
from ..leases import with_host
from . import mailbox
from .api import NODE_VARIABLE, RUN_VARIABLE, Caller
from .lead_access import team_access
from .log import link_log, log_path
from .membership import tmux_name


def in_its_session(options: Options, node: Row) -> Options:
    is_ours = node.coordination == "session" and not (options.session or options.resume)
    return options.updated(resume=node.session) if is_ours else options


class NodeTurn:
    def __init__(self, db: Database, node: Row, message: Row) -> None:
        self._db, self._node, self._masker = db, node, stored.masker(node.job)
        self._log, self._run_id = log_path(node.run, node.name), ""
        self._origin = {"via": "team", "job": node.run, "item": node.name, "sender": message.sender}
        self._started_session: str | None = None
        self._has_fallen_back = False
        self.outcome: dict[str, Any] = {}
        """Keywords for `transactions.record_outcome`."""

    @property
    def has_ended(self) -> bool:
        return bool(self.outcome.keys() & {"reply", "error"})

    async def run(
        self,
        caller: Caller,
        options: Options,
        task: Invocation | str,
        files: transfer.JobFiles | None = None,
    ) -> Result:
        node, user_callback = self._node, options.on_event

        async def on_event(event: Event) -> None:
            self._on_event(event)
            if user_callback:
                await call_and_await(user_callback, event)

        options = in_its_session(options, node)
        async with contextlib.AsyncExitStack() as stack:
            added = (
                await stack.enter_async_context(team_access(caller, options)) if node.leads else {}
            )
            if isinstance(task, Invocation) and task.system_prompt:  # It would replace ours.
                options = options.updated(prompt=task.system_prompt)
                task = dataclasses.replace(task, system_prompt=None)
            prompt = "\n\n".join(filter(None, [added.get("prompt"), options.prompt]))
            env = self._variables(options) | added.get("env", {})
            ours = {"prompt": prompt or None, "env": env, "on_event": on_event}
            keywords = options.given() | added | ours
            stack.enter_context(asked_by(**self._origin))
            if files:
                result = await files.run(keywords, lambda runner, _: runner.arun(task))
            else:
                result = await ExecRunner(**keywords).arun(task)
        self._remember_session(result.session_id)
        self.outcome["reply"] = stored.storable(result.output_json or result.final_message)
        self.outcome["usage"] = result.usage
        return result

    async def run_in_tmux(self, options: Options, prompt: str) -> None:
        name = tmux_name(self._node.run, self._node.name)
        given = options.updated(session=name, env=self._variables(options)).given()
        launch = tmux.Launch(**given)
        with asked_by(**self._origin), TuiTurn(prompt, launch.options, launch.run_dir) as turn:
            self._link_log(turn.run_id)
            session = await launch.astart()
            self.outcome["session"] = session.name
            sent = await session.asend(prompt, timeout=launch.options.timeout)
            turn.reply = await session.wait_async(sent, timeout=launch.options.timeout)
        self.outcome["reply"] = stored.storable(turn.reply)

    def fail(self, error: BaseException) -> None:
        kind, text = "cancelled", "the command that ran it was stopped"
        if isinstance(error, Exception):
            kind, text = stored.kind_and_message(error)
        if isinstance(error, ExecError):
            self._link_log(error.run_id)
        if isinstance(error, RunError) and error.result:
            self.outcome["usage"] = error.result.usage
        if isinstance(error, RunError) and error.session_lost:
            self.outcome["session_lost"] = True
        message = with_host(stored.storable(self._masker.masked(text)), self._db)
        self.outcome["error"] = {"kind": kind, "message": message}

    def _link_log(self, run_id: str | None) -> None:
        if run_id and run_id != self._run_id:
            self._run_id = run_id
            link_log(self._log, run_id)

    def _variables(self, options: Options) -> dict[str, str]:
        ours = {RUN_VARIABLE: self._node.run, NODE_VARIABLE: self._node.name}
        if settings.environment().get(mailbox.VARIABLE):  # It is another node's.
            ours[mailbox.VARIABLE] = ""
        return {**(options.env or {}), **ours}

    def _on_event(self, event: Event) -> None:
        self._link_log(event.run_id)
        if isinstance(event, Fallback):
            self._has_fallen_back = True
            self.outcome["session_lost"] = event.session_lost
        elif isinstance(event, Started):
            self._started_session = event.session_id
        elif isinstance(event, Text | ToolCall):  # Only now is there something to resume.
            self._remember_session(self._started_session)

    def _remember_session(self, session: str | None) -> None:
        if session and self._node.coordination == "session" and not self._has_fallen_back:
            self.outcome["session"] = session
