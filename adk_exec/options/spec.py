"""What is said of an option when it is declared. All code that treats options alike asks here."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ..frozen import frozen
from .checks import Check


class Trait(enum.Flag):
    """An option with none shapes the CLI's process, goes to a fallback, and is refused in tmux."""

    NONE = 0
    PER_TURN = enum.auto()
    """It says what to ask or how long to wait, so a kept process can serve any value."""
    PER_TASK = enum.auto()
    """It belongs to one task, so a team's node does not keep it for later messages."""
    AGENT_SPECIFIC = enum.auto()
    """It is meant for the chosen CLI, so a fallback does not get it."""
    INHERITED = enum.auto()
    """A teammate gets it from a lead that has the same backend."""
    REMEMBERED = enum.auto()
    """A named session stores it, since a CLI that resumes may silently go back to its default."""
    IN_TMUX = enum.auto()
    """It applies to a TUI."""
    FIXED_IN_TMUX = enum.auto()
    """A tmux session records it, and a later command may not give another value."""
    TYPED_ONLY = enum.auto()
    """Only a typed run looks at it."""
    BUDGET = enum.auto()
    SCHEMA = enum.auto()
    CALLBACK = enum.auto()
    PROGRAM = enum.auto()
    """Its first word names a program."""
    VARIABLES = enum.auto()
    """It holds environment variables, whose values are secrets."""


class Group(enum.StrEnum):
    """The headings under which help and the reference list options, in their order."""

    COMMON = "Common options"
    TYPED = "Typed answers"
    CHANGES = "Checks and changes"
    OUTPUT = "Output"
    SESSIONS = "Sessions"
    MODEL = "Model and billing"
    TOOLS = "Instructions, tools and permissions"
    LIMITS = "Budgets and fallback"
    PROCESS = "The agent's process"
    ACP = "ACP agents"
    CONTAINERS = "Containers"
    MODAL = "Modal"


@frozen
class Spec:
    """All that is declared of one option."""

    check: Check
    help: str
    flags: tuple[str, ...] = ()
    metavar: str | None = None
    """None for a switch."""
    gather: Callable[[Sequence[str]], Any] | None = None
    """For a flag that repeats: makes one value of all that were given."""
    applies_to: Literal["all", "command", "backend", "some"] = "all"
    """With "some", the backends whose capabilities list it."""
    is_setting: bool = False
    """Whether config.toml can give it a default."""
    is_data: bool = True
    """False for secrets and live objects, which are never shown or stored."""
    traits: Trait = Trait.NONE
    requires: str | None = None
    """The option without which it has no effect. A default goes only with that one's default."""
    overrides: str | None = None
    """The option that says the same in another way, and whose default it therefore cancels."""
    group: str = Group.COMMON
    """The heading that it is listed under."""
