"""The whole command around an instant fake codex, beside Headless."""

import json
import subprocess
import time
from pathlib import Path

import psutil
import rig

ANSWER = {"type": "agent_message", "id": "m", "text": '{"output": "Hi"}'}
TURN = [
    {"type": "thread.started", "thread_id": "0199a213-81c0-7800-8aa1-bbab2a035a53"},
    {"type": "item.completed", "item": ANSWER},
    {"type": "turn.completed", "usage": {"input_tokens": 100, "output_tokens": 20}},
]
PRINT_TURN = "printf '%s\\n' " + " ".join(f"'{json.dumps(record)}'" for record in TURN)
OWN_SCHEMA = '{"type": "object", "properties": {"output": {"type": "string", "minLength": 1}}}'

THEIRS = [rig.HEADLESS, "codex", "--prompt", "Go"]
TEXT = [rig.ADK_EXEC, "codex", "--prompt", "Go"]
MODES = {
    "text mode": (TEXT, 1.0),
    "typed mode": ([*TEXT, "--input", "Ada"], 1.3),
    "typed mode, own schema": ([*TEXT, "--input", "Ada", "--output-schema", OWN_SCHEMA], 1.3),
}


def megabytes(argv: list[str]) -> float:
    """Of the command and its helpers while the agent waits. Pages that they share count once."""
    rig.program("codex", f"cat >/dev/null; touch waiting; sleep 1; {PRINT_TURN}")
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as command:
        while not Path("waiting").exists():
            time.sleep(0.05)
        Path("waiting").unlink()
        root = psutil.Process(command.pid)
        tree = [root, *root.children(recursive=True)]
        own = [p for p in tree if p.name() not in ("codex", "sleep", "touch")]
        return sum(process.memory_full_info().pss for process in own) / 1e6


def main() -> None:
    with rig.world():
        memory = megabytes(TEXT), megabytes(THEIRS)
        rig.program("codex", f"cat >/dev/null; {PRINT_TURN}")
        commands = [THEIRS, *(argv for argv, _ in MODES.values())]
        theirs, *ours = rig.medians(25, *(lambda argv=argv: rig.call(*argv) for argv in commands))
    for (mode, (_, most)), seconds in zip(MODES.items(), ours, strict=True):
        figures = f"{seconds * 1000:.0f} ms against {theirs * 1000:.0f} ms: {seconds / theirs:.2f}"
        rig.report(f"Whole command, {mode}", figures, f"at most {most}", seconds / theirs <= most)
    figures = f"{memory[0]:.0f} MB against {memory[1]:.0f} MB: {memory[0] / memory[1]:.2f}"
    rig.report("Its memory, text mode", figures, "under 0.6", memory[0] / memory[1] < 0.6)
