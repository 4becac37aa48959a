"""A run under `--sdk-format`: its trace, and its result."""

from __future__ import annotations

import codecs
import json
from typing import Any

import click

from adk_exec import ExecRunner, Invocation, Result, RunError
from adk_exec.backends import get_backend
from adk_exec.events import Event, Fallback
from adk_exec.options import Options

from .output import Output, Stdout
from .sdk import configured, envelope, print_result

_LONGEST_RECORD = 1 << 20  # In characters. The SDK refuses a line of many megabytes.


class _Trace(Stdout):
    """Puts each of the agent's lines in an envelope. A long one goes in numbered pieces."""

    def __init__(self, agent: str) -> None:
        self.agent, self._pending, self._pieces = agent, "", 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: bytes) -> None:
        *whole, rest = self._decoder.decode(data).split("\n")
        for text in whole:
            self._extend(text)
            self.end_line()
        self._extend(rest)

    def write_line(self, line: str) -> None:
        self.end_line()
        self._print(value=json.loads(line))

    def end_line(self) -> None:
        line, self._pending = self._pending.removesuffix("\r"), ""
        if self._pieces:
            self._print(raw=line, partial=False, sequence=self._pieces)
            self._pieces = 0
        elif line.strip():
            try:
                self._print(value=json.loads(line))
            except (ValueError, RecursionError):
                self._print(raw=line)

    def _extend(self, text: str) -> None:
        self._pending += text
        while len(self._pending) > _LONGEST_RECORD:
            self._print(raw=self._pending[:_LONGEST_RECORD], partial=True, sequence=self._pieces)
            self._pending, self._pieces = self._pending[_LONGEST_RECORD:], self._pieces + 1

    def _print(self, **data: Any) -> None:
        click.echo(envelope("trace", "invoke", data={"agent": self.agent, **data}))


class SdkOutput(Output):
    """A run's trace and result. The error of a failed one is printed as the command exits."""

    _stdout: _Trace
    _options: Options

    @classmethod
    def of(cls, given: dict[str, Any], sdk_format: str) -> Output:
        given["native"] = sdk_format == "ndjson"
        return cls.take(given)

    def needs(self, task: Invocation | str) -> dict[str, Any]:
        return {}  # Only events tell of the session and the model.

    async def run(self, runner: ExecRunner, task: Invocation | str) -> None:
        self._options, self._stdout = runner.options, _Trace(runner.options.backend or "")
        await super().run(runner, task)

    def _show(self, event: Event) -> None:
        if isinstance(event, Fallback):
            self._stdout.end_line()
            self._stdout.agent = event.backend
        super()._show(event)

    def print_failure(self, error: RunError, is_typed: bool) -> None:
        self._stdout.end_line()
        self._print_usage(error.result, is_typed=True)  # So that it goes to stderr.

    def print_result(self, result: Result, is_typed: bool) -> None:
        self._stdout.end_line()
        usage, backend = result.usage.to_json(), get_backend(result.backend)
        options = configured(result.backend, self._options)
        is_chosen = result.backend == self._options.backend
        has_effort = "reasoning_effort" in backend.capabilities.options
        data = {
            "agent": result.backend,
            "provider": usage["provider"] or backend.provider(options, options.environment()),
            "model": usage["model"] or (options.model if is_chosen else None),
            "reasoningEffort": options.reasoning_effort if has_effort else None,
            "finalMessage": result.output_json if is_typed else result.final_message,
            "nativeSessionId": result.session_id,
            "usage": usage if self.usage else None,
        }
        print_result("invoke", {name: value for name, value in data.items() if value is not None})
