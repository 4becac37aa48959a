"""One turn through cursor's print mode."""

from __future__ import annotations

import re

from ...events import Notice
from ...process import Command
from ...protocols.connection import Connection
from ..arguments import Arguments
from ..base import Backend
from .description import CursorDescription
from .parser import CursorParser

_VARIANT = re.compile(r"(.+?)(?:-(?:none|low|medium|high|xhigh|extra-high))?(-fast)?")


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
        """It has no flag for effort: that is a suffix of the model's name, or a parameter in it."""
        model, effort = self.options.model, self.options.reasoning_effort
        if not model or not effort:
            return model
        family, bracket, inside = model.removesuffix("]").partition("[")
        if bracket:
            others = [p for p in inside.split(",") if p and not p.startswith("effort=")]
            return f"{family}[{','.join([*others, f'effort={effort}'])}]"
        parts = _VARIANT.fullmatch(model)
        return f"{parts[1]}-{effort}{parts[2] or ''}" if parts else model

    async def run_turn(self, connection: Connection) -> None:
        if self.options.reasoning_effort and not self.options.model:
            ignored = "cursor takes an effort only as part of a model's name; give --model too"
            await connection.emit(Notice(ignored, "warning"))
        await super().run_turn(connection)
