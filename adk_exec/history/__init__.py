"""The record of every run: what was asked, what happened and what it cost.

The readers load on first use, as every run imports this package and few read from it.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .origin import Origin, asked_by

if TYPE_CHECKING:
    from .costs import CostTotal, atotal_costs, total_costs
    from .filters import Filters
    from .page import to_html, write_html
    from .queries import afind_run, afollow_run, alist_runs, find_run, follow_run, list_runs
    from .reading import Entry, RunRecord, RunSummary
    from .text import follow_text, to_text
    from .tui_turn import TuiTurn

__all__ = [
    "CostTotal",
    "Entry",
    "Filters",
    "Origin",
    "RunRecord",
    "RunSummary",
    "TuiTurn",
    "afind_run",
    "afollow_run",
    "alist_runs",
    "asked_by",
    "atotal_costs",
    "find_run",
    "follow_run",
    "follow_text",
    "list_runs",
    "to_html",
    "to_text",
    "total_costs",
    "write_html",
]

if not TYPE_CHECKING:  # Or type checkers would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        modules = ("tui_turn", "filters", "reading", "queries", "costs", "text", "page")
        for module in modules if name in __all__ else ():
            if found := getattr(importlib.import_module(f".{module}", __name__), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
