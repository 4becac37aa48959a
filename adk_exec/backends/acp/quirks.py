"""What we know about one agent, beyond the protocol. Each subclass is in its CLI's folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

from ...host import SERVER_NAME
from ...process import Command
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Choice
from ...protocols.json_lines import Record
from ...protocols.jsonrpc import RpcError
from ...usage import Charge
from ..equipment import McpServer
from ..failures import ErrorPatterns
from ..turn import Failure, Report, Turn
from . import permissions
from .errors import failure_of


class AgentQuirks:
    """This class is for an agent that has none that we know. An instance serves one turn."""

    has_message_ids = False
    """Whether a new `messageId` is known to mean that what came before is not the answer."""
    has_turn_usage = True
    """Whether the tokens in a prompt's response are that turn's, and not the session's."""
    error_patterns: ClassVar[ErrorPatterns] = {}
    extensions: ClassVar[Record] = {}
    """What we tell it that we can use, of its maker's additions to the protocol."""
    command_marks: ClassVar[tuple[str, ...]] = ("/",)
    """How the prompts begin that it takes for commands."""
    own_methods: ClassVar[tuple[str, ...]] = ()
    """How the names of its maker's own notifications begin. They go to `note`."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        """`programs` has each word of the command as the name of a program or a package."""
        return False

    def restricted(self, argv: list[str]) -> Command:
        """The user's command, with what makes the agent ask or holds it back."""
        return Command(argv)

    def servers(self) -> list[Record]:
        lent = [McpServer(SERVER_NAME, self.turn.tool_server)] if self.turn.tool_server else []
        return [*map(_declared, [*lent, *self.turn.mcp_servers])]

    def session_settings(self) -> Record:
        """The `_meta` with which a session is opened."""
        return {}

    def is_asking_again(self, call: Call) -> bool:
        """Whether this is a second question about a granted call that cannot have changed."""
        return False

    def mode(self, choice: Choice) -> str | None:
        return permissions.fitting_mode(choice, self.turn)

    def text(self, prompt: str) -> list[Record]:
        # A space of no width, or the agent would run the prompt as a command of its own.
        return [{"type": "text", "text": "\u200b" * self.is_command(prompt) + prompt}]

    def is_command(self, prompt: str) -> bool:
        return prompt.lstrip("\ufeff").lstrip().startswith(self.command_marks)

    def begin(self, session_id: str) -> None:
        """The prompt is about to be sent."""

    def note(self, notification: Record) -> None:
        """Take the parameters of one of its maker's own notifications, during the prompt."""

    def amended(self, update: Record) -> Iterable[Record]:
        """An update, and any that it implies, with the gaps filled.

        A tool call may gain the tool's `name`, and a `denial` if that is why it failed.
        """
        yield update

    def review(self, report: Report) -> None:
        """A look after each update, to abandon a turn that would never end."""

    def unreported_calls(self) -> Iterable[Record]:
        """The tool calls that the agent has still not told of, now that its turn is over."""
        return ()

    def charges(self) -> list[Charge]:
        """What the turn has used so far, by the agent's own records."""
        return []

    def prompt_failure(self, error: RpcError) -> Failure:
        return failure_of(error, self.error_patterns)

    def finish(self, report: Report, told: Failure | None) -> None:
        """Settle a turn that has ended. `told` is from the response, which may hide a failure."""
        if told:
            report.fail(told)


def _declared(server: McpServer) -> Record:
    if server.url:
        headers = [{"name": name, "value": value} for name, value in server.headers.items()]
        return {"type": "http", "name": server.name, "url": server.url, "headers": headers}
    program, *arguments = server.command
    return {"name": server.name, "command": program, "args": arguments, "env": []}


def notice(text: str, severity: str = "info") -> Record:
    """The update that stands for words which the agent sent as if they were the model's."""
    return {"sessionUpdate": "notice", "title": text, "severity": severity}


def text_content(text: str) -> list[Record]:
    """The content of a tool call that gave this text."""
    return [{"type": "content", "content": {"type": "text", "text": text}}]
