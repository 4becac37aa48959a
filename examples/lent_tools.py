"""A sandboxed CLI that calls a function of this program.

python examples/lent_tools.py --input "Fix what ticket 7 describes"
"""

from google.adk.tools import ToolContext

from adk_exec import ExecAgent
from adk_exec.launcher import launch

TICKETS = {7: "The date parser rejects 29 February."}


def read_ticket(number: int, tool_context: ToolContext) -> str:
    """Returns the text of a ticket."""
    tool_context.state["last_ticket"] = number
    return TICKETS.get(number, "There is no such ticket.")


agent = ExecAgent("Fixer", "Fixes what a ticket describes", backend="codex", tools=[read_ticket])

if __name__ == "__main__":
    launch(agent)
