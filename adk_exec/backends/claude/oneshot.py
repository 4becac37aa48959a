"""Starting `claude -p` and giving it a turn."""

from __future__ import annotations

import json
import re

from ...errors import ConfigError
from ...host import TOOL_SECONDS
from ...process import Command
from ..arguments import Arguments
from . import billing, equipment
from .description import ClaudeDescription
from .permissions import speaks_records
from .protocol import ClaudeControl

BUDGET_FLAG = "--max-budget-usd"
_ATTRIBUTION = "CLAUDE_CODE_ATTRIBUTION_HEADER"
_EFFORT = "CLAUDE_CODE_EFFORT_LEVEL"
_VERSIONED_MODEL = r"(?:claude-)?((?:opus|sonnet|haiku|fable)-\d+(?:[.-]\d+)?(?:-\d{8})?)"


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
            if turn.images or turn.is_warm:  # Only the echo tells of an image that it left out.
                arguments.switch("--replay-user-messages")
        elif turn.mcp_servers:
            raise ConfigError(
                "mcp_servers needs claude's stream-json input and output, to tell that they "
                "started; leave out your own --input-format and --output-format"
            )
        env = self.configure(arguments)
        equipment.add_flags(turn, arguments)
        has_system_prompt = False
        if turn.allow == "none":
            from . import no_tools  # A plain run's start-up is a benchmark target.

            no_tools.add_flags(arguments, takes_records=self._takes_records)
            env |= no_tools.VARIABLES
            if turn.has_short_prompt:
                env |= no_tools.SHORT_PROMPT_VARIABLES
                has_system_prompt = no_tools.replace_system_prompt(turn, arguments)
        if (text := self.options.append_system_prompt) and not has_system_prompt:
            equipment.append_system_prompt(text, turn, arguments)
        if turn.fork:
            from . import fork

            fork.add_flags(turn.fork, turn, arguments)
        self.choose_session(arguments)
        arguments.value(turn.schema and json.dumps(turn.schema), "--json-schema")
        arguments.value(self.options.max_cost or None, BUDGET_FLAG)
        # A pipe is quicker to follow, and loses output only when the process exits.
        return Command(arguments.ending_with(), env, spool=not turn.is_warm)

    def configure(self, arguments: Arguments) -> dict[str, str | None]:
        """Add the flags that its TUI takes too, and return the variables that go with them."""
        self.permissions.add_flags(arguments)
        arguments.value(self._model_id(), "--model")
        arguments.value(self.options.reasoning_effort, "--effort")
        self._add_settings(arguments)
        return self._variables(arguments)

    def _model_id(self) -> str | None:
        """It knows `opus` and `claude-opus-4-6`, but not `opus-4.6`."""
        model = self.options.model
        if not model or self.turn.endpoint:  # Another server has names of its own.
            return model
        short = re.fullmatch(_VERSIONED_MODEL, model.lower())
        return f"claude-{short[1].replace('.', '-')}" if short else model

    def _variables(self, arguments: Arguments) -> dict[str, str | None]:
        turn = self.turn
        env = billing.variables(turn.route, turn.env)
        if turn.endpoint:
            model = arguments.given("--model") or self.options.model or ""
            env |= billing.without_paid_routes()
            env |= equipment.endpoint_variables(turn.endpoint, model)
            if _ATTRIBUTION not in turn.env:  # It varies, and would come first in a cached prompt.
                env[_ATTRIBUTION] = "0"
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

    def _add_settings(self, arguments: Arguments) -> None:
        fast, settings = self.options.fast, self.permissions.settings
        if arguments.given("--settings") is None:
            settings |= {} if fast is None else {"fastMode": fast}
            arguments.value(json.dumps(settings) if settings else None, "--settings")
        elif fast is None:
            self._late_settings = settings
        else:
            raise ConfigError(
                "claude takes --settings once, and fast needs it; "
                'leave fast unset and put "fastMode" in your own --settings'
            )

    def standard_input(self) -> str:
        return self.prompt_record() if self._takes_records else self.prompt()
