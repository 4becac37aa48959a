"""One turn through `opencode run`."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from types import SimpleNamespace
from typing import cast

from ...errors import ConfigError, CrashError
from ...events import Event, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...files import lock
from ...options import Options
from ...process import Child, Command
from ..base import Backend, Capabilities, Channel, Installation, Record
from ..turn import Failure, Turn
from . import errors, outcomes, settings
from .outcomes import Step
from .store import Store


class OpenCode(Backend):
    name = "opencode"
    tui = "adk_exec.backends.opencode.tui:OpenCodeTui"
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
        companion_variables=("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"),
        relocations=(("XDG_DATA_HOME", ".local/share"), ("XDG_CONFIG_HOME", ".config")),
    )
    capabilities = Capabilities(
        options=frozenset({"model", "reasoning_effort", "tools"}),
        reports_cost=True,
        longest_line=2000,
    )

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._first_start = contextlib.ExitStack()
        self._store = Store(turn.env)
        self._steps = [Step()]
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

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        from .warm import WarmOpenCode

        # The user's words are meant for `opencode run`, and a container's port is out of reach.
        has_words = options.extra_args or len(options.cmd or ()) > 1
        return None if has_words or options.docker or options.modal else WarmOpenCode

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
        rules = settings.unattended_rules(turn) if arguments.given(*bypass) is None else {}
        env = settings.variables(turn, rules, [arguments.given("--agent") or "build"])
        return Command(arguments.ending_with(), settings.without_questions(turn, env), spool=True)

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

    def has_started(self) -> None:
        self._first_start.close()

    async def take(self, line: bytes, channel: Channel) -> None:
        self.has_started()
        await super().take(line, channel)

    async def _follow(self, channel: Channel) -> None:
        report, child = self.report, channel.child
        await super()._follow(channel)
        # It is silent from its answer until a summary begins, and must not be ended in between.
        while report.ended and not report.abandoned and child.status is None:
            if not self._store.is_answering(report.session_id or ""):
                break
            await asyncio.sleep(0.1)
            await super()._follow(channel)
        if child.status in (0, 1) and not (report.ended or report.lost_a_line):
            self._settle(is_over=True)
        has_compacted = any(step.is_summary for step in self._steps)
        if child.status == 1 and has_compacted and report.ended and not report.failure:
            # It exits with 1 after any error, even an overflow that it recovered from. The
            # process has ended, and its status is all that the runner still reads of it.
            channel.child = cast(Child, SimpleNamespace(status=0))

    def translate(self, record: Record) -> Iterable[Event]:
        if isinstance(session := record.get("sessionID"), str) and not self.report.began:
            yield self.started(session)
        match record:
            case {"type": "step_start"}:  # After an error too, if it recovers.
                self._begin_step(record.get("part", {}).get("messageID", ""))
            case {"type": "text", "part": {"metadata": {"compaction_continue": True}}}:
                self._step.is_summary = self._step.replaces_prompt = True
                self._settle(is_over=False)
            case {"type": "text", "part": {"text": str(text)}}:
                if not self._step.is_summary:
                    if not self.report.ended:  # What a failed request had said follows its error.
                        self.report.extend_message(text)
                        self._step.text += text
                    yield Text(text)
            case {"type": "reasoning", "part": {"text": str(text)}}:
                yield Reasoning(text)
            case {"type": "tool_use", "part": {"callID": str(call), "tool": name, "state": state}}:
                is_provider_s = "providerExecuted" in (record["part"].get("metadata") or ())
                if not (self._step.finish or self._step.error):
                    self._step.text = ""
                    self._step.calls_tools |= not is_provider_s
                yield from self._tool(call, name, state)
            case {"type": "step_finish", "part": dict(counts)}:
                yield from self._finish_step(counts)
            case {"type": "error", "error": dict(error)}:
                self._fail_step(error)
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
        if denial := settings.denial(name, given, error):
            self.report.denials.append(denial)
        yield ToolCall(call, name, given)
        yield ToolResult(call, error or str(state.get("output") or ""), bool(error))

    @property
    def _step(self) -> Step:
        return self._steps[-1]

    def _begin_step(self, message: str = "") -> None:
        last = self._step
        if last.finish or last.error:
            is_summary = (last.error or {}).get("name") == errors.OVERFLOW
        else:  # The first request, or one that is being retried.
            is_summary = self._steps.pop().is_summary
        self._steps.append(Step(is_summary=is_summary or self._store.is_summary(message)))
        self._go_on()

    def _fail_step(self, error: Record) -> None:
        if self._step.finish or self._step.error:  # It failed at once, and so had no `step_start`.
            has_answered = isinstance(outcomes.outcome(self._steps), str)
            self._begin_step()
            self._step.is_summary |= has_answered  # It has nothing else to ask for then.
        self._step.error = error
        self._settle(is_over=error.get("name") != errors.OVERFLOW or self._step.is_summary)

    def _finish_step(self, part: Record) -> Iterable[Event]:
        step = self._step
        step.finish = str(part.get("reason") or "unknown")
        self._settle(is_over=not step.is_summary)
        if part.get("tokens"):
            provider, _, model = (self.options.model or "").partition("/")
            source = self._store.model(part.get("messageID", "")) or (provider, model)
            yield self.used(*self.report.charges, outcomes.charge(part, *source))

    def _go_on(self) -> None:
        self.report.ended, self.report.failure, self.report.message = False, None, None

    def _settle(self, *, is_over: bool) -> None:
        if self.report.abandoned:
            return
        self._go_on()
        if is_over and (found := outcomes.outcome(self._steps)) is not None:
            outcomes.settle(self.report, found)
        outcomes.stop_if_futile(self.report, self._steps)
