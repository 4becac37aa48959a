"""An ADK workflow with an external program as a typed step. It needs no account.

    python examples/demo/pipeline.py [DIRECTORY]

Lists the most complex Python functions under DIRECTORY, by default in adk-exec's own source.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from google.adk import Workflow
from google.adk.runners import InMemoryRunner
from pydantic import BaseModel, Field

import adk_exec
from adk_exec import ExecAgent


class Survey(BaseModel):
    root: str
    files: list[str] = Field(min_length=1)
    top: int = Field(gt=0)


class Function(BaseModel):
    name: str
    location: str
    lines: int = Field(gt=0)
    branches: int = Field(ge=0)


class Report(BaseModel):
    file_count: int
    function_count: int
    most_complex: list[Function]


def find_files(node_input: str) -> Survey:
    root = Path(node_input)
    files = sorted(str(path.relative_to(root)) for path in root.rglob("*.py"))
    return Survey(root=str(root), files=files, top=8)


def print_table(node_input: Report) -> None:
    print(f"Measured {node_input.function_count} functions in {node_input.file_count} files.\n")
    print(f"{'branches':>8}  {'lines':>5}  {'function':<28}  location")
    for row in node_input.most_complex:
        print(f"{row.branches:>8}  {row.lines:>5}  {row.name:<28}  {row.location}")


async def main(source: Path) -> None:
    with tempfile.TemporaryDirectory() as run_dir:
        # To have a coding agent do this step, replace cmd with backend="claude" and a prompt.
        measure = ExecAgent(
            "Measure",
            "Finds the most complex functions in Python files",
            cmd=[sys.executable, str(Path(__file__).resolve().with_name("measure.py"))],
            input_schema=Survey,
            output_schema=Report,
            run_dir=run_dir,
        )
        workflow = Workflow(name="complexity", edges=[("START", find_files, measure, print_table)])

        print(
            "ADK workflow: find_files -> Measure (an ExecAgent running measure.py) -> print_table"
        )
        async with InMemoryRunner(node=workflow) as runner:
            await runner.run_debug(str(source.resolve()), quiet=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else Path(adk_exec.__file__).parent))
