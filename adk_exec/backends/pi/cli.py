"""Starting `pi -p` and giving it a turn."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...errors import AuthError, CrashError, shorten
from ...options import Options
from ...process import Command
from ..arguments import Arguments
from ..base import Backend, Capabilities, Installation
from ..turn import Failure
from .errors import NO_KEY
from .permissions import permit
from .stream import PiStream

_ELSEWHERE = "Session found in different project: "


class Pi(PiStream):
    name = "pi"
    tui = "adk_exec.backends.pi.tui:PiTui"
    installation = Installation(
        "pi",
        "npm install -g @earendil-works/pi-coding-agent",
        overrides=("PI_CODING_AGENT_BIN",),
        credential_variables=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_OAUTH_TOKEN",
            "OPENAI_API_KEY",
            "GEMINI_API_KEY",
            "OPENROUTER_API_KEY",
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        credential_files=(".pi/agent/auth.json",),
        config_files=(".pi/agent/settings.json", ".pi/agent/models.json"),
        relocations=(("PI_CODING_AGENT_DIR", ".pi/agent"),),
    )
    # Its read tool gives at most 50 KB at a time, and a character can take three bytes.
    capabilities = Capabilities(
        options=frozenset({"model", "reasoning_effort"}), reports_cost=True, longest_line=16_000
    )

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        return {"model": model} if (model := env.get("PI_CODING_AGENT_MODEL")) else {}

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        prefix, slash, _ = (options.model or "").partition("/")
        return (prefix if slash else env.get("PI_CODING_AGENT_PROVIDER")) or None

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        from .rpc import PiRpc

        theirs = Arguments(options.cmd or ("pi",), options.extra_args or ())
        return PiRpc if theirs.given("--mode", "--print", "-p") is None else None

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--print", "-p")
        mode = arguments.given("--mode") or "json"
        self.is_plain = mode == "text"
        arguments.value(mode, "--mode")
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

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        if self.arguments().given("--no-session") is not None:
            self.report.session_id = None  # It names one all the same.
        if self.report.ended:
            return
        if exit_code and re.search(f"{NO_KEY}|Authentication failed for", stderr):
            self.report.fail(Failure(AuthError, shorten(stderr.strip(), 1000)))
        elif _ELSEWHERE in stderr:  # It asks whether to fork, and exits with 0.
            home = stderr.partition(_ELSEWHERE)[2].partition("\n")[0]
            self.report.fail(Failure(CrashError, f"the session belongs to {home}; run it there"))
        elif exit_code == 0 and self.report.began and not self.turn.is_warm:
            if self._has_lifecycle and not self._is_running:
                self._judge()  # Not every release says that it has settled.
            elif not (self._has_lifecycle or self._last):
                self.handled_locally(stderr)
