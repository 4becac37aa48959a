"""The folders in which gemini keeps each directory's sessions."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path

from ...protocols.json_lines import dict_at
from ..config_files import read_bytes, read_object, read_text

_OWNER = ".project_root"


def project_folder(folder: Path, root: Path) -> Path:
    """Where gemini looks for this directory's sessions. It adopts a folder by the mark in it."""
    listed = dict_at(read_object(folder / "projects.json"), "projects")
    if isinstance(name := listed.get(str(root)), str) and _claim(folder, name, root):
        return folder / "tmp" / name
    for mark in [*folder.glob(f"tmp/*/{_OWNER}"), *folder.glob(f"history/*/{_OWNER}")]:
        if read_text(mark).strip() == str(root) and _claim(folder, mark.parent.name, root):
            return folder / "tmp" / mark.parent.name
    stem = re.sub("[^a-z0-9]+", "-", root.name.lower()).strip("-") or "project"
    names = (f"{stem}-{number}" if number else stem for number in itertools.count())
    free = (name for name in names if name not in listed.values() and _claim(folder, name, root))
    return folder / "tmp" / next(free)


def _claim(folder: Path, name: str, root: Path) -> bool:
    """Whether that name is now this directory's."""
    if read_text(folder / "history" / name / _OWNER).strip() not in ("", str(root)):
        return False
    (mark := folder / "tmp" / name / _OWNER).parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), mark.open("xb") as file:
        file.write(bytes(root))
    return read_bytes(mark).strip() == bytes(root).strip()
