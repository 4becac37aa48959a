"""A backend for a made-up CLI, `parrot`, which reads a prompt on stdin and prints JSON lines.

    pip install ./examples/plugin
    adk-exec parrot --prompt "Hello"

From this one class it gets typed answers, repair, sessions, usage, budgets and a subcommand.
"""

from collections.abc import Iterable
from typing import Any

from adk_exec.backends import Backend, Capabilities, Command, Installation, provider_failure
from adk_exec.events import Event, Text, Unknown
from adk_exec.usage import Charge, Tokens


class Parrot(Backend):
    name = "parrot"
    installation = Installation("parrot", how="ask its makers")
    capabilities = Capabilities(options=frozenset({"model"}))

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.value(self.options.model, "--model")
        arguments.value(self.turn.allow, "--permissions")
        arguments.value(self.turn.session_id, "--resume")
        return Command(arguments.ending_with())

    def translate(self, record: dict[str, Any]) -> Iterable[Event]:
        match record:
            case {"session": str(session_id)}:
                yield self.started(session_id)
            case {"say": str(text)}:
                self.report.extend_message(text)
                yield Text(text)
            case {"done": {"tokens": int(tokens)}}:
                self.report.ended = True
                yield self.used(Charge(Tokens(output=tokens), self.options.model))
            case {"error": str(message)}:
                self.report.fail(provider_failure(message))
            case _:
                yield Unknown(record)
