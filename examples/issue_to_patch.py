"""From an issue to an applied patch: triage, a verified fix, a review, and your approval.

Run it in a git repository whose tests pytest runs, and type the issue. You can stop it at the
question, and answer another day by running the same command. Give each issue its own session:

python examples/issue_to_patch.py console --session-db sqlite:///$HOME/issues.db --session-id 42
"""

from google.adk import Workflow
from google.adk.events import RequestInput
from pydantic import BaseModel

from adk_exec import Changes, ConflictError, ExecAgent
from adk_exec.launcher import launch


class Verdict(BaseModel):
    go_on: bool
    reason: str


def judge(name: str, prompt: str) -> ExecAgent:
    return ExecAgent(
        name, "Judges", backend="claude", allow="read-only", workspace="fix", prompt=prompt,
        output_schema=Verdict, output_key=name, route=lambda result: result.output.go_on,
    )  # fmt: skip


triage = judge("triage", "Is this issue a bug here? If so, restate it in full, with its cause.")
review = judge("review", "Does this change fix the bug, and nothing else? The bug: {triage}")
fix = ExecAgent(
    "fix", "Fixes a bug", backend="codex", prompt="Fix this bug.", workspace="fix",
    verify="python -m pytest -q", protect="tests/**", changes_key="changes",
)  # fmt: skip


def show(changes: dict) -> str:
    return changes["diff"]


def ask(changes: dict, node_input: Verdict) -> RequestInput:
    return RequestInput(message=f"{changes['diff']}\n{node_input.reason}\nApply it? (yes/no)")


async def apply(changes: dict, node_input: str) -> str:
    later = f"To apply it later, run `adk-exec changes apply {changes['id']}`."
    if node_input.strip().lower() != "yes":
        return f"Not applied. {later}"
    try:
        return f"Applied to {', '.join(await Changes.from_json(changes).aapply()) or 'no file'}."
    except ConflictError as error:
        return f"Not applied, as you have edited {', '.join(error.files)} since. {later}"


edges = [("START", triage, {True: fix}), (fix, show, review, {True: ask}), (ask, apply)]
root_agent = Workflow(name="issue_to_patch", description="Fixes an issue", edges=edges)

if __name__ == "__main__":
    launch(root_agent)
