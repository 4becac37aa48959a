"""One turn through `opencode run`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

from ...errors import AuthError, ConfigError, CrashError
from ...events import Event, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...files import lock
from ...options import Options
from ...process import Command
from ...results import Denial
from ...usage import Charge, Tokens
from ..base import Backend, Capabilities, Channel, Installation, Record
from ..failures import provider_failure
from ..turn import Failure, Turn
from .plugins import repository_plugins
from .store import Store

# Its shell has no sandbox. A path outside is denied, as asking would end the run.
_DENIED = {"edit": ("bash",), "read-only": ("bash", "edit", "task")}
_WITHHELD_TOOLS = {"bash", "edit", "write", "apply_patch", "task"}
_REFUSALS = ("The user has specified a rule", "The user rejected permission")


class OpenCode(Backend):
    name = "opencode"
    installation = Installation(
        "opencode",
        "npm install -g opencode-ai",
        credential_variables=(
            "OPENCODE_API_KEY",
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
            "OPENROUTER_API_KEY",
        ),
        credential_files=(".local/share/opencode/auth.json",),
        config_files=(".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
    )
    capabilities = Capabilities(options=frozenset({"model", "reasoning_effort"}), longest_line=2000)

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._first_start = contextlib.ExitStack()
        self._store = Store(turn.env)
        home = self._store.directory(turn.session_id) if turn.session_id else None
        chosen = turn.run_dir / (self.arguments().given("--dir") or "")
        if home and home.resolve() != chosen.resolve():  # It would work there unseen, then hang.
            raise ConfigError(
                f"the session {turn.session_id} belongs to {home}, and opencode cannot move it; "
                "run it there"
            )

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        prefix, slash, _ = (options.model or "").partition("/")
        return prefix if slash else None

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments("run")
        output_format = arguments.given("--format") or "json"
        self.is_plain = output_format != "json"
        arguments.value(output_format, "--format")
        if not self.is_plain:
            arguments.switch("--thinking")
        arguments.value(turn.run_dir, "--dir")
        arguments.value(self.options.model, "--model", "-m")
        arguments.value(self.options.reasoning_effort, "--variant")
        arguments.value(turn.session_id, "--session", "-s")
        bypass = ("--auto", "--dangerously-skip-permissions")
        if turn.allow == "yolo":
            arguments.switch(*bypass)
        is_bypassed = turn.allow == "yolo" or arguments.given(*bypass) is not None
        return Command(arguments.ending_with(), {} if is_bypassed else self.permit(), spool=True)

    def permit(self) -> dict[str, str]:
        turn = self.turn
        outside = {"*": "deny"} | ({f"{turn.readable}/*": "allow"} if turn.readable else {})
        rules = dict.fromkeys(_DENIED[turn.allow], "deny") | {"external_directory": outside}
        env = {"OPENCODE_PERMISSION": json.dumps(self.inherited("OPENCODE_PERMISSION") | rules)}
        if turn.allow == "read-only":  # A repository's config can run plugins and grant tools.
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
            if plugin := next(repository_plugins(turn.run_dir, turn.home), None):
                raise ConfigError(
                    f"opencode cannot be read-only here: it would run the plugin code in {plugin}; "
                    "use another agent, or --allow edit if you trust the repository"
                )
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(self._holding_agent(rules))
        return env

    def _holding_agent(self, rules: Mapping[str, Any]) -> dict[str, Any]:
        """Config that repeats the rules for the agent, whose own win over the general ones."""
        config = self.inherited("OPENCODE_CONFIG_CONTENT")
        name = self.arguments().given("--agent") or "build"
        if self.turn.allow == "read-only":
            config["default_agent"] = "build"
        # The last match counts, and only a key that the user's config lacks is merged in last.
        last = {f"{tool[:-1]}?": rule for tool, rule in rules.items()}
        try:
            agent = config.setdefault("agent", {}).setdefault(name, {})
            own = agent.get("permission", {})
            agent["permission"] = ({"*": own} if isinstance(own, str) else own) | last
        except (AttributeError, TypeError):
            raise ConfigError("OPENCODE_CONFIG_CONTENT must hold each agent as an object") from None
        return config

    def inherited(self, variable: str) -> dict[str, Any]:
        """The user's own value of a setting that we add to."""
        try:
            return dict(json.loads(self.turn.env.get(variable) or "{}"))
        except (ValueError, TypeError):
            raise ConfigError(f"{variable} must hold a JSON object") from None

    @contextlib.asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Of two processes that create its database at once, one dies: let the first go alone."""
        data = self._store.path.parent
        with self._first_start:
            with contextlib.suppress(OSError):
                data.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(data, os.O_RDONLY)
                self._first_start.callback(os.close, descriptor)
                await lock(descriptor)
                if self._store.path.exists():
                    self._first_start.close()
            # Its first line comes only with the model's reply, which may be slow.
            at_last = asyncio.get_running_loop().call_later(15, self._first_start.close)
            try:
                yield
            finally:
                at_last.cancel()

    async def take(self, line: bytes, channel: Channel) -> None:
        self._first_start.close()
        await super().take(line, channel)

    def translate(self, record: Record) -> Iterable[Event]:
        if isinstance(session := record.get("sessionID"), str) and not self.report.began:
            yield self.started(session)
        match record:
            case {"type": "step_start"}:  # After an error too, if it recovers.
                self.report.ended, self.report.failure, self.report.message = False, None, None
            case {"type": "text", "part": {"text": str(text)}}:
                self.report.extend_message(text)
                yield Text(text)
            case {"type": "reasoning", "part": {"text": str(text)}}:
                yield Reasoning(text)
            case {"type": "tool_use", "part": {"callID": str(call), "tool": name, "state": state}}:
                yield from self._tool(call, name, state)
            case {"type": "step_finish", "part": dict(step)}:
                yield from self._step(step)
            case {"type": "error", "error": dict(error)}:
                data = error.get("data") or {}
                words = str(data.get("message") or error.get("name"))
                is_auth = error.get("name") == "ProviderAuthError"
                failure = provider_failure(words, data.get("statusCode"))
                self.report.fail(Failure(AuthError, words) if is_auth else failure)
            case _:
                yield Unknown(record)

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        if exit_code and stderr.startswith("opencode run ["):  # Its help, and no cause.
            words = [*(self.options.cmd or ())[1:], *(self.options.extra_args or ())]
            flags = ", ".join(word.partition("=")[0] for word in words if word.startswith("-"))
            suspect = flags or "its version"
            self.report.fail(Failure(CrashError, f"it refused its arguments; check {suspect}"))

    def _tool(self, call: str, name: str, state: Record) -> Iterable[Event]:
        given, error = dict(state.get("input") or {}), str(state.get("error") or "")
        if name == "invalid":  # Its stand-in for a tool that was not offered.
            name, error, given = given.get("tool", name), given.get("error", ""), {}
            if name in _WITHHELD_TOOLS and "unavailable tool" in error:
                self.report.denials.append(Denial(name))
        elif error.startswith(_REFUSALS):
            self.report.denials.append(Denial(name, given.get("filePath", "")))
        yield ToolCall(call, name, given)
        yield ToolResult(call, error or str(state.get("output") or ""), bool(error))

    def _step(self, step: Record) -> Iterable[Event]:
        match step.get("reason"):
            case "tool-calls":
                self.report.message = None
            case "length" | "content-filter" | "error" as reason:
                self.report.fail(Failure(CrashError, f"the model's reply was cut off ({reason})"))
            case _:
                self.report.ended, self.report.failure = True, None
        if counts := step.get("tokens"):
            cache, thought = counts.get("cache", {}), int(counts.get("reasoning", 0))
            read, written = int(cache.get("read", 0)), int(cache.get("write", 0))
            tokens = Tokens(
                int(counts["input"]), read, written, counts["output"] + thought, thought
            )
            asked = (self.options.model or "").partition("/")[::2]
            provider, model = self._store.model(step.get("messageID", "")) or asked
            cost = step.get("cost") or None  # 0 where it knows no price.
            charge = Charge(tokens, model or None, provider or None, cost)
            yield self.used(*self.report.charges, charge)
