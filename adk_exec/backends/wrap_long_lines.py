"""Copies of a task's files for read tools that lose the end of a long line.

Such a tool pages by line, so without a shell the rest is out of the model's reach. One long JSON
string is enough to meet the limit.
"""

from __future__ import annotations

from pathlib import Path

_MARK = "↩"
_WIDTH = 900  # A character can count twice in JavaScript, and the tightest limit is 2,000.


def with_wrapped_copies(prompt: str, folder: Path, longest_line: int) -> str:
    """Wrap each file that the prompt names and that needs it, and tell the model so."""
    named = [path for path in sorted(folder.rglob("*")) if path.is_file() and str(path) in prompt]
    copies = [str(_wrap(path)) for path in named if _has_long_line(path, longest_line)]
    if not copies:
        return prompt
    advice = (
        "Your read tool would cut lines short in the files above. Read these copies instead, "
        f"where a line that ends in {_MARK} goes on in the next with nothing between:"
    )
    return "\n".join([prompt.rstrip("\n"), "", "# Long lines", advice, *copies, ""])


def _has_long_line(path: Path, longest: int) -> bool:
    """False too for a file that is not UTF-8 text."""
    found = False
    try:
        with path.open(encoding="utf-8") as file:
            while piece := file.readline(longest + 1):
                if "\0" in piece:
                    return False
                found = found or len(piece.rstrip("\n").encode("utf-16-le")) > 2 * longest
    except UnicodeDecodeError:
        return False
    return found


def _wrap(path: Path) -> Path:
    copy = path.with_name(f"{path.name[:50]}.folded.txt")
    with path.open(encoding="utf-8") as source, copy.open("w", encoding="utf-8") as target:
        is_mid_line = False
        while piece := source.readline(_WIDTH):
            target.write(f"{_MARK}\n{piece}" if is_mid_line else piece)
            is_mid_line = not piece.endswith("\n")
    return copy
