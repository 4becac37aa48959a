"""A read-only reviewer with a typed answer.

adk-exec launch examples/claude_reviewer.py --input "Review src/parser.py"
"""

from pydantic import BaseModel

from adk_exec import ExecAgent


class Review(BaseModel):
    approved: bool
    remarks: list[str]


agent = ExecAgent(
    "Reviewer",
    "Reviews code",
    backend="claude",
    allow="read-only",
    prompt="Review the code that the input names. Approve it only if it is correct.",
    output_schema=Review,
)
