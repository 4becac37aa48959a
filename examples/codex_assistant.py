"""An ExecAgent as a standalone command line.

    python examples/codex_assistant.py --input "What does this repository do?"

The command is run exactly as given, so it needs a git repository, as codex itself does.
"""

from adk_exec import ExecAgent
from adk_exec.launcher import launch

agent = ExecAgent(
    "CodexAssistant",
    "A codex-backed assistant",
    cmd=["codex", "exec", "--sandbox", "workspace-write"],
    prompt="Be brief.",
)

if __name__ == "__main__":
    launch(agent)
