"""Turns on one kept `codex app-server`, which speaks JSON-RPC in lines."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import uuid
from collections.abc import Iterable

from ...errors import AuthError, ContextLimitError, CrashError, RunError
from ...events import Event
from ...options import Options
from ...process import Capture, Child, Command
from ..base import Channel, Record
from ..turn import Failure, Turn
from . import billing, errors
from .config import SHARED_FLAGS, Config, codex_home
from .exec import SANDBOXES, Codex
from .notifications import UNWANTED, as_exec_records, in_snake_case, stop_reason
from .rollout import tokens_of

_SUB_AGENT_ITEMS = ("collabAgentToolCall", "subAgentActivity")
_METHOD_NOT_FOUND = -32601


class WarmCodex(Codex):
    _channel: Channel

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._request_id: str | None = None
        self._response: Record | None = None
        self._turn_id: str | None = None
        self._held: list[Record] = []
        """Notifications that came before we knew which turn is ours."""
        self._has_delegated = False

    @staticmethod
    def honours(options: Options) -> bool:
        """The app server has neither `--profile` nor `--ignore-rules`, nor exec's other flags."""
        if options.profile:
            return False
        home = codex_home(options.environment())
        if options.allow == "read-only" and any(home.glob("rules/*.rules")):
            return False
        if any(word == "exec" or word.startswith("-") for word in (options.cmd or ())[1:]):
            return False
        words = iter(options.extra_args or ())
        return all(
            word.partition("=")[0] in SHARED_FLAGS and ("=" in word or next(words, None))
            for word in words
        )

    def fixed_at_start(self) -> object:
        return tuple(self.settings())

    def command(self) -> Command:
        arguments = self.arguments("app-server")
        for setting in self.settings():
            arguments.add("-c", setting)
        # Last, so that no flag of the user's can have the key saved over their login.
        in_memory = ("-c", "cli_auth_credentials_store=ephemeral") if self._key else ()
        variables = billing.variables(self.turn.route, self.turn.env)
        return Command(arguments.ending_with(*in_memory), variables, cleanup=self.cleanup())

    @property
    def _key(self) -> str | None:
        """The key that `codex exec` would take from its environment. The app server does not."""
        env = {**self.turn.env, **billing.variables(self.turn.route, self.turn.env)}
        return (env.get("CODEX_API_KEY") or "").strip() or None

    async def converse(self, channel: Channel) -> None:
        self._channel = channel
        self.pick_up_transcript(channel)
        try:
            if not channel.is_new or await self._open_thread():
                await self._run_turn()
        finally:
            if not self.report.ended:
                self.report.message = None
            if not channel.is_new and self._turn_id is None:  # Old lines are no sign of life.
                self.report.began = False
        await self.settle()
        # Ending the process is what stops a command or a sub-agent that the turn left running.
        self.report.abandoned |= bool(self.open_calls) or self._has_delegated

    async def revert(self, turn_id: str) -> bool:
        # The transcript goes on in another file, which the next process will find.
        self.report.abandoned = True
        request = {"threadId": self.report.session_id, "beforeTurnId": turn_id}
        return "result" in await self._ask("thread/revert", request)

    async def _open_thread(self) -> bool:
        hello = {
            "clientInfo": {"name": "adk_exec", "version": "1"},
            "capabilities": {"experimentalApi": False, "optOutNotificationMethods": UNWANTED},
        }
        if await self._call("initialize", hello) is None:
            return False
        self._channel.send_record({"method": "initialized"})
        login = {"type": "apiKey", "apiKey": self._key}
        if self._key and await self._call("account/login/start", login, AuthError) is None:
            return False
        turn = self.turn
        thread: Record = {
            "sandbox": SANDBOXES[turn.allow],
            "approvalPolicy": "never",
            "model": self.options.model,
        }
        if turn.session_id:
            thread |= {
                "threadId": turn.session_id,
                "cwd": str(turn.run_dir),
                "excludeTurns": True,
                # Naming it also stops the thread's old model and effort from winning over ours.
                "modelProvider": Config(self.options, turn.env).provider,
            }
        # A new thread gets the process's directory. Given `cwd`, codex would trust it for good.
        opened = await self._call("thread/resume" if turn.session_id else "thread/start", thread)
        match opened:
            case {"thread": {"id": str(session)}}:
                self.report.session_id = session
                return True
            case dict():
                self.report.abandon(Failure(CrashError, "it opened a thread with no id"))
        return False

    async def _run_turn(self) -> None:
        thread = self.report.session_id
        for event in super().translate({"type": "thread.started", "thread_id": thread}):
            await self._channel.emit(event)
        prompt = [{"type": "text", "text": self.prompt()}]
        request = {"threadId": thread, "input": prompt, "outputSchema": self.turn.schema}
        await self._call("turn/start", request)
        while not self.report.ended and await self._take_line():
            pass

    async def _call(
        self, method: str, params: Record, error: type[RunError] = CrashError
    ) -> Record | None:
        """The result; None if the request was refused, or the process has ended."""
        response = await self._ask(method, params)
        if isinstance(result := response.get("result"), dict):
            return result
        if response:
            refusal = response.get("error")
            said = refusal.get("message") if isinstance(refusal, dict) else refusal
            words = str(said or f"it refused {method}")
            if re.search(errors.INPUT_TOO_LARGE, words):
                error = ContextLimitError
            self.report.abandon(Failure(error, words))
        return None

    async def _ask(self, method: str, params: Record) -> Record:
        """The response, which is empty if the process has ended."""
        self._request_id, self._response = str(uuid.uuid4()), None
        self._channel.send_record({"id": self._request_id, "method": method, "params": params})
        while self._response is None and await self._take_line():
            pass
        return self._response or {}

    async def _take_line(self) -> bool:
        if (line := await self.next_line(self._channel)) is not None:
            await self.take(line, self._channel)
        return line is not None

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"id": asked, "method": method}:  # Unanswered, it would wait for ever.
                refusal = {"code": _METHOD_NOT_FOUND, "message": f"{method} is not supported"}
                self._channel.send_record({"id": asked, "error": refusal})
            case {"id": self._request_id}:
                self._response = record
                if turn := record.get("result", {}).get("turn"):
                    self._turn_id = turn["id"]
                    for held in self._held:
                        yield from self._notified(held["method"], held["params"])
            case {"method": str(method), "params": dict(params)}:
                if self._turn_id:
                    yield from self._notified(method, params)
                elif self._channel.is_new or _turn_of(params):
                    self._held.append(record)

    def _notified(self, method: str, params: Record) -> Iterable[Event]:
        is_our_thread = params.get("threadId") in (None, self.report.session_id)
        if not is_our_thread or _turn_of(params) not in (None, self._turn_id):
            return
        if method == "thread/tokenUsage/updated":
            yield from self.catch_up(tokens_of(in_snake_case(params["tokenUsage"]["total"])))
        is_idle = method == "thread/status/changed" and params["status"]["type"] == "idle"
        if is_idle and self.report.lost_a_line and self.report.message is None:
            # The line that ends the turn repeats the answer, so it will be skipped as well.
            self.report.ended = self.report.abandoned = True
        self._has_delegated |= params.get("item", {}).get("type") in _SUB_AGENT_ITEMS
        if method == "hook/completed":
            self.hook_reason = stop_reason(params["run"]) or self.hook_reason
        is_cut = method == "turn/completed" and params["turn"]["status"] == "interrupted"
        if is_cut and self.hook_reason:
            self.report.fail(errors.blocked(self.hook_reason))
            return
        for record in as_exec_records(method, params):
            yield from super().translate(record)


async def revert_apart(turn: Turn, turn_id: str) -> bool:
    """Take a turn out of `turn`'s thread, on an app server that is started just for that."""
    flags = Config(turn.options, turn.env).shared_flags
    program = Codex.bare_program(turn.options, turn.env)
    options = dataclasses.replace(turn.options, cmd=program, extra_args=tuple(flags))
    server = WarmCodex(dataclasses.replace(turn, options=options))

    async def ignore(event: Event) -> None:
        pass

    starting = Child.start(server.command(), turn.run_dir, turn.env, Capture(), Capture())
    with contextlib.suppress(OSError):
        async with starting as child:
            server._channel = Channel(child, ignore)
            return await server._open_thread() and await server.revert(turn_id)
    return False


def _turn_of(params: Record) -> object:
    return params.get("turnId") or params.get("turn", {}).get("id")
