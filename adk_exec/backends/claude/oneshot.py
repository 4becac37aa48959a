"""Starting `claude -p` and giving it a turn."""

from __future__ import annotations

import json

from ...errors import ConfigError
from ...host import SERVER_NAME, TOOL_SECONDS
from ...process import Command
from ..arguments import Arguments
from . import billing
from .description import ClaudeDescription
from .protocol import ClaudeControl

_MODES = {"read-only": "dontAsk", "edit": "acceptEdits", "yolo": "bypassPermissions"}
BUDGET_FLAG = "--max-budget-usd"
_EFFORT = "CLAUDE_CODE_EFFORT_LEVEL"


class Claude(ClaudeDescription, ClaudeControl):
    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments()
        arguments.switch("-p", "--print")
        output_format = arguments.value("stream-json", "--output-format")
        self.is_plain = output_format == "text"
        self._takes_records = speaks_records(arguments)
        if output_format == "stream-json":
            arguments.switch("--verbose")
            arguments.switch("--include-partial-messages")
            arguments.switch("--include-hook-events")  # Or a hook would stop it with no reason.
        if self._takes_records:
            arguments.value("stream-json", "--input-format")
        self._permit(arguments)
        self._lend_tools(arguments)
        self._choose_model(arguments)
        self.choose_session(arguments)
        arguments.value(turn.schema and json.dumps(turn.schema), "--json-schema")
        arguments.value(self.options.max_cost or None, BUDGET_FLAG)
        if turn.attachments_dir:
            arguments.add(f"--add-dir={turn.attachments_dir}")
        # A pipe is quicker to follow, and loses output only when the process exits.
        return Command(arguments.ending_with(), self._variables(arguments), spool=not turn.is_warm)

    def configure(self, arguments: Arguments) -> dict[str, str | None]:
        """Add the flags that its TUI takes too, and return the variables that go with them."""
        self._permit(arguments)
        self._choose_model(arguments)
        return self._variables(arguments)

    def _variables(self, arguments: Arguments) -> dict[str, str | None]:
        turn = self.turn
        env = billing.variables(turn.route, turn.env)
        if turn.is_verbatim and not self._takes_records:
            env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
        if self.options.allowed_commands:  # As for a lent tool, in place of its two minutes.
            for name in {"BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"} - turn.env.keys():
                env[name] = str(TOOL_SECONDS * 1000)
        if self.keeps_input_open:
            env["CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"] = "1"
        if self.options.reasoning_effort and turn.env.get(_EFFORT):  # It would win over the flag.
            env[_EFFORT] = arguments.given("--effort") or self.options.reasoning_effort
        return env

    def _choose_model(self, arguments: Arguments) -> None:
        options = self.options
        arguments.value(options.model, "--model")
        arguments.value(options.reasoning_effort, "--effort")
        if options.fast is None:
            return
        if arguments.given("--settings") is not None:
            raise ConfigError(
                "claude takes --settings once, and fast needs it; "
                'leave fast unset and put "fastMode" in your own --settings'
            )
        arguments.add("--settings", json.dumps({"fastMode": options.fast}))

    def _permit(self, arguments: Arguments) -> None:
        mode = "default" if self.asks else _MODES[self.turn.allow]
        arguments.value(mode, "--permission-mode", "--dangerously-skip-permissions")
        if self.asks:
            if not self._takes_records:
                raise ConfigError(
                    "on_permission needs claude's stream-json input and output; "
                    "leave out your own --input-format and --output-format"
                )
            arguments.value("stdio", "--permission-prompt-tool")
            # That flag brings the tools that need a person. Plan mode needs its way out.
            leaving = "" if arguments.given("--permission-mode") == "plan" else ",ExitPlanMode"
            arguments.add(f"--disallowedTools=AskUserQuestion,EnterPlanMode{leaving}")
        for start in self.options.allowed_commands or () if self.turn.allow == "edit" else ():
            arguments.add(f"--allowedTools=Bash({start}:*)")
        if self.turn.allow == "read-only":
            # The mode alone yields to allow rules in settings; tools that are absent cannot.
            arguments.value("Read,Grep,Glob", "--tools")
        if self.turn.allow == "read-only" or self.options.distrust_repository:
            # A repository's settings and .mcp.json run commands, with no prompt.
            arguments.value("user", "--setting-sources")
            arguments.switch("--strict-mcp-config")

    def _lend_tools(self, arguments: Arguments) -> None:
        if not self.turn.tool_server:
            return
        program, *words = self.turn.tool_server
        server = {"command": program, "args": words, "timeout": TOOL_SECONDS * 1000}
        # Or the model would see only the tools' names until it searched for them.
        config = {"mcpServers": {SERVER_NAME: server | {"alwaysLoad": True}}}
        # With "=", as these flags would take the user's next words too.
        arguments.add(f"--mcp-config={json.dumps(config)}", f"--allowedTools=mcp__{SERVER_NAME}")

    def standard_input(self) -> str:
        return self.prompt_record() if self._takes_records else self.prompt()


def speaks_records(arguments: Arguments) -> bool:
    formats = map(arguments.given, ("--input-format", "--output-format"))
    return set(formats) <= {None, "stream-json"}
