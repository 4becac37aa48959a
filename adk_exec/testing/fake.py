"""A backend with scripted answers and failures, for tests that need no CLI."""

from __future__ import annotations

import contextlib
import uuid
from typing import Any, Self

from ..backends import Backend, Capabilities, Command, Connection, Failure, Installation, Turn
from ..backends.registry import registered
from ..contract import strict_json
from ..errors import RunError
from ..events import Event, Text, ToolCall
from ..options import SPECS
from ..usage import Charge, Tokens


class FakeBackend:
    """While its block lasts, `backend=name` plays a script. Naming a real backend replaces it.

    Each turn takes items from the script up to the next that is not an event. That is a string
    (the final message), a RunError (a failure of that kind), a function of the Turn that returns
    an item, or any other value (an answer in JSON). The last item repeats.

    An answer reports 120 tokens, but the run's record in the history has none.
    """

    def __init__(self, *script: Any, name: str = "fake") -> None:
        if not script or isinstance(script[-1], Event):
            raise ValueError("the script must end with an answer or a failure")
        self.name, self._script = name, list(script)
        self.turns: list[Turn] = []
        """What it has been asked: each has `prompt`, `options` and `session_id`."""
        self._registration = contextlib.ExitStack()

    def __enter__(self) -> Self:
        backend = type("Fake", (_Player,), {"name": self.name, "fake": self})
        self._registration.enter_context(registered(backend))
        return self

    def __exit__(self, *_: object) -> None:
        self._registration.close()

    def _next(self, turn: Turn) -> Any:
        item = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        return item(turn) if callable(item) else item


class _Player(Backend):
    fake: FakeBackend
    is_simulated = True
    installation = Installation("true", "")
    capabilities = Capabilities(
        options=frozenset(SPECS), resumes_in_any_directory=True, can_run_without_tools=True
    )

    def command(self) -> Command:
        return Command([self.installation.program])

    async def run_turn(self, connection: Connection) -> None:
        report = self.report
        self.fake.turns.append(self.turn)
        await connection.emit(self.started(self.turn.session_id or str(uuid.uuid4())))
        while isinstance(item := self.fake._next(self.turn), Event):
            report.called_a_tool |= isinstance(item, ToolCall)
            await connection.emit(item)
        report.end()
        if isinstance(item, RunError):
            report.fail(Failure(type(item), str(item), spoils_session=item.session_lost))
            return
        report.message = message = item if isinstance(item, str) else strict_json.dump(item)
        await connection.emit(Text(message))
        await connection.emit(
            self.record_usage(Charge(Tokens(input=100, output=20), self.options.model))
        )
