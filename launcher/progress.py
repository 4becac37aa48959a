"""One line on a terminal that shows what the agent is doing, the time and the tokens."""

from __future__ import annotations

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from adk_exec import events


def printable(text: str) -> str:
    """An agent's text must not get to drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


class Activity:
    """A few words on what an agent is doing."""

    def __init__(self) -> None:
        self.text, self._said = "working", ""

    def update(self, event: events.Event) -> None:
        match event:
            case events.Text(text):
                self.text = self._said = (self._said + text)[-60:]
            case events.Reasoning() | events.ToolResult():
                self.text, self._said = "thinking", ""
            case events.ToolCall(_, name, given):
                subject = next((value for value in given.values() if isinstance(value, str)), "")
                self.text, self._said = f"{name} {subject[:200]}", ""
            case events.CheckStarted(name):
                self.text, self._said = f"checking: {name}", ""
            case events.CheckFinished():
                self.text = "working"


class ProgressLine:
    def __init__(self, agent: str) -> None:
        self._agent, self._began = agent, time.monotonic()
        self._activity, self._tokens = Activity(), 0
        self._live = Live(
            console=Console(stderr=True),
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def update(self, event: events.Event) -> None:
        self._activity.update(event)
        if isinstance(event, events.UsageUpdate):
            self._tokens = event.usage.tokens.total

    def print(self, text: str) -> None:
        self._live.console.print(Text(text), soft_wrap=True)

    def _render(self) -> Text:
        tokens = f"  {self._tokens:,} tokens" if self._tokens else ""
        activity = printable(self._activity.text)
        figures = (f"  {clock(time.monotonic() - self._began)}{tokens}  ", "dim")
        return Text.assemble(
            (self._agent, "bold"), figures, activity, no_wrap=True, overflow="ellipsis"
        )
