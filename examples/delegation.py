"""An LlmAgent that delegates to a typed ExecAgent.

    python examples/delegation.py --input "Is src/parser.py ready to merge?"

The LlmAgent needs GOOGLE_API_KEY, and claude must be logged in.
"""

from google.adk.agents import LlmAgent
from pydantic import BaseModel

from adk_exec import ExecAgent
from adk_exec.launcher import launch


class Request(BaseModel):
    path: str


class Review(BaseModel):
    approved: bool
    remarks: list[str]


reviewer = ExecAgent(
    "review_file",
    "Reviews one file of the repository",
    backend="claude",
    allow="read-only",
    prompt="Review the file that the input names.",
    input_schema=Request,
    output_schema=Review,
)

root_agent = LlmAgent(
    name="Lead",
    description="Answers questions about the repository",
    model="gemini-flash-latest",
    instruction="Have a file reviewed before you judge it.",
    tools=[reviewer.as_tool()],
)

if __name__ == "__main__":
    launch(root_agent)
