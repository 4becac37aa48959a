"""A conversation with an agent in the terminal."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import uuid
from collections.abc import Coroutine, Iterator
from typing import Any, Unpack

from google.genai import types

from ..adk import steering
from ..adk.apps import AgentLike
from ..adk.turn_tracker import (
    CONFIRMATION,
    INPUT,
    REQUESTS,
    TurnTracker,
    call_to_confirm,
    paused_error,
)
from ..errors import ExecError
from ..options.keywords import RunOptions
from .event_printer import EventPrinter
from .runner import ServedRunner

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_USER = "user"


def console(
    agent: AgentLike,
    *,
    session_db: str | None = None,
    session_id: str | None = None,
    **options: Unpack[RunOptions],
) -> None:
    """Take each line of stdin as a turn, until it ends. Call it from the main thread.

    On a terminal, a line that is typed during a turn steers it. Ctrl-C ends the turn that is
    running, and between turns it raises KeyboardInterrupt. If piped input ends while the agent
    waits for a reply, it raises NoAnswerError.
    """
    runner = ServedRunner(agent, session_db, options)
    runner.needs_answer = True
    with asyncio.Runner() as loop:
        try:
            loop.run(runner.check_sessions())
            chat = _Chat(runner, session_id or str(uuid.uuid4()), loop)
            chat.greet(is_stored=session_db is not None)
            with contextlib.suppress(EOFError):
                chat.read_turns()
        finally:
            loop.run(runner.close())


class _Chat:
    def __init__(self, runner: ServedRunner, session_id: str, loop: asyncio.Runner) -> None:
        self._runner, self._session_id, self._loop = runner, session_id, loop.get_loop()
        self._printer = EventPrinter()
        self._is_terminal = sys.stdin.isatty()
        self._questions: list[types.FunctionCall] = []
        self._steering = steering.Steering()
        self._typed_ahead: list[str | None] = []
        """Lines that no agent took during a turn, and None for the end of input."""

    def greet(self, is_stored: bool) -> None:
        if self._is_terminal:
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 - it gives input() editing and history
            self._printer.note(
                f"{self._runner.app_name}. A line steers a turn, Ctrl-C stops it; Ctrl-D ends."
            )
        if is_stored:
            self._printer.note(f"The session id is {self._session_id}")

    def read_turns(self) -> None:
        # Otherwise the reply to a question from before a restart would begin a new turn.
        waiting = self._loop.run_until_complete(self._runner.unanswered(_USER, self._session_id))
        self._questions = [call for call in waiting if call.name in (CONFIRMATION, INPUT)]
        while True:
            questions, self._questions = self._questions, []
            try:
                parts = [self._reply_to(question) for question in questions]
            except EOFError:
                if self._is_terminal:
                    raise
                raise paused_error(self._runner.app_name, questions) from None
            if not parts and (line := self._next_message()).strip():
                parts = [types.Part(text=line)]
            if parts:
                with self._taking_steers():
                    self._until_signalled(self._turn(types.Content(role="user", parts=parts)))

    def _next_message(self) -> str:
        self._typed_ahead[:0] = self._steering.take_undelivered()
        if (line := self._typed_ahead.pop(0) if self._typed_ahead else self._read("> ")) is None:
            raise EOFError
        return line

    @contextlib.contextmanager
    def _taking_steers(self) -> Iterator[None]:
        if not self._is_terminal:  # Each piped line is a turn of its own.
            yield
            return
        token = steering.current.set(self._steering)
        self._loop.add_reader(sys.stdin, self._on_typed_line)
        try:
            yield
        finally:
            self._loop.remove_reader(sys.stdin)
            steering.current.reset(token)

    def _on_typed_line(self) -> None:
        typed = b""
        with contextlib.suppress(OSError):  # The terminal has hung up.
            typed = os.read(sys.stdin.fileno(), 65536)
        if not typed:
            self._loop.remove_reader(sys.stdin)
            self._typed_ahead.append(None)
        elif line := typed.decode(errors="replace").strip():
            if self._steering.steer(line):
                self._printer.note("Sent to the turn under way.")
            else:
                self._typed_ahead.append(line)

    def _read(self, prompt: str) -> str:
        if not self._is_terminal:
            prompt = ""
        elif not sys.stdout.isatty():  # A prompt does not belong among redirected answers.
            print(prompt, end="", file=sys.stderr, flush=True)
            prompt = ""
        return input(prompt).encode(errors="replace").decode()

    def _reply_to(self, question: types.FunctionCall) -> types.Part:
        asked = question.args or {}
        reply: dict[str, Any]
        if question.name == CONFIRMATION:
            self._printer.note(f"Allow {call_to_confirm(question)}?")
            reply = {"confirmed": self._read("[y/N] ").strip().lower() in ("y", "yes")}
        else:
            self._printer.note(str(asked.get("message") or "The agent needs an answer."))
            reply = {"result": self._read("? ")}
        response = types.FunctionResponse(id=question.id, name=question.name, response=reply)
        return types.Part(function_response=response)

    async def _turn(self, message: types.Content) -> None:
        events = self._runner.run_async(
            user_id=_USER, session_id=self._session_id, new_message=message
        )
        tracker = TurnTracker(self._runner.app_name)
        try:
            async with contextlib.aclosing(events):
                async for event in events:
                    tracker.observe(event)
                    if not any(call.name in REQUESTS for call in event.get_function_calls()):
                        self._printer.show(event)
        except ExecError as error:
            self._printer.failure(str(error))
        else:
            self._questions = [c for c in tracker.waiting if c.name in (CONFIRMATION, INPUT)]
            if others := [call for call in tracker.waiting if call not in self._questions]:
                self._printer.failure(str(paused_error(self._runner.app_name, others)))
        finally:
            self._printer.end_turn()

    def _until_signalled(self, turn: Coroutine[Any, Any, None]) -> None:
        task, received = self._loop.create_task(turn), []

        def stop(number: int) -> None:
            received.append(number)
            task.cancel()

        before = {n: signal.getsignal(n) for n in _STOP_SIGNALS}
        handled = [number for number in before if before[number] != signal.SIG_IGN]
        for number in handled:
            self._loop.add_signal_handler(number, stop, number)
        try:
            self._loop.run_until_complete(task)
        except asyncio.CancelledError:
            self._printer.note("Stopped.")
            for line in filter(None, [*self._steering.take_undelivered(), *self._typed_ahead]):
                self._printer.note(f"Not sent: {line}")
            self._typed_ahead.clear()
        finally:
            for number in handled:
                self._loop.remove_signal_handler(number)
                signal.signal(number, before[number])
        # With piped input, going on after Ctrl-C would only start the next line's turn.
        if ending := [n for n in received if n != signal.SIGINT or not self._is_terminal]:
            sys.exit(128 + ending[0])
