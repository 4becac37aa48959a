"""Turns on a kept claude, which is the one-shot command with its input left open."""

from __future__ import annotations

import uuid
from collections.abc import Iterable

from ...errors import RefusalError
from ...events import Event
from ...options import Options
from ...protocols.json_lines import Record
from ..arguments import Arguments
from ..turn import Failure, Steer, Turn
from .oneshot import BUDGET_FLAG, Claude
from .permissions import speaks_records
from .protocol import user_record
from .reset import Opening, Reset

_INTERRUPTED = "[Request interrupted by user]"
# These name one conversation, give a process its own folder, or take /clear away.
_UNPOOLED_FLAGS = (
    *("--resume", "-r", "--continue", "-c", "--session-id", "--from-pr", "--teleport"),
    *("--name", "-n", "--worktree", "-w", "--disable-slash-commands"),
)
_TOOL_FLAGS = ("--tools", "--mcp-config", "--plugin-dir", "--plugin-url", "--chrome", "--ide")


class WarmClaude(Claude):
    is_live = True

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._steers: dict[str, Steer] = {}
        self._steer_states: dict[str, str] = {}
        self._is_interrupted = self._is_ending = self._lacks_usage = False
        self._reset: Reset | None = None

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        arguments = _arguments(options)
        if not speaks_records(arguments):
            return "it has your own --input-format or --output-format"
        if options.max_cost is not None or arguments.given(BUDGET_FLAG) is not None:
            return "its cost limit counts over the process's life, and not for each turn"
        return None

    @classmethod
    def can_be_pooled(cls, options: Options) -> bool:
        return _arguments(options).given(*_UNPOOLED_FLAGS) is None

    @classmethod
    def has_shell(cls, options: Options) -> bool:
        """An MCP server counts, as it outlives /clear with whatever a call has left in it."""
        has_more_tools = options.mcp_servers or _arguments(options).given(*_TOOL_FLAGS) is not None
        return not options.is_read_only or bool(has_more_tools)

    def restart_key(self) -> object:
        return self.turn.schema, self.turn.attachments_dir, self.turn.tool_server

    async def _get_ready(self) -> Failure | None:
        is_used = not self.connection.is_new and self.turn.session_id is None
        return (await self._clear() if is_used else None) or await super()._get_ready()

    async def _clear(self) -> Failure | None:
        reset = Reset(self._first_opening)
        if self._process.get("acknowledges"):  # Or its lines could not be told from the turn's.
            self._reset = reset
            self.connection.send_record(user_record("/clear", reset.key, is_verbatim=False))
            await self.connection.read_until(lambda: reset.is_over)
            self._reset = None
        return reset.failure

    @property
    def _first_opening(self) -> Opening:
        opening: Opening = self._process.setdefault("opening", Opening())
        return opening

    async def steer(self, steer: Steer) -> None:
        """claude adds it to the next tool result or, with none to come, answers it afterwards."""
        if self._is_over or self._is_ending or self.report.failure:
            return
        if not self._process.get("acknowledges"):  # We would not learn what became of it.
            return
        key = str(uuid.uuid4())
        self._steers[key], self._steer_states[key] = steer, "queued"
        self.connection.send_record(user_record(steer.text, key, is_verbatim=True))

    async def interrupt(self) -> None:
        if self._is_over or self._is_ending:
            return
        self._is_interrupted = self._lacks_usage = True
        self._send_request("interrupt", cancel_queued=True)
        for question in self._questions.values():
            question.cancel()

    @property
    def _is_over(self) -> bool:
        has_steers = not {"queued", "started"}.isdisjoint(self._steer_states.values())
        return super()._is_over and not has_steers

    async def _end_turn(self) -> None:
        self._is_ending = True
        if self._is_interrupted:
            for job in list(self._process.get("jobs") or ()):  # Commands in the background go on.
                await self._request("stop_task", task_id=job.get("task_id"))
            if self._lacks_usage:
                await self._ask_for_usage()
        if self._is_over:
            self.report.end()
            await super()._end_turn()
        else:
            self.report.ends_process = True

    async def _ask_for_usage(self) -> None:
        """Only a result has what sub-agents used, and an interrupt between replies brings none.

        This note brings one without asking the model. The next turn's would count it otherwise.
        """
        note = user_record(_INTERRUPTED, str(uuid.uuid4()), is_verbatim=True)
        self.connection.send_record(note | {"shouldQuery": False})
        await self.connection.read_until(lambda: not self._lacks_usage and self._is_over)

    def translate(self, record: Record) -> Iterable[Event]:
        (self._reset or self._first_opening).take(record)
        match record:
            case {"type": "system", "subtype": "init"} if self.has_turn_begun:
                self.prompt_taken.set()
            case {"type": "command_lifecycle", "command_uuid": str(key)} if key in self._steers:
                self._steer_states[key] = record["state"]
            case {"type": "system", "prompt_submit_outcome": _, "content": str(text)}:
                self._refuse_steers(text)
            case {"type": "result"}:
                self._lacks_usage = False
                for key in self._steers.keys() & (record.get("user_message_uuids") or ()):
                    self._steers[key].is_delivered = True
        yield from super().translate(record)

    def _refuse_steers(self, notice: str) -> None:
        """A hook has blocked a message. If it was a steer, claude would answer without it."""
        taken = [key for key, state in self._steer_states.items() if state != "queued"]
        for key in taken:  # Or the hook would block each later prompt, for holding it.
            self._steers[key].is_delivered = True
        if taken:
            reason = notice.partition("Original prompt:")[0].strip()
            self.report.abandon(Failure(RefusalError, f"a steer was refused. {reason}"))


def _arguments(options: Options) -> Arguments:
    return Arguments(options.cmd or (), options.extra_args or ())
