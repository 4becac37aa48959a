"""ExecAgent's keywords, for type checkers and editors. A test compares them with its fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from google.adk.agents import BaseAgent
from google.adk.agents.base_agent import AfterAgentCallback, BeforeAgentCallback
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import RetryConfig
from pydantic import BaseModel

from ..options.keywords import SharedKeywords
from ..options.types import Duration, SchemaSource
from ..results import Result

Callbacks = Callable[..., Any] | list[Callable[..., Any]] | None


class AgentOptions(SharedKeywords, total=False):
    """Every keyword of ExecAgent after its name, description and command."""

    output_schema: SchemaSource | None
    """What the answer must fit."""
    output_key: str | None
    """The state key that receives the answer."""
    changes_key: str | None
    """The state key that receives the changes, for `Changes.from_json`. It implies tracking."""
    route: Callable[[Result], Any] | None
    """Chooses the Workflow edge to take."""
    escalate: Callable[[Result], Any] | None
    """Says whether to end the enclosing LoopAgent."""
    mode: Literal["single_turn"] | None
    """Makes a parent LlmAgent call this agent as a tool, and not transfer to it."""
    disallow_transfer_to_parent: bool
    """False keeps the user's later turns with this agent after a transfer."""
    remember: bool
    """Whether later turns of an ADK session resume the CLI's own session."""
    keep_warm: Duration | None
    """Keep each ADK session's process for this many idle seconds, so that a turn starts at once."""
    max_warm: int
    """The most idle processes to keep. The one idle longest is ended first."""
    keep_paused: Duration
    """How long a process waits for a person's answer. A later answer starts a new one."""
    max_paused: int
    """The most processes that wait so. The one that has waited longest is ended first."""
    fill_prompt: bool
    """Whether `{key}` in the prompt is filled from state."""
    tools: Sequence[Callable[..., Any] | BaseTool | BaseToolset]
    """Functions, ADK tools and toolsets that the CLI may call."""
    before_tool_callback: Callbacks
    """Called before a lent tool, as on an LlmAgent."""
    after_tool_callback: Callbacks
    """Called after a lent tool, as on an LlmAgent."""
    on_tool_error_callback: Callbacks
    """Called when a lent tool raises, as on an LlmAgent."""

    before_agent_callback: BeforeAgentCallback | None
    """Called before the run. Content that it returns is the answer, and no CLI starts."""
    after_agent_callback: AfterAgentCallback | None
    """Called after the run."""
    sub_agents: list[BaseAgent]
    """The agents below this one in ADK's tree."""
    parent_agent: BaseAgent | None
    """The agent above this one, which ADK sets."""
    retry_config: RetryConfig | None
    """How a Workflow retries this node."""
    rerun_on_resume: bool
    """Whether a Workflow that resumes runs this node again. True for an agent that can pause."""
    wait_for_output: bool
    """Whether a Workflow waits for this node to give an output before it goes on."""
    state_schema: type[BaseModel] | None
    """The keys and types that this node may write to state."""
