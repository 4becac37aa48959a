"""A typed answer on each real CLI, beside ainvoke, with a model that takes 2 s a request."""

import json
import subprocess
from pathlib import Path

import rig

AINVOKE = str(rig.ROOT / ".peers/python/ainvoke/bin/ainvoke")  # The binary, with no wrapper.
ANSWER = {"output": "Hello, Ada!"}
# Without these, ainvoke's agent cannot write output.json.
ITS_FLAGS = {
    "codex": ["codex"],
    "claude": ["claude", "--extra-args=--permission-mode=acceptEdits"],
    "gemini": ["gemini", "--extra-args=--skip-trust", "--extra-args=--approval-mode=auto_edit"],
    "opencode": ["opencode"],
    "pi": ["exec", "pi", "--tty=false", "--extra-args=--print"],
}


def script(request: dict) -> dict:
    """Does what each prompt asks for: an answer, or reading one file and writing another."""
    if "output.json" not in request["user_text"]:
        return {"structured": ANSWER, "delay": 2}
    steps = [
        {"read": str(Path("input.json").absolute())},
        {"write": str(Path("output.json").absolute()), "content": json.dumps(ANSWER)},
        {"text": "Done."},
    ]
    return steps[len(request["tool_results"])] | {"delay": 2}


def measure(name: str) -> tuple[list[float], list[int]]:
    requests = [0, 0]
    with rig.world() as model:
        subprocess.run(["git", "init", "--quiet"], check=True)
        model.script = script

        def ask(side: int, *argv: str) -> None:
            before = len(model.requests)
            printed = rig.call(*argv, "--prompt=Greet them.", '--input={"input": "Ada"}')
            assert json.loads(printed) == ANSWER, printed
            requests[side] = len(model.requests) - before

        ours, theirs = (rig.ADK_EXEC, name), (AINVOKE, *ITS_FLAGS[name])
        return rig.medians(3, lambda: ask(0, *ours), lambda: ask(1, *theirs)), requests


def main() -> None:
    for name in rig.REAL_CLIS:
        (ours, theirs), requests = measure(name)
        figures = f"{ours:.1f} s against {theirs:.1f} s: {ours / theirs:.2f}"
        figures += f"; {requests[0]} request against {requests[1]}"
        most = 0.55 if name == "gemini" else 0.7
        holds = ours / theirs <= most and requests[0] == 1
        rig.report(f"Typed answer, {name}", figures, f"at most {most}; 1 request", holds)
