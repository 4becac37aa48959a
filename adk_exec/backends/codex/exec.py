"""One turn through `codex exec --json`."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...errors import ConfigError, ContextLimitError, ProgramNotFoundError
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...options import Options
from ...process import Command
from ...usage import Charge, Tokens
from ..base import Backend, Capabilities, Channel, Installation, Record
from ..turn import SUBSCRIPTION_ROUTE, Failure, Turn
from . import billing, errors, sandbox
from .config import Config, check_profile, codex_home, distrust, lend
from .rollout import Rollout, tokens_of

SANDBOXES = {"read-only": "read-only", "edit": "workspace-write", "yolo": "danger-full-access"}
_SANDBOX_FLAGS = ("--sandbox", "-s", "--dangerously-bypass-approvals-and-sandbox", "--yolo")
_ANYWHERE = "--skip-git-repo-check"
_SHORT_PROMPT = 4000
"""In characters, of which a token has about four."""
_TOOLS = {"command_execution": "shell", "file_change": "apply_patch", "web_search": "web_search"}
_NOT_INPUT = {"id", "type", "status", "aggregated_output", "exit_code"}


class Codex(Backend):
    name = "codex"
    tui = "adk_exec.backends.codex.tui:CodexTui"
    skills_home = ("CODEX_HOME", ".codex")
    installation = Installation(
        "codex",
        "npm install -g @openai/codex",
        credential_variables=billing.KEY_VARIABLES,
        credential_files=(".codex/auth.json",),
        config_files=(".codex/config.toml", ".codex/*.config.toml"),
        companion_variables=("CODEX_ACCESS_TOKEN", "OPENAI_BASE_URL"),
        relocations=(("CODEX_HOME", ".codex"),),
    )
    capabilities = Capabilities(
        native_schema="strict",
        options=frozenset({"model", "reasoning_effort", "profile", "fast", "tools", "billing"})
        | {"distrust_repository"},
        moves=True,
        has_sandboxed_shell=True,
    )

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.open_calls: set[str] = set()
        self._rollout = Rollout(codex_home(turn.env), turn.scratch / "codex-tokens.json")
        self._before = Tokens()
        self._messages: list[str] = []
        """Since the last tool call or retry."""
        self.hook_reason: str | None = None
        if turn.session_id:
            try:
                uuid.UUID(turn.session_id)
            except ValueError:  # Codex would start a new thread and say nothing.
                raise ConfigError(
                    f"resume must be a thread's UUID, not {turn.session_id!r}"
                ) from None

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        return {"model": model} if (model := env.get("CODEX_MODEL")) else {}

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        return Config(options, env).provider

    @classmethod
    def billing_routes(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        # This machine's keyring is out of the reach of a container or a sandbox.
        asker = None if options.docker or options.modal else cls.bare_program(options, env)
        return billing.routes(options.billing or "auto", Config(options, env), env, asker)

    @classmethod
    def bare_program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        """What another subcommand can follow."""
        program = cls.program(options, env)
        return program[: program.index("exec")] if "exec" in program else program

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        from .app_server import WarmCodex  # It builds on this class.

        return WarmCodex if WarmCodex.honours(options) else None

    @property
    def _is_remote(self) -> bool:
        return bool(self.options.docker or self.options.modal)

    @property
    def _is_sandboxed(self) -> bool:
        given = self.arguments().given
        mode = given(*_SANDBOX_FLAGS[:2]) or SANDBOXES[self.turn.allow]
        return mode != SANDBOXES["yolo"] and given(*_SANDBOX_FLAGS[2:]) is None

    async def prepare(self) -> None:
        await asyncio.to_thread(self.require_sandbox)

    def require_sandbox(self) -> None:
        if self._is_sandboxed and not self._is_remote:
            sandbox.require(self.turn, self.bare_program(self.options, self.turn.env))

    def cleanup(self) -> Sequence[str]:
        return sandbox.cleanup(self.turn) if self._is_sandboxed else ()

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments("exec")
        arguments.switch("--json")
        # A resumed thread forgets all of these but the directory, which it would not change.
        arguments.value(SANDBOXES[turn.allow], *_SANDBOX_FLAGS)
        if turn.allow == "read-only":  # A command that a rule allows runs outside the sandbox.
            arguments.switch("--ignore-rules")
        arguments.value(turn.run_dir, "--cd", "-C")
        arguments.value(self.options.model, "--model", "-m")
        if self.options.profile:
            check_profile(turn.env, self.options.profile)
            arguments.value(self.options.profile, "--profile", "-p")
        for setting in self.settings():
            arguments.add("-c", setting)
        if turn.schema:
            path = turn.scratch / "schema.json"
            path.write_text(json.dumps(turn.schema))
            arguments.value(path, "--output-schema")
        resume = ("resume", turn.session_id) if turn.session_id else ()
        # A flag must follow the user's: a list such as `--image FILE` would swallow `resume ID`.
        arguments.withdraw(_ANYWHERE, has_value=False)
        argv = arguments.ending_with(_ANYWHERE, *resume, "-")
        if self._is_sandboxed and self._is_remote:
            argv = sandbox.required_by(argv, turn, self.bare_program(self.options, turn.env))
        variables = billing.variables(turn.route, turn.env)
        return Command(argv, variables, spool=True, cleanup=self.cleanup())

    def settings(self) -> Iterable[str]:
        yield "approval_policy=never"
        # Or an unreachable provider is retried for ever.
        yield "features.unbounded_connection_retries=false"
        if self.turn.allow == "read-only" or self.options.distrust_repository:
            yield from distrust(self.turn)
        if self.turn.tool_server:
            yield lend(self.turn.tool_server)
        if self.options.reasoning_effort:
            yield f"model_reasoning_effort={self.options.reasoning_effort}"
        if self.options.fast:
            yield "service_tier=fast"
        elif self.options.fast is False:
            yield "service_tier=default"
            yield "features.fast_mode=false"  # A thread keeps the tier that it began with.

    def open_turn(self, channel: Channel) -> None:
        self.pick_up_transcript(channel)
        super().open_turn(channel)

    def pick_up_transcript(self, channel: Channel) -> None:
        """Pass over what earlier turns used and were denied."""
        self._rollout = channel.memory.setdefault("rollout", self._rollout)
        self._rollout.catch_up(self.turn.session_id)
        self._rollout.recall(self.turn.session_id)
        self._before = self._rollout.total
        self._rollout.expect_turn()

    async def converse(self, channel: Channel) -> None:
        await super().converse(channel)
        await self.settle()

    async def settle(self) -> None:
        """Correct the report by the transcript, and keep the thread usable."""
        report, rollout = self.report, self._rollout
        if not report.ended or report.abandoned:
            return
        rollout.catch_up(report.session_id)
        if report.failure is None:
            answer = rollout.turn.answer_in(self._messages) if report.message else []
            # Each message that follows a native schema is a whole value.
            answer = answer[-1:] if self.turn.schema else answer
            report.message = "\n\n".join(filter(str.strip, answer)) or None
            if report.message is None and (self.hook_reason or rollout.turn.was_blocked):
                report.fail(errors.blocked(self.hook_reason))
        elif rollout.turn.error_code:
            report.fail(self.failure(report.failure.message, rollout.turn.error_code))
        if report.failure and report.failure.error is ContextLimitError:
            await self._make_room(report.failure)

    async def _make_room(self, failure: Failure) -> None:
        """Codex compacts before its next turn, but keeps the prompts, so a long one must go."""
        rollout = self._rollout
        if self.report.worked or rollout.turn.worked:
            return  # The model took the prompt, and what it did must not be forgotten.
        # At a quarter of the history's size or less, it is the history that filled the context.
        is_long = len(self.prompt()) > max(_SHORT_PROMPT, rollout.context_tokens)
        must_go = is_long or not self.turn.session_id
        if must_go or rollout.previous_turn.error_code == "context_window_exceeded":
            self.report.fail(dataclasses.replace(failure, spoils_session=True))
        if must_go and rollout.turn.id and await self.revert(rollout.turn.id):
            self.report.fail(failure)

    async def revert(self, turn_id: str) -> bool:
        """Take a turn out of the thread, which only the app server can do."""
        from .app_server import revert_apart  # It builds on this class.

        turn = dataclasses.replace(self.turn, session_id=self.report.session_id)
        return not self._is_remote and await revert_apart(turn, turn_id)

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        report = self.report
        if not report.began:
            sandbox.raise_if_refused(stderr, self.turn)
        if not report.began and exit_code == 127 and self._is_remote:
            report.fail(Failure(ProgramNotFoundError, f"the image lacks it: {stderr.strip()}"))
        elif not report.ended and exit_code in (0, 1):
            refusal = re.search(errors.INPUT_TOO_LARGE, stderr)
            if words := refusal[0] if refusal else self.complaint:
                report.fail(self.failure(words))

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "thread.started", "thread_id": str(thread)}:
                yield self.started(thread)
                if self.options.fast and self._rollout.began_slow:
                    yield Notice(
                        "codex cannot turn fast on in a session begun without it", "warning"
                    )
            case {"type": "item.started" | "item.completed" as phase, "item": dict(item)}:
                yield from self._item(item, is_done=phase == "item.completed")
                yield from self.catch_up()
            case {"type": "turn.completed"}:
                self.report.ended = True
                yield from self.catch_up(tokens_of(record["usage"]) if "usage" in record else None)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.report.fail(self.failure(message, record["error"].get("code")))
                yield from self.catch_up()
            case {"type": "error", "message": str(message)}:
                self.complaint, self.report.message = message, None  # A retry starts afresh.
                yield Notice(message)
            case {"type": "turn.started" | "item.updated"}:
                pass
            case _:
                yield Unknown(record)

    def _item(self, item: Record, *, is_done: bool) -> Iterable[Event]:
        match item:
            case {"type": "agent_message" | "reasoning" | "error"} if not is_done:
                pass
            case {"type": "agent_message", "text": str(text)}:
                self._messages = [*self._messages, text] if self.report.message else [text]
                self.report.message = text
                yield Text(text)
            case {"type": "reasoning", "text": str(text)}:
                yield Reasoning(text)
            case {"type": "error", "message": str(message)}:
                yield Notice(message)
            case {"type": "mcp_tool_call", "server": server, "tool": tool}:
                parts = (item.get("result") or {}).get("content") or [item.get("error") or {}]
                output = "\n".join(part.get("text") or part.get("message", "") for part in parts)
                name = f"mcp__{server}__{tool}"
                yield from self._tool(item, name, item.get("arguments") or {}, output, is_done)
            case {"type": kind} if kind in _TOOLS:
                given = {key: value for key, value in item.items() if key not in _NOT_INPUT}
                output = item.get("aggregated_output") or ""
                yield from self._tool(item, _TOOLS[kind], given, output, is_done)
            case _:
                self.report.worked = True  # For all we know.
                yield Unknown(item)

    def _tool(
        self, item: Record, name: str, given: Record, output: str, is_done: bool
    ) -> Iterable[Event]:
        if item["id"] not in self.open_calls:
            self.open_calls.add(item["id"])
            yield ToolCall(item["id"], name, given)
        if is_done:
            self.open_calls.discard(item["id"])
            yield ToolResult(item["id"], output, item.get("status", "completed") != "completed")

    def catch_up(self, thread_total: Tokens | None = None) -> Iterable[Event]:
        rollout = self._rollout
        rollout.catch_up(self.report.session_id)
        if self.turn.allow != "yolo":
            self.report.denials = list(rollout.denials)
        if thread_total:
            rollout.count(thread_total)
            rollout.remember(self.report.session_id)
        if not (tokens := rollout.total - self._before).total:
            return
        provider = rollout.provider or self.provider(self.options, self.turn.env)
        charge = Charge(tokens, rollout.model or self.options.model, provider)
        if [charge] != self.report.charges:
            yield self.used(charge)

    def failure(self, message: str, code: object = None) -> Failure:
        failure = errors.failure_of(message, code)
        if self.turn.route == SUBSCRIPTION_ROUTE:
            return failure
        return dataclasses.replace(failure, ends_subscription=None)
