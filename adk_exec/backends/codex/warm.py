"""Turns on one kept `codex app-server`."""

from __future__ import annotations

import dataclasses
import re
import uuid
from collections.abc import Iterable
from pathlib import Path

from ...errors import AuthError, ContextLimitError, CrashError
from ...events import Event
from ...host import TOOL_SECONDS
from ...options import Options
from ...process import Command
from ...protocols import jsonrpc
from ...protocols.connection import Connection, ProcessExited
from ...protocols.json_lines import Record, dict_at
from ...protocols.jsonrpc import RpcError
from ..turn import Failure, Steer, Turn
from . import approvals, equipment, errors, protocol, release
from .oneshot import Codex
from .rules import allowing_file
from .settings import SHARED_FLAGS, codex_home, overrides
from .warm_parser import AppServerParser, turn_of


class WarmCodex(Codex):
    parser_type = AppServerParser
    parser: AppServerParser
    connection: Connection
    is_live = True
    most_conversations = 200

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._held: list[Record] = []
        """What came before we knew which turn is ours."""
        self._questions = approvals.Questions(turn, self.parser.note_declined)
        self._is_asking = approvals.is_asking(turn)
        self._has_profile = self._is_asking and turn.allow == "edit"
        self._steers: dict[str, Steer] = {}
        self._recorded: list[Steer] = []
        """Those that are in the thread, and so in each later request."""
        self._has_replied = self._is_interrupted = self._opens_thread = False

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        """The app server has neither `--profile` nor `--ignore-rules`, nor exec's other flags."""
        if options.profile:
            return "its app server takes no profile"
        home = codex_home(options.environment())
        if options.allow == "read-only":
            if rules := next(home.glob("rules/*.rules"), None):
                return f"its app server cannot ignore {rules}, as read-only must"
        elif options.on_permission and options.allow != "none" and (rules := allowing_file(home)):
            return f"{rules} lets commands run unasked; move its rules to allowed_commands"
        for word in (options.cmd or ())[1:]:
            if word == "exec" or word.startswith("-"):
                return f"its app server cannot take the {word} in cmd"
        words = iter(options.extra_args or ())
        for word in words:
            if not (word.partition("=")[0] in SHARED_FLAGS and ("=" in word or next(words, None))):
                return f"its app server cannot take the {word.partition('=')[0]} in extra_args"
        return None

    @classmethod
    def can_be_pooled(cls, options: Options) -> bool:
        return True

    @classmethod
    def can_be_shared(cls, options: Options) -> bool:
        return options.allow == "none"

    @staticmethod
    def conversation_of(record: Record) -> object:
        about = dict_at(record, "params") or dict_at(record, "result")
        return about.get("threadId") or dict_at(about, "thread").get("id")

    @staticmethod
    async def end_conversation(connection: Connection) -> bool:
        return await release.release(connection)

    def restart_key(self) -> object:
        return tuple(overrides(self.turn)), self.turn.tool_server

    def command(self) -> Command:
        approvals.check_repository(self.turn)
        # With it, a steer stops the wait for a tool, and drops a reply along with its usage.
        settings: Record = {"features.instant_interrupt": False}
        settings |= release.SETTINGS if self.turn.is_pooled else {}
        if equipment.asks_caller(self.turn):
            # Or a script that waits for an answer goes back to the model without its output.
            settings["features.code_mode.default_exec_yield_time_ms"] = 7 * TOOL_SECONDS * 1000
        command = protocol.command(self.turn, self.arguments("app-server"), settings)
        argv = self.final_argv(command.argv)
        # With no tools it only waits for the network, and each worker thread holds memory.
        env = {"TOKIO_WORKER_THREADS": "1"} if self.turn.is_shared else {}
        env = {name: value for name, value in env.items() if name not in self.turn.env}
        return dataclasses.replace(
            command, argv=argv, env={**env, **command.env}, cleanup=self.cleanup()
        )

    async def run_turn(self, connection: Connection) -> None:
        report, parser = self.report, self.parser
        if self.abandon_without_catalog():
            return
        self._opens_thread = connection.is_new or not self.turn.session_id
        if self._opens_thread:
            connection.memory["transcript"] = parser.transcript
        parser.begin(connection.memory["transcript"])
        self.has_turn_begun = connection.is_new
        try:
            if self._opens_thread:
                await self._open_thread(connection)
            self._questions.sandbox = connection.memory["sandbox"]
            await self._start_turn(connection)
        except protocol.LoginError as error:
            report.abandon(Failure(AuthError, str(error)))
        except RpcError as error:
            is_too_long = re.search(errors.INPUT_TOO_LARGE, str(error))
            message = equipment.without_addresses(str(error), self.turn)
            report.abandon(Failure(ContextLimitError if is_too_long else CrashError, message))
        try:
            await connection.read_until(lambda: report.has_ended)
        finally:
            self._questions.close()
        if report.has_ended and not report.ends_process:
            connection.memory.pop(release.OPEN_TURN, None)
        if self._is_interrupted:
            self._mark_recorded(is_delivered=True)
        await self.finish(connection)
        if report.failure and report.failure.spoils_session:
            self._mark_recorded(is_delivered=False)
        if report.has_ended and not report.ends_process:
            await self._tidy(connection)
        # Ending the process is what stops a command or a sub-agent that the turn left running.
        report.ends_process |= bool(parser.open_calls) or parser.has_delegated

    async def _open_thread(self, connection: Connection) -> None:
        turn = self.turn
        earlier = connection.memory.get(release.THREAD)
        if connection.is_new:
            await protocol.initialize(connection, turn)
        elif not await self.end_conversation(connection):
            raise RpcError("it did not close its last thread")
        if turn.is_shared:
            connection.cleanup.push_async_callback(self.end_conversation, connection)
        own: Record = {}
        resets_roots = self.parser.transcript.has_more_roots
        if (
            self._has_profile
            or resets_roots
            or turn.extra_dirs
            or (turn.options.append_system_prompt and not turn.has_short_prompt)
        ):
            own = dict_at(await protocol.read_config(connection, turn), "config")
        in_force = equipment.in_force(own)
        config = equipment.secret_settings(turn) | equipment.additions(turn, in_force)
        config |= await self.own_prompt_settings()
        if turn.allow == "none":  # The user may have added a server since the process started.
            from . import no_tools

            config |= no_tools.disabled_servers(turn)
        # Storing it is a third of an item's time. Only a plain answer needs the transcript.
        is_unsaved = turn.may_stay_unsaved and turn.schema is not None
        given: Record = {"config": config} | ({"ephemeral": True} if is_unsaved else {})
        roots = (in_force | config)[equipment.ROOTS]
        if resets_roots:  # Or it would keep the folders of its earlier turns.
            given["runtimeWorkspaceRoots"] = [str(turn.run_dir), *roots]
        if self._is_asking:
            given |= {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
        if self._has_profile:
            sandbox = dict_at(own, "sandbox_workspace_write")
            config[f"permissions.{approvals.PROFILE}"] = approvals.profile(sandbox, roots)
            given |= {"sandbox": None, "permissions": approvals.PROFILE}
        opened = await protocol.open_thread(connection, turn, **given)
        thread, about = protocol.id_of(opened), dict_at(opened, "thread")
        if not turn.session_id:
            if thread == earlier or about.get("turns"):
                raise RpcError("it did not start a new thread")
            if isinstance(path := about.get("path"), str) and not turn.options.is_remote:
                self.parser.transcript.new_path = Path(path)
        if is_unsaved:
            self.parser.transcript.do_without(opened.get("model"), opened.get("modelProvider"))
        self.report.session_id = connection.memory[release.THREAD] = thread
        connection.memory["sandbox"] = dict_at(opened, "sandbox")
        if text := self.new_instructions():
            await protocol.instruct(connection, thread, text)

    async def _start_turn(self, connection: Connection) -> None:
        thread, parser = str(self.report.session_id), self.parser
        for event in parser.thread_started(thread):
            await connection.emit(event)
        images = ({"type": "localImage", "path": str(image.path)} for image in self.turn.images)
        turn = {
            "input": [{"type": "text", "text": self.prompt()}, *images],
            "outputSchema": self.turn.schema,
            "permissions": approvals.PROFILE if self._has_profile else None,
        }
        connection.memory[release.OPEN_TURN] = ""
        started = await jsonrpc.call(connection, "turn/start", threadId=thread, **turn)
        if not (turn_id := dict_at(started, "turn").get("id")):
            raise RpcError("it started a turn with no id")
        parser.turn_id, self.has_turn_begun = turn_id, True
        connection.memory[release.OPEN_TURN] = turn_id
        self.report.start()
        for record in self._held:
            for event in parser.events(record, self.translate):
                await connection.emit(event)

    async def _tidy(self, connection: Connection) -> None:
        thread = self.report.session_id
        try:
            if self._is_interrupted:  # Its commands outlive the turn.
                await jsonrpc.call(connection, "thread/backgroundTerminals/clean", threadId=thread)
                self.parser.open_calls.clear()
            if self._has_profile and not self.parser.open_calls:
                # The thread saves its name, and the user's own `codex resume` would not find it.
                usual = {"threadId": thread, "permissions": ":workspace"}
                await jsonrpc.call(connection, "thread/settings/update", **usual)
        except (RpcError, ProcessExited):
            self.report.ends_process = True

    async def steer(self, steer: Steer) -> None:
        """Codex refuses one that is too late, and drops those that wait when it is interrupted."""
        if self.report.has_ended:
            return
        self._steers[name := str(uuid.uuid4())] = steer
        jsonrpc.send(
            self.connection,
            "turn/steer",
            threadId=self.report.session_id,
            expectedTurnId=self.parser.turn_id,
            clientUserMessageId=name,
            input=[{"type": "text", "text": steer.text}],
        )

    async def interrupt(self) -> None:
        self._questions.close()
        if not self.report.has_ended:
            self._is_interrupted = True
            where = {"threadId": self.report.session_id, "turnId": self.parser.turn_id}
            jsonrpc.send(self.connection, "turn/interrupt", **where)

    async def revert(self, turn_id: str, connection: Connection) -> None:
        try:
            await protocol.revert(connection, self.report.session_id, turn_id)
            self._mark_recorded(is_delivered=False)
        finally:  # The transcript goes on in another file, which the next process will find.
            self.report.ends_process = True

    def translate(self, record: Record) -> Iterable[Event]:
        parser = self.parser
        match record:
            case {"id": _, "method": method} if not (
                self._is_asking and method in approvals.METHODS
            ):
                jsonrpc.refuse(self.connection, record)
            case {"method": str(), "params": dict(params)} if not parser.turn_id:
                if self._opens_thread or turn_of(params) or "id" in record:
                    self._held.append(record)
            case {"id": _, "params": dict(params)}:
                is_own = params.get("threadId") == self.report.session_id
                is_stale = is_own and not parser.is_ours(params)
                self._questions.answer(self.connection, record, is_stale=is_stale)
            case {"method": str(method), "params": dict(params)}:
                self._questions.note(method, params)
                if parser.is_ours(params) and not self.report.has_ended:
                    self._note_progress(method, params)
                    yield from super().translate(record)

    def _note_progress(self, method: str, params: Record) -> None:
        # Not sooner, or an interrupt could come before the thread has the prompt.
        if method in ("item/started", "hook/started"):
            self.prompt_taken.set()
        item = dict_at(params, "item")
        if method == "item/completed" and item.get("type") == "userMessage":
            steer = self._steers.get(item.get("clientId", ""))
            self._recorded += [steer] if steer else self.turn.steers
            self.report.message = None  # Only what is said after a steer is the answer.
        self._has_replied |= method == "item/completed" and item.get("type") == "agentMessage"
        # A new thread that fails before any reply is dropped, with the steers in it.
        if self.turn.session_id or self._has_replied or self.report.called_a_tool:
            self._mark_recorded(is_delivered=True)

    def _mark_recorded(self, *, is_delivered: bool) -> None:
        for steer in self._recorded:
            steer.is_delivered = is_delivered
