"""The demo's agent: an ordinary program that finds the most complex functions in Python files.

It knows nothing of ADK. It reads JSON from ADK_EXEC_INPUT and writes JSON to ADK_EXEC_OUTPUT,
which is all that adk-exec asks of a command.
"""

import ast
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BRANCHES = (
    ast.If,
    ast.IfExp,
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ExceptHandler,
    ast.match_case,
    ast.comprehension,
)


def measure(root: Path, file: str) -> Iterator[dict[str, Any]]:
    for node in ast.walk(ast.parse((root / file).read_bytes(), file)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield {
                "name": node.name,
                "location": f"{file}:{node.lineno}",
                "lines": (node.end_lineno or node.lineno) - node.lineno + 1,
                "branches": sum(isinstance(child, BRANCHES) for child in ast.walk(node)),
            }


def main() -> None:
    survey = json.loads(Path(os.environ["ADK_EXEC_INPUT"]).read_bytes())
    functions = [found for file in survey["files"] for found in measure(Path(survey["root"]), file)]
    functions.sort(key=lambda function: (function["branches"], function["lines"]), reverse=True)
    report = {
        "file_count": len(survey["files"]),
        "function_count": len(functions),
        "most_complex": functions[: survey["top"]],
    }
    Path(os.environ["ADK_EXEC_OUTPUT"]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
