"""One turn through cursor's print mode."""

from __future__ import annotations

from ...events import Notice
from ...process import Command
from ...protocols.connection import Connection
from ..arguments import Arguments
from ..base import Backend
from .description import CursorDescription
from .models import with_effort
from .parser import CursorParser


class Cursor(CursorDescription, Backend):
    parser_type = CursorParser
    parser: CursorParser

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--print", "-p")
        self.is_plain = arguments.value("stream-json", "--output-format") == "text"
        self.parser.is_partial = arguments.given("--stream-partial-output") is not None
        self.permit(arguments)
        self.parser.model = arguments.value(self.model_variant(), "--model") or None
        arguments.value(self.turn.session_id, "--resume")
        return Command(arguments.ending_with(), spool=True)

    def permit(self, arguments: Arguments) -> None:
        arguments.switch("--trust")
        if arguments.given("--force", "-f", "--yolo") is not None:
            return
        if self.turn.allow == "yolo":
            arguments.add("--force")
            return
        arguments.value("enabled", "--sandbox")
        if self.turn.allow == "read-only":  # Its plan mode would answer with a plan.
            arguments.value("ask", "--mode", "--plan")

    def model_variant(self) -> str | None:
        model, effort = self.options.model, self.options.reasoning_effort
        return (model and effort and with_effort(model, effort)) or model

    async def run_turn(self, connection: Connection) -> None:
        model, effort = self.options.model, self.options.reasoning_effort
        if effort and not (model and with_effort(model, effort)):
            advice = (
                f"{model} runs as it is named; `agent models` lists the names"
                if model
                else "give --model too"
            )
            ignored = f"cursor takes an effort only as part of a model's name; {advice}"
            await connection.emit(Notice(ignored, "warning"))
        await super().run_turn(connection)
