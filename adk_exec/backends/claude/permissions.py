"""What claude may do unasked, what it must ask about, and the answers."""

from __future__ import annotations

from ...errors import ConfigError
from ...host import SERVER_NAME, PermissionRequest
from ...protocols.json_lines import Record
from .. import approvals
from ..arguments import Arguments
from ..turn import Turn

_MODES = {
    **dict.fromkeys(("none", "read-only"), "dontAsk"),
    "edit": "acceptEdits",
    "yolo": "bypassPermissions",
}
_KINDS = {
    "Read": "read",
    **dict.fromkeys(("Grep", "Glob"), "search"),
    **dict.fromkeys(("Write", "Edit", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Bash", "PowerShell", "Monitor"), "execute"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "fetch"),
    "ExitPlanMode": "switch_mode",
}
_FILE_COMMANDS = ("rm", "rmdir", "mv", "cp", "sed", "mkdir", "touch")
"""The mode acceptEdits runs these unasked."""
_DENIAL = "This needs approval, which was not given."


def speaks_records(arguments: Arguments) -> bool:
    formats = map(arguments.given, ("--input-format", "--output-format"))
    return set(formats) <= {None, "stream-json"}


class Permissions:
    def __init__(self, turn: Turn, arguments: Arguments) -> None:
        self._turn, self._obstacle = turn, _obstacle_to_asking(arguments)
        self._has_callback = (
            turn.options.on_permission is not None and not turn.options.is_read_only
        )
        self._starts = turn.options.allowed_commands or () if turn.allow == "edit" else ()
        self.asks = self._has_callback or bool(self._starts and not self._obstacle)
        """Whether claude puts its questions to us."""

    def add_flags(self, arguments: Arguments) -> None:
        turn = self._turn
        if self._has_callback and self._obstacle:
            raise ConfigError(f"on_permission needs {self._obstacle}")
        mode = "default" if self._has_callback else _MODES[turn.allow]
        arguments.value(mode, "--permission-mode", "--dangerously-skip-permissions")
        allowed = [f"mcp__{SERVER_NAME}"] if turn.tool_server else []
        allowed += [] if self._has_callback else self._server_rules
        if self.asks:
            arguments.value("stdio", "--permission-prompt-tool")
            # That flag brings the tools that need a person. Plan mode needs its way out.
            leaving = "" if arguments.given("--permission-mode") == "plan" else ",ExitPlanMode"
            arguments.add(f"--disallowedTools=AskUserQuestion,EnterPlanMode{leaving}")
        elif self._starts:  # Its own rules must do, and they judge each command of a line alone.
            allowed += self._command_rules
            wanted = {start.split()[0] for start in self._starts}
            rules = (f"Bash({name}:*)" for name in _FILE_COMMANDS if name not in wanted)
            arguments.add(*(f"--disallowedTools={rule}" for rule in rules))
        arguments.add(*(f"--allowedTools={rule}" for rule in allowed))
        if turn.allow == "read-only":
            # The mode alone yields to allow rules in settings; tools that are absent cannot.
            arguments.value("Read,Grep,Glob", "--tools")
        if turn.options.is_read_only or turn.options.distrust_repository:
            # A repository's settings and .mcp.json run commands, with no prompt.
            arguments.value("user", "--setting-sources")
            arguments.switch("--strict-mcp-config")

    @property
    def settings(self) -> Record:
        """An ask rule wins over the mode, over allow rules and over its list of safe commands."""
        if self._has_callback:
            tools = [tool for tool, kind in _KINDS.items() if kind in ("edit", "execute")]
            return {
                "permissions": {"ask": [*tools, *self._server_rules]},
                "sandbox": {"autoAllowBashIfSandboxed": False},
            }
        # So we judge the whole of each line that has an allowed command, and claude the others.
        return {"permissions": {"ask": self._command_rules}} if self.asks else {}

    @property
    def _command_rules(self) -> list[str]:
        return [f"Bash({start}:*)" for start in self._starts]

    @property
    def _server_rules(self) -> list[str]:
        """With the star, as claude would split a bare name that holds "__"."""
        return [f"mcp__{server.name}__*" for server in self._turn.mcp_servers]

    async def allows(self, tool: str, given: Record) -> bool:
        kind, path = _KINDS.get(tool, "other"), given.get("file_path") or given.get("notebook_path")
        # Under plain edit it asks only about the edits that it refuses, as to its own settings.
        if not (self._has_callback or (self.asks and kind == "execute")):
            return False
        is_file = isinstance(path, str) and kind in ("read", "edit")
        paths = (str(self._turn.run_dir / str(path)),) if is_file else ()
        return await approvals.is_permitted(self._turn, PermissionRequest(tool, given, kind, paths))

    def denial(self, tool: str) -> str:
        """What the model is told."""
        if self._has_callback or _KINDS.get(tool) != "execute" or not self._starts:
            return _DENIAL
        return (
            f"{_DENIAL} These need none, on a line with no other command, variable or "
            f"redirection: {', '.join(self._starts)}"
        )


def _obstacle_to_asking(arguments: Arguments) -> str | None:
    if not speaks_records(arguments):
        return (
            "claude's stream-json input and output; "
            "leave out your own --input-format and --output-format"
        )
    if arguments.given("--permission-prompt-tool") not in (None, "stdio"):
        return "claude's questions; leave out your own --permission-prompt-tool"
    for flag, value in (("--permission-prompts", "none"), ("--permission-mode", "dontAsk")):
        if arguments.given(flag) == value:
            return f"claude's questions; leave out your own {flag} {value}"
    return None
