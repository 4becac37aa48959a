"""A Workflow in which Codex writes and a read-only Claude reviews, until it approves.

python examples/write_and_review.py --input "Add a function that parses ISO dates"
"""

from google.adk import Context, Workflow
from pydantic import BaseModel

from adk_exec import ExecAgent
from adk_exec.launcher import launch

MOST_ROUNDS = 5


class Review(BaseModel):
    approved: bool
    remarks: list[str]


def note_task(ctx: Context, node_input: str) -> str:
    ctx.state.update({"task": node_input, "rounds": 0})
    return node_input


# Each round resumes the same Codex session, so the remarks are all that it needs.
writer = ExecAgent("Writer", "Writes the code", backend="codex")

reviewer = ExecAgent(
    "Reviewer",
    "Reviews the code",
    backend="claude",
    allow="read-only",
    prompt="The task was: {task}\nThe input is its author's report. Check the files themselves.",
    output_schema=Review,
    route=lambda result: "approved" if result.output.approved else "revise",
)


def ask_for_changes(ctx: Context, node_input: Review) -> str:
    ctx.state["rounds"] += 1
    if ctx.state["rounds"] == MOST_ROUNDS:
        raise RuntimeError(f"still not approved: {node_input.remarks}")
    return "A reviewer asks for these changes:\n" + "\n".join(node_input.remarks)


def report(ctx: Context) -> str:
    return f"Approved. Revisions: {ctx.state['rounds']}."


root_agent = Workflow(
    name="write_and_review",
    description="Writes code, and revises it until a reviewer approves",
    edges=[
        ("START", note_task, writer, reviewer),
        (reviewer, {"revise": ask_for_changes, "approved": report}),
        (ask_for_changes, writer),
    ],
)

if __name__ == "__main__":
    launch(root_agent)
