"""The user's GEMINI.md, which is the only text that gemini adds to its system prompt."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ...files import read_regular, write_atomically
from ..approvals import is_inside
from ..config_files import read_text

NAME = "GEMINI.md"
_START, _END = "<!-- For this run only -->", "<!-- End of what is for this run only -->"
_OURS = re.compile(rf"\n*{_START}.*?{_END}\n?", re.S)
_CODE_OR_IMPORT = re.compile(r"(`+).*?\1|(?<!\S)@([./A-Za-z]\S*)", re.S)
_DEEPEST_IMPORT = 5


def section(extra: str) -> str:
    """gemini replaces `@name` by a file, or by an error, except between backticks."""
    if re.search(r"(?<!\S)@[./A-Za-z]", extra):
        fence = "`" * (3 + max(map(len, re.findall("`+", extra)), default=0))
        extra = f"Follow these instructions:\n{fence}\n{extra}\n{fence}"
    return f"{_START}\n{extra}\n{_END}\n"


class Instructions:
    """One of the user's files as a private home must have it, and the way back from that."""

    def __init__(self, path: Path, extra: str | None) -> None:
        self.path, self._original = path, read_text(path)
        self._imports: list[tuple[str, str]] = []
        above = [path.parent, *path.parent.parents]
        self._root = next((folder for folder in above if (folder / ".git").exists()), path.parent)
        # Ours comes first, as a stray backtick of theirs could pair with one of ours.
        self._ours = section(extra) if extra else ""
        self.text = self._ours + self._expanded(self._original, path.parent, 0)

    @property
    def is_as_it_was(self) -> bool:
        return self.text == self._original

    def _expanded(self, text: str, folder: Path, depth: int) -> str:
        """gemini follows no link out of its home, so we make the imports that it would have."""

        def imported(found: re.Match[str]) -> str:
            name = found[2]
            if name and depth < _DEEPEST_IMPORT and is_inside(folder / name, self._root):
                with contextlib.suppress(OSError):
                    content = read_regular(folder / name).decode(errors="replace")
                    content = self._expanded(content, (folder / name).parent, depth + 1)
                    whole = f"<!-- From {name} -->\n{content}\n<!-- End of {name} -->"
                    self._imports += [(whole, found[0])] * (depth == 0)
                    return whole
            return found[0]

        return _CODE_OR_IMPORT.sub(imported, text)

    def keep_changes(self, copy: Path) -> None:
        """The agent writes there what it is told to remember."""
        if not copy.is_file() or (text := read_text(copy)) == self.text:
            return
        text = _OURS.sub("", text.replace(self._ours, ""))
        for whole, mention in self._imports:
            text = text.replace(whole, mention)
        if (current := read_text(self.path)) != self._original:  # Another has changed it too.
            known = {*self._original.splitlines(), *current.splitlines()}
            added = [line for line in text.splitlines() if line not in known]
            text = "\n".join([*current.splitlines(), *added, ""])
        mode = self.path.stat().st_mode & 0o777 if self.path.exists() else 0o666
        write_atomically(self.path.resolve(), text.encode(), mode)
