"""What a backend is asked to do, and what it reports back."""

from __future__ import annotations

import enum
import inspect
import logging
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import Any

from .._aliases import field_aliases
from .._sync import in_daemon_thread
from ..errors import LimitError, RunError
from ..frozen import frozen
from ..host import PermissionRequest
from ..limits import DOCUMENT_BYTES, MB
from ..options import Allow, Options
from ..results import Denial
from ..usage import Charge
from .equipment import Endpoint, Fork, Image, McpServer

NATIVE_ROUTE = "native"
"""The billing route on which we leave the CLI's authentication alone."""
SUBSCRIPTION_ROUTE = "subscription"

_SHORT_PROMPT = (
    "You answer for a program. The message has all that you need, and you can neither read files "
    "nor run commands. Give the answer in exactly the form that it asks for."
)


@dataclass(eq=False)
class Steer:
    """A message that the caller has added to a turn. It is verbatim, as a typed prompt is."""

    text: str
    is_delivered: bool = False
    """Set it only once the CLI shows that the model has it. Else it goes into the next prompt."""
    is_earlier: bool = False
    """It is left from a turn that ended before it could be delivered."""


@field_aliases(readable="attachments_dir")
@frozen
class Turn:
    """What a backend is asked to do: one prompt, with its options and its conversation."""

    prompt: str
    options: Options
    run_dir: Path
    scratch: Path
    """A private folder for the backend's own files, removed after the run."""
    env: Mapping[str, str] = field(repr=False)
    session_id: str | None = None
    """The CLI's session to continue."""
    schema: dict[str, Any] | None = None
    """For the CLI's own structured output, already in its dialect."""
    is_verbatim: bool = False
    """The CLI must not expand `@path` or run `/command` in this prompt."""
    attachments_dir: Path | None = None
    """A folder outside the run directory with files that the prompt names."""
    tool_server: tuple[str, ...] | None = None
    """The command of the stdio MCP server that has the lent tools."""
    route: str = NATIVE_ROUTE
    is_warm: bool = False
    """It runs in the CLI's protocol for a kept process, though the process may not be kept."""
    steers: tuple[Steer, ...] = ()
    """Those that the prompt holds."""
    fork: Fork | None = None
    """Set in place of `session_id`, until the copy exists."""
    images: tuple[Image, ...] = ()
    """To be sent with the prompt, which also names their files."""
    mcp_servers: tuple[McpServer, ...] = ()
    endpoint: Endpoint | None = None
    extra_dirs: tuple[Path, ...] = ()
    """`add_dirs`, absolute and with links resolved."""
    has_short_prompt: bool = False
    """Under `none`, whether `system_prompt` is to replace the CLI's own."""
    is_pooled: bool = False
    """Its process may have served other conversations, of which it must know nothing."""
    is_shared: bool = False
    """Its process serves others at the same time, and `scratch` is that of all of them."""
    may_stay_unsaved: bool = False
    """It is a shared item with no tools, which can start over, so the CLI need not store it."""

    @property
    def response_format(self) -> dict[str, Any]:
        """`schema` as the Chat Completions API takes it. A server may then hold its model to it."""
        return {"type": "json_schema", "json_schema": {"name": "answer", "schema": self.schema}}

    @property
    def system_prompt(self) -> str:
        """The whole of it, with `append_system_prompt`."""
        return "\n\n".join(filter(None, [_SHORT_PROMPT, self.options.append_system_prompt]))

    @property
    def allow(self) -> Allow:
        return self.options.allow or "edit"

    @property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home()).resolve()

    async def is_approved(self, request: PermissionRequest) -> bool:
        """Ask `on_permission`. Anything but True denies, and so does an exception."""
        decide = self.options.on_permission
        try:
            # In a thread, because it may wait for a person.
            verdict = await in_daemon_thread(decide, request) if callable(decide) else False
            return (await verdict if inspect.isawaitable(verdict) else verdict) is True
        except Exception:
            logging.getLogger("adk_exec").exception("on_permission raised, so the call is denied")
            return False


@field_aliases(ends_subscription="subscription_limit_reason")
@frozen
class Failure:
    """A CLI's own terminal error. Never make one from the model's or a tool's text."""

    error: type[RunError]
    message: str
    subscription_limit_reason: str | None = None
    """Why a subscription cannot serve this turn, though a paid route could."""
    blames_schema: bool = False
    """The provider or the CLI refused the native schema, so an attempt without it may work."""
    spoils_session: bool = False
    """Every later turn in this session would fail too, so the next must start a new one."""
    blames_prompt: bool = False
    """It may be a refusal of our short system prompt, or of the settings that go with it."""


class Outcome(enum.Enum):
    """How a turn went or, while it is under way, how it would have gone had it stopped now."""

    NOT_STARTED = enum.auto()
    """The CLI has not spoken its protocol. Plain output is judged by its exit code alone."""
    CUT_OFF = enum.auto()
    """The CLI has not said that the turn is over."""
    INTERRUPTED = enum.auto()
    """We stopped it, for a timeout, a budget or a limit."""
    ANSWERED = enum.auto()
    FAILED = enum.auto()


@field_aliases(
    abandoned="ends_process", worked="called_a_tool", lost_a_line="skipped_oversize_line"
)
@dataclass
class Report:
    """Filled in as the turn goes, so that it holds what there was if the turn is cut short."""

    session_id: str | None = None
    began: InitVar[bool] = False
    ended: InitVar[bool] = False
    ends_process: bool = False
    """Whatever the outcome, read no more and do not keep the process."""
    called_a_tool: bool = False
    """If so, the prompt must not be replayed."""
    skipped_oversize_line: bool = False
    failure: Failure | None = None
    charges: list[Charge] = field(default_factory=list)
    denials: list[Denial] = field(default_factory=list)
    _pieces: list[str] | None = None
    _length: int = 0
    outcome: Outcome = Outcome.NOT_STARTED

    def __post_init__(self, began: bool, ended: bool) -> None:
        if began or ended:
            (self.end if ended else self.start)()

    @property
    def has_started(self) -> bool:
        return self.outcome is not Outcome.NOT_STARTED

    @property
    def has_ended(self) -> bool:
        return self.outcome in (Outcome.ANSWERED, Outcome.FAILED)

    @property
    def message(self) -> str | None:
        """What the agent has said since its last tool call."""
        return None if self._pieces is None else "".join(self._pieces)

    @message.setter
    def message(self, text: str | None) -> None:
        self._pieces, self._length = None, 0
        if text is not None:
            self.extend_message(text)

    def extend_message(self, piece: str) -> None:
        self._length += len(piece)
        if self._length > DOCUMENT_BYTES:
            too_long = f"its answer is larger than the limit of {DOCUMENT_BYTES // MB} MB"
            self.abandon(Failure(LimitError, too_long))
        elif self._pieces is None:
            self._pieces = [piece]
        else:
            self._pieces.append(piece)

    def start(self) -> None:
        if self.outcome is Outcome.NOT_STARTED:
            self.outcome = Outcome.CUT_OFF

    def end(self) -> None:
        """The CLI says that the turn is over. Unless it failed, the message is the answer."""
        self.outcome = Outcome.FAILED if self.failure else Outcome.ANSWERED

    def answer(self, message: str | None) -> None:
        self.failure, self.message = None, message
        self.end()

    def fail(self, failure: Failure) -> None:
        self.failure, self.message = failure, None
        self.end()

    def abandon(self, failure: Failure) -> None:
        self.fail(failure)
        self.ends_process = True

    def reopen(self, *, afresh: bool = False) -> None:
        """The CLI goes on after all. `afresh` forgets its message and its failure too."""
        if self.has_ended:
            self.outcome = Outcome.CUT_OFF
        if afresh:
            self.failure = self.message = None


def _set_began(report: Report, value: bool) -> None:
    if not report.has_ended:
        report.outcome = Outcome.CUT_OFF if value else Outcome.NOT_STARTED


# Two released flags that the outcome has replaced. The constructor takes them too.
Report.began = Report.protocol_started = Report.has_started.setter(_set_began)  # type: ignore
Report.ended = Report.has_ended.setter(lambda r, value: r.end() if value else r.reopen())  # type: ignore
