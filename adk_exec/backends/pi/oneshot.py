"""Starting `pi -p` and giving it a turn."""

from __future__ import annotations

from ...process import Command
from ..arguments import Arguments
from ..base import Backend
from .description import PiDescription
from .parser import PiParser
from .permissions import permit


class Pi(PiDescription, Backend):
    parser_type = PiParser
    parser: PiParser

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--print", "-p")
        self.is_plain = arguments.value("json", "--mode") == "text"
        self.configure(arguments)
        return Command(arguments.ending_with(), spool=True)

    def prompt(self) -> str:
        prompt = super().prompt()
        # It takes a leading slash for a command or a template, and trims white space first.
        is_command = self.turn.is_verbatim and prompt.lstrip("\ufeff").lstrip().startswith("/")
        return f"Task:\n{prompt}" if is_command else prompt

    def configure(self, arguments: Arguments) -> None:
        """The flags that do not depend on the mode."""
        turn = self.turn
        self._choose_model(arguments)
        arguments.value(self.options.reasoning_effort, "--thinking")
        permit(arguments, turn, self.program(self.options, turn.env)[0])
        self.parser.saves_session = arguments.given("--no-session") is None
        if turn.session_id:  # These are refused beside --session.
            arguments.withdraw("--session-id", has_value=True)
            arguments.withdraw("--fork", has_value=True)
        arguments.value(turn.session_id, "--session")

    def _choose_model(self, arguments: Arguments) -> None:
        env, model = self.turn.env, arguments.given("--model") or self.options.model
        provider, scope = env.get("PI_CODING_AGENT_PROVIDER"), env.get("PI_CODING_AGENT_MODELS")
        if provider and not model:  # --provider needs a model; a scope lets pi choose one.
            scope = scope or f"{provider}/**"
        elif provider and model and "/" not in model:
            arguments.value(provider, "--provider")
        arguments.value(model, "--model")
        arguments.value(scope or None, "--models")
