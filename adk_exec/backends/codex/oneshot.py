"""One turn through `codex exec --json`."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator, Sequence

from ...errors import ConfigError, ContextLimitError, CrashError, RunError
from ...process import Command
from ...protocols.connection import Connection, ProcessExited
from ...protocols.json_lines import Record
from ...protocols.jsonrpc import RpcError
from ..arguments import Arguments
from ..base import Backend
from ..turn import Failure, Turn
from . import billing, equipment, launcher, permissions, protocol, short_prompt
from .description import CodexDescription
from .parser import CodexParser
from .permissions import SANDBOXES
from .settings import check_profile, overrides
from .side_server import side_server

_SANDBOX_FLAGS = ("--sandbox", "-s", "--dangerously-bypass-approvals-and-sandbox", "--yolo")
_ANYWHERE = "--skip-git-repo-check"
_SHORT_PROMPT = 4000
"""In characters, of which a token has about four."""


class Codex(CodexDescription, Backend):
    parser_type = CodexParser
    parser: CodexParser

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        if turn.session_id:
            protocol.check_id(turn.session_id)
        self._repository_settings: Record = {}
        self._resets_roots = False
        self._own_prompt: Record = {}
        self._lacks_catalog = self._is_prepared = False

    @classmethod
    async def copy_session(cls, turn: Turn) -> str | None:
        from . import fork

        return await fork.copy(turn, cls.bare_program(turn.options, turn.env))

    @property
    def _is_sandboxed(self) -> bool:
        if self.turn.allow == "none":  # No command runs, so no sandbox needs to start.
            return False
        given = self.arguments().given
        mode = given(*_SANDBOX_FLAGS[:2]) or SANDBOXES[self.turn.allow]
        return mode != SANDBOXES["yolo"] and given(*_SANDBOX_FLAGS[2:]) is None

    async def prepare(self) -> None:
        self._is_prepared = True
        if self._is_sandboxed:
            await asyncio.to_thread(self.require_sandbox)
        if short_prompt.is_used(self.turn):
            from . import catalog

            self._check_flags()
            self._lacks_catalog = not await catalog.store_without_tools(self.turn)
        if self.turn.is_warm:
            return
        self.parser.transcript.read_new_lines(self.turn.session_id)
        self._own_prompt = await self.own_prompt_settings()
        # Unless it is given others, `exec` keeps the writable folders of a thread's earlier turns.
        self._resets_roots = self.parser.transcript.has_more_roots
        if equipment.may_hide_repository_settings(self.turn, resets_roots=self._resets_roots):
            async with side_server(self.turn, self._program) as server:
                self._repository_settings = await server.repository_settings()

    async def own_prompt_settings(self) -> Record:
        turn, transcript = self.turn, self.parser.transcript
        if turn.has_short_prompt or transcript.base_instructions != short_prompt.text(turn):
            return {}
        return await short_prompt.undoing_settings(turn, transcript.model)

    def _check_flags(self) -> None:
        if self.turn.allow == "none":
            from . import no_tools

            no_tools.check_flags(self.turn)

    def abandon_without_catalog(self) -> bool:
        if self._lacks_catalog:
            unknown = "`codex debug models` gave no catalog in the form that we know"
            self.report.abandon(Failure(CrashError, unknown, blames_prompt=True))
        return self._lacks_catalog

    @property
    def _program(self) -> tuple[str, ...]:
        return self.bare_program(self.options, self.turn.env)

    def require_sandbox(self) -> None:
        if self._is_sandboxed and not self.options.is_remote:
            permissions.require(self.turn, self._program)

    def final_argv(self, argv: Sequence[str]) -> Sequence[str]:
        self._check_flags()
        if self._is_sandboxed and self.options.is_remote:
            return permissions.required_by(argv, self.turn, self._program)
        # A preview shows the program as the user knows it.
        return launcher.bypassed(argv, self.turn) if self._is_prepared else argv

    def cleanup(self) -> Sequence[str]:
        return permissions.cleanup(self.turn) if self._is_sandboxed else ()

    def add_flags(self, arguments: Arguments, *, is_exec: bool) -> None:
        """Those that its TUI takes too."""
        turn = self.turn
        # A resumed thread forgets all of these but the directory, which it would not change.
        arguments.value(SANDBOXES[turn.allow], *_SANDBOX_FLAGS)
        # A command that a rule allows runs outside the sandbox.
        if is_exec and self.options.is_read_only:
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
        settings = (
            equipment.settings(turn)
            | self._own_prompt
            | equipment.additions(turn, self._repository_settings, resets_roots=self._resets_roots)
        )
        resume = ("resume", turn.session_id) if turn.session_id else ()
        last = (*equipment.flags(settings), _ANYWHERE, *resume, *equipment.image_flags(turn), "-")
        # A flag must follow the user's: a list such as `--image FILE` would swallow `resume ID`.
        arguments.withdraw(_ANYWHERE, has_value=False)
        argv = self.final_argv(arguments.ending_with(*last))
        variables = billing.variables(turn.route, turn.env)
        return Command(argv, variables, spool=True, cleanup=self.cleanup())

    @contextlib.asynccontextmanager
    async def process_context(self) -> AsyncIterator[None]:
        if not self.turn.is_warm and (text := self.new_instructions()):
            if self.options.is_remote:
                raise ConfigError(
                    "in a container, codex cannot change a session's append_system_prompt; "
                    "start a new session"
                )
            async with side_server(self.turn, self._program) as server:
                await protocol.instruct(server.connection, await server.resume(), text)
        yield

    def new_instructions(self) -> str | None:
        """Those that a resumed thread lacks. Codex reads its setting only as a thread begins."""
        text, transcript = self.options.append_system_prompt, self.parser.transcript
        if not (text and self.turn.session_id):
            return None
        transcript.read_new_lines(self.turn.session_id)
        is_told = any(text.strip() in told for told in transcript.instructions)
        return text if transcript.is_found and not is_told else None

    async def run_turn(self, connection: Connection) -> None:
        if self.abandon_without_catalog():
            return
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
            with contextlib.suppress(RunError, RpcError, ProcessExited):
                await self.revert(transcript.turn.id, connection)
                self.report.fail(failure)

    async def revert(self, turn_id: str, connection: Connection) -> None:
        """Take a turn out of the thread. Only an app server can, so one is started for that."""
        turn = dataclasses.replace(self.turn, session_id=self.report.session_id)
        async with side_server(turn, self._program) as server:
            await protocol.revert(server.connection, await server.resume(), turn_id)
