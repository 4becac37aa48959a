"""One turn through `codex exec --json`."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from ...errors import AuthError, ConfigError
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...options import Options
from ...process import Command
from ...usage import Charge, Tokens
from ..base import Backend, Capabilities, Channel, Installation, Record
from ..failures import provider_failure
from ..turn import SUBSCRIPTION_ROUTE, Failure, Turn
from . import billing
from .config import Config, check_profile, codex_home, distrust, lend
from .rollout import Rollout, tokens_of

SANDBOXES = {"read-only": "read-only", "edit": "workspace-write", "yolo": "danger-full-access"}
_SANDBOX_FLAGS = ("--sandbox", "-s", "--dangerously-bypass-approvals-and-sandbox", "--yolo")
_ANYWHERE = "--skip-git-repo-check"
_STATUS = re.compile(r"status:? (\d{3})\b")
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
        program = cls.program(options, env)
        program = program[: program.index("exec")] if "exec" in program else program
        # This machine's keyring is out of the reach of a container or a sandbox.
        asker = None if options.docker or options.modal else program
        return billing.routes(options.billing or "auto", Config(options, env), env, asker)

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        from .app_server import WarmCodex  # It builds on this class.

        return WarmCodex if WarmCodex.honours(options) else None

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
        return Command(argv, billing.variables(turn.route, turn.env), spool=True)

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
        self._rollout.denials.clear()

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
                self.report.fail(self.failure(message))
                yield from self.catch_up()
            case {"type": "error", "message": str(message)}:
                self.complaint = message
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

    def failure(self, message: str) -> Failure:
        if message.startswith("Missing environment variable"):
            return Failure(AuthError, message)
        status = _STATUS.search(message)
        failure = provider_failure(message, int(status[1]) if status else None)
        if self.turn.route != SUBSCRIPTION_ROUTE:
            return failure
        return Failure(failure.error, message, billing.why_subscription_ends(message))
