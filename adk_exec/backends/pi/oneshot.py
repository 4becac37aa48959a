"""Starting `pi -p` and giving it a turn."""

from __future__ import annotations

from ...process import Command
from ..arguments import Arguments
from ..base import Backend
from . import equipment, mcp, no_tools
from .description import PiDescription
from .fork import start_from_copy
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
        images = [f"@{image.path}" for image in self.turn.images]
        if images and not self.is_plain:
            equipment.warn_of_unseen_images(arguments, self.turn)
        env = equipment.unset_variables(self.turn)
        return Command(arguments.ending_with(*images), env=env, spool=True)

    def prompt(self) -> str:
        prompt = super().prompt()
        # It takes a leading slash for a command or a template, and trims white space first.
        is_command = self.turn.is_verbatim and prompt.lstrip("\ufeff").lstrip().startswith("/")
        return f"Task:\n{prompt}" if is_command else prompt

    def configure(self, arguments: Arguments) -> None:
        """The flags that do not depend on the mode."""
        turn = self.turn
        if turn.endpoint:
            equipment.use_endpoint(arguments, turn, turn.endpoint)
        else:
            self._choose_model(arguments)
        arguments.value(self.options.reasoning_effort, "--thinking")
        permit(arguments, turn, self.program(self.options, turn.env)[0])
        mcp.add_servers(arguments, turn)
        if not (turn.allow == "none" and no_tools.choose_system_prompt(arguments, turn)):
            equipment.add_instructions(arguments, turn)
        self.parser.saves_session = arguments.given("--no-session") is None
        if turn.session_id or turn.fork:  # These named the conversation as it began.
            arguments.withdraw("--session-id", has_value=True)
            arguments.withdraw("--fork", has_value=True)
        if turn.fork:
            start_from_copy(arguments, turn, turn.fork)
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
