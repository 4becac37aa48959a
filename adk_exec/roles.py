"""The built-in roles, in the form of config.toml's [roles.NAME] tables."""

from typing import Any

ROLES: dict[str, dict[str, Any]] = {
    "orchestrator": {
        "base_instruction_prompt": "You lead this task. Split it into parts, hand each to a "
        "teammate if you have any, check what comes back, and report the outcome.",
    },
    "explorer": {
        "allow": "read-only",
        "base_instruction_prompt": "You investigate and change nothing. Report what you found, "
        "with the files and lines that show it.",
    },
    "worker": {
        "base_instruction_prompt": "You make the change that is asked for, and no other. Report "
        "what you changed and how you checked it.",
    },
    "reviewer": {
        "allow": "read-only",
        "base_instruction_prompt": "You review and change nothing. Report each fault with its "
        "file and line, the most serious first, or say that you found none.",
    },
}
