"""Draws the README's picture, from a run of the real codex on a scripted model.

`make screenshot` runs it, with loopback as the only network.
"""

import html
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from adk_exec.testing import ScriptedModel

ROOT = Path(__file__).parents[1]
COMMANDS = [
    'adk-exec codex "2024 is a leap year. Fix dates.py." \\\n'
    '    --workspace fix --verify "python -m unittest tests" --protect tests.py',
    "adk-exec changes show | grep '^[-+] '",
    "adk-exec changes apply",
]
REPLIES = [
    {"shell": "sed -i 's/!= 0 and year/!= 0 or year/' dates.py"},
    {"text": "I fixed the rule for leap years."},
    {"shell": "sed -i 's/month + 1/month - 1/' dates.py"},
    {"text": "I fixed the rule for leap years. The tests showed that quarter() was wrong too."},
]
COLOURS = {
    ("$", " "): "#79c0ff",
    ("-", "adk-exec: FAILED"): "#ff7b72",
    ("+", "adk-exec: passed"): "#7ee787",
}


def transcript() -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ScriptedModel() as model:
        project = shutil.copytree(ROOT / "examples/demo/project", Path(folder, "dates"))
        (project / ".gitignore").write_text("__pycache__/\n")
        subprocess.run(["git", "init", "--quiet", project], check=True)
        path = [ROOT / ".clis/node_modules/.bin", Path(sys.executable).parent, os.environ["PATH"]]
        env = model.environment(Path(folder, "home"), os.pathsep.join(map(str, path)))
        model.reply(*REPLIES)
        for command in COMMANDS:
            shell = ["sh", "-c", f"exec </dev/null 2>&1; {command}"]
            printed = subprocess.check_output(shell, cwd=project, env=env, text=True)
            yield from f"$ {command}\n{printed}".splitlines()


def svg(lines: list[str]) -> Iterator[str]:
    size = f'width="{40 + 9 * max(map(len, lines))}" height="{30 + 22 * len(lines)}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="14">'
    yield f'<rect {size} rx="8" fill="#161b22"/>'
    for row, line in enumerate(lines):
        colour = next((c for starts, c in COLOURS.items() if line.startswith(starts)), "#e6edf3")
        text = html.escape(line).replace(" ", "&#160;")
        yield f'<text x="20" y="{32 + 22 * row}" fill="{colour}">{text}</text>'
    yield "</svg>\n"


if __name__ == "__main__":
    (ROOT / "docs/run.svg").write_text("\n".join(svg([*transcript()])))
