"""qwen as a backend. The same class serves one turn and a kept process."""

from __future__ import annotations

from ...errors import ConfigError
from ...process import Command
from ..acp.agent import AcpAgent
from .description import QwenDescription
from .quirks import QwenQuirks


class Qwen(QwenDescription, AcpAgent):
    quirks_type = QwenQuirks

    def command(self) -> Command:
        if self.options.is_remote:
            raise ConfigError(
                "qwen cannot run in a container or on Modal, where a reply that was cut off would "
                "look whole; run it on this machine, or use another agent"
            )
        arguments = self.arguments()
        arguments.switch("--acp")
        arguments.value(self.options.model, "--model", "-m")
        return self.parser.quirks.restricted(arguments.ending_with())
