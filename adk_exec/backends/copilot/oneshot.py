"""copilot as a backend. The same class serves one turn and a kept process."""

from __future__ import annotations

from ...process import Command
from ..acp.agent import AcpAgent
from .description import CopilotDescription
from .quirks import CopilotQuirks


class Copilot(CopilotDescription, AcpAgent):
    quirks_type = CopilotQuirks

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--acp")
        arguments.value(self.options.model, "--model")
        arguments.value(self.options.reasoning_effort, "--reasoning-effort", "--effort")
        return self.parser.quirks.restricted(arguments.ending_with())
