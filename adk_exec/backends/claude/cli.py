"""Starting `claude -p` and giving it a turn."""

from __future__ import annotations

import json

from ...errors import ConfigError
from ...host import SERVER_NAME, TOOL_SECONDS
from ...process import Command
from ..arguments import Arguments
from ..base import Capabilities, Installation
from .stream import ClaudeStream

_MODES = {"read-only": "dontAsk", "edit": "acceptEdits", "yolo": "bypassPermissions"}
_EFFORT = "CLAUDE_CODE_EFFORT_LEVEL"


class Claude(ClaudeStream):
    name = "claude"
    installation = Installation(
        "claude",
        "npm install -g @anthropic-ai/claude-code",
        overrides=("CLAUDE_CODE_BIN", "CLAUDE_BIN"),
        credential_variables=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        credential_files=(".claude/.credentials.json",),
        config_files=(".claude/settings.json", ".claude.json"),
    )
    capabilities = Capabilities(
        native_schema="open",
        options=frozenset({"model", "reasoning_effort", "fast", "tools"}),
        moves=True,
        longest_line=10_000,  # Its read tool leaves out a line that does not fit in one page.
    )

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments()
        arguments.switch("-p", "--print")
        output_format = arguments.given("--output-format") or "stream-json"
        arguments.value(output_format, "--output-format")
        self.is_plain = output_format == "text"
        self._takes_records = output_format == "stream-json" and arguments.given(
            "--input-format"
        ) in (None, "stream-json")
        if output_format == "stream-json":
            arguments.switch("--verbose")
            arguments.switch("--include-partial-messages")
        if self._takes_records:
            arguments.value("stream-json", "--input-format")
        self._permit(arguments)
        self._lend_tools(arguments)
        self._choose_model(arguments)
        self.choose_session(arguments)
        arguments.value(turn.schema and json.dumps(turn.schema), "--json-schema")
        if turn.readable:
            arguments.add(f"--add-dir={turn.readable}")
        needs_telling = turn.is_verbatim and not self._takes_records
        env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"} if needs_telling else {}
        if self.options.reasoning_effort and turn.env.get(_EFFORT):  # It would win over the flag.
            env[_EFFORT] = arguments.given("--effort") or self.options.reasoning_effort
        return Command(arguments.ending_with(), env, spool=True)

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
        mode = _MODES[self.turn.allow]
        arguments.value(mode, "--permission-mode", "--dangerously-skip-permissions")
        if self.turn.allow == "read-only":
            # The mode alone yields to allow rules in settings; tools that are absent cannot.
            arguments.value("Read,Grep,Glob", "--tools")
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
        if not self._takes_records:
            return self.prompt()
        message = {"role": "user", "content": self.prompt()}
        verbatim = {"client_composed": True} if self.turn.is_verbatim else {}
        return json.dumps({"type": "user", "message": message} | verbatim) + "\n"
