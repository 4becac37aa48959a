"""A follow-up turn on a kept process, beside `headless --session`, on an instant model."""

import rig

from adk_exec import ExecRunner

TARGETS = {"codex": 5, "claude": 5, "gemini": 20, "opencode": 20, "pi": 20}
# Named, because Headless pins models of its own.
MODELS = {"codex": "gpt-5.5", "claude": "claude-sonnet-5-6", "gemini": "gemini-2.5-flash"}


def measure(name: str) -> list[float]:
    model = MODELS.get(name, "mock/scripted")
    theirs = [rig.HEADLESS, name, "--model", model, "--session", "talk", "--prompt", "Go on"]
    if name == "claude":  # Headless withholds the key once claude has saved any settings.
        theirs = ["env", "CLAUDE_CODE_OAUTH_TOKEN=made-up", *theirs]
    with rig.world(), ExecRunner(backend=name, model=model, allow="yolo").session() as session:
        return rig.medians(7, lambda: session.run("Go on"), lambda: rig.call(*theirs))


def main() -> None:
    for name, target in TARGETS.items():
        ours, theirs = measure(name)
        figures = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms: {theirs / ours:.1f}x"
        rig.report(f"Follow-up turn, {name}", figures, f"{target}x faster", theirs / ours >= target)
