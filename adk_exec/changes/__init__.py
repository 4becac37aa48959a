"""What runs did to the files of a git repository.

The functions load on first use, as every run imports this package and few need git.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .value import Changes
from .value import CloseResult as CloseResult

if TYPE_CHECKING:
    from .catalog import (
        ChangesSummary,
        PruneResult,
        afind_changes,
        alist_changes,
        aprune_changes,
        find_changes,
        list_changes,
        prune_changes,
    )

__all__ = [
    "Changes",
    "ChangesSummary",
    "PruneResult",
    "afind_changes",
    "alist_changes",
    "aprune_changes",
    "find_changes",
    "list_changes",
    "prune_changes",
]

if not TYPE_CHECKING:  # Or type checkers would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in __all__:
            return getattr(importlib.import_module(".catalog", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
