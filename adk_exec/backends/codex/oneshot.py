"""One turn through `codex exec --json`."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import json
import uuid
from collections.abc import Sequence

from ...errors import ConfigError, ContextLimitError
from ...process import Capture, Child, Command
from ...protocols.connection import Connection, ProcessExited
from ...protocols.jsonrpc import RpcError
from ..arguments import Arguments
from ..base import Backend
from ..turn import Failure, Turn
from . import billing, permissions, protocol
from .description import CodexDescription
from .parser import CodexParser
from .permissions import SANDBOXES
from .settings import Config, check_profile, overrides

_SANDBOX_FLAGS = ("--sandbox", "-s", "--dangerously-bypass-approvals-and-sandbox", "--yolo")
_ANYWHERE = "--skip-git-repo-check"
_SHORT_PROMPT = 4000
"""In characters, of which a token has about four."""


class Codex(CodexDescription, Backend):
    parser_type = CodexParser
    parser: CodexParser

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        if thread := turn.session_id:
            try:
                uuid.UUID(thread)
            except ValueError:  # Codex would start a new thread and say nothing.
                raise ConfigError(f"resume must be a thread's UUID, not {thread!r}") from None

    @property
    def _is_sandboxed(self) -> bool:
        given = self.arguments().given
        mode = given(*_SANDBOX_FLAGS[:2]) or SANDBOXES[self.turn.allow]
        return mode != SANDBOXES["yolo"] and given(*_SANDBOX_FLAGS[2:]) is None

    async def prepare(self) -> None:
        await asyncio.to_thread(self.require_sandbox)

    def require_sandbox(self) -> None:
        if self._is_sandboxed and not self.options.is_remote:
            permissions.require(self.turn, self.bare_program(self.options, self.turn.env))

    def cleanup(self) -> Sequence[str]:
        return permissions.cleanup(self.turn) if self._is_sandboxed else ()

    def add_flags(self, arguments: Arguments, *, is_exec: bool) -> None:
        """Those that its TUI takes too."""
        turn = self.turn
        # A resumed thread forgets all of these but the directory, which it would not change.
        arguments.value(SANDBOXES[turn.allow], *_SANDBOX_FLAGS)
        # A command that a rule allows runs outside the sandbox.
        if is_exec and turn.allow == "read-only":
            arguments.switch("--ignore-rules")
        arguments.value(turn.run_dir, "--cd", "-C")
        arguments.value(self.options.model, "--model", "-m")
        if self.options.profile:
            check_profile(turn.env, self.options.profile)
            arguments.value(self.options.profile, "--profile", "-p")
        for setting in overrides(turn):
            arguments.add("-c", setting)

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments("exec")
        arguments.switch("--json")
        self.add_flags(arguments, is_exec=True)
        if turn.schema:
            path = turn.scratch / "schema.json"
            path.write_text(json.dumps(turn.schema))
            arguments.value(path, "--output-schema")
        resume = ("resume", turn.session_id) if turn.session_id else ()
        # A flag must follow the user's: a list such as `--image FILE` would swallow `resume ID`.
        arguments.withdraw(_ANYWHERE, has_value=False)
        argv = arguments.ending_with(_ANYWHERE, *resume, "-")
        if self._is_sandboxed and self.options.is_remote:
            argv = permissions.required_by(argv, turn, self.bare_program(self.options, turn.env))
        variables = billing.variables(turn.route, turn.env)
        return Command(argv, variables, spool=True, cleanup=self.cleanup())

    async def run_turn(self, connection: Connection) -> None:
        self.parser.begin(self.parser.transcript)
        await super().run_turn(connection)
        await self.finish(connection)

    async def finish(self, connection: Connection) -> None:
        report = self.report
        if report.has_ended and not report.ends_process:
            self.parser.finish()
            if report.failure and report.failure.error is ContextLimitError:
                await self._make_room(report.failure, connection)

    async def _make_room(self, failure: Failure, connection: Connection) -> None:
        """Codex compacts before its next turn, but keeps the prompts, so a long one must go."""
        transcript = self.parser.transcript
        if self.report.called_a_tool or transcript.turn.called_a_tool:
            return  # The model took the prompt, and what it did must not be forgotten.
        # At a quarter of the history's size or less, it is the history that filled the context.
        is_long = len(self.prompt()) > max(_SHORT_PROMPT, transcript.context_tokens)
        must_go = is_long or not self.turn.session_id
        if must_go or transcript.previous_turn.error_code == "context_window_exceeded":
            self.report.fail(dataclasses.replace(failure, spoils_session=True))
        if must_go and transcript.turn.id and not self.options.is_remote:
            with contextlib.suppress(OSError, RpcError, ProcessExited):
                await self.revert(transcript.turn.id, connection)
                self.report.fail(failure)

    async def revert(self, turn_id: str, connection: Connection) -> None:
        """Take a turn out of the thread. Only an app server can, so one is started for that."""
        turn = dataclasses.replace(self.turn, session_id=self.report.session_id)
        program = self.bare_program(self.options, turn.env)
        flags = Config(self.options, turn.env).shared_flags
        command = protocol.command(turn, Arguments(program, flags, "app-server"))
        async with Child.start(command, turn.run_dir, turn.env, Capture(), Capture()) as child:
            server = Connection(child)
            await protocol.revert(server, await protocol.open_thread(server, turn), turn_id)
