"""Any coding-agent CLI as a typed, dependable Google ADK agent.

Names load on first use, so that a program pays for ADK's import only if it uses ExecAgent.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import (
    AuthError,
    BillingError,
    BudgetError,
    CapacityError,
    ChangesError,
    ConfigError,
    ConflictError,
    ContextLimitError,
    CrashError,
    DatabaseError,
    ExecError,
    InputError,
    InvalidOutputError,
    LimitError,
    NoAnswerError,
    PermissionDeniedError,
    ProgramNotFoundError,
    QuotaError,
    RaceError,
    RefusalError,
    RunDirError,
    RunError,
    RunInterruptedError,
    RunTimeoutError,
    SchemaError,
    TruncatedError,
    VerificationError,
)

if TYPE_CHECKING:
    from .adk import ExecAgent, RaceAgent
    from .config import default_backend
    from .host import PermissionRequest, Tool
    from .options.functional import (
        with_extra_args,
        with_input_schema,
        with_output_schema,
        with_prompt,
        with_run_dir,
        with_stderr,
        with_stdout,
        with_timeout,
        with_use_tty,
    )
    from .options.keywords import RunOptions
    from .results import Attempt, Changes, Check, Denial, Result
    from .runner import AsyncLiveTurn, ExecRunner, Invocation, LiveTurn, Session
    from .runner.race import arace, race
    from .usage import Usage

__all__ = [
    "AsyncLiveTurn",
    "Attempt",
    "AuthError",
    "BillingError",
    "BudgetError",
    "CapacityError",
    "Changes",
    "ChangesError",
    "Check",
    "ConfigError",
    "ConflictError",
    "ContextLimitError",
    "CrashError",
    "DatabaseError",
    "Denial",
    "ExecAgent",
    "ExecError",
    "ExecRunner",
    "InputError",
    "InvalidOutputError",
    "Invocation",
    "LimitError",
    "LiveTurn",
    "NoAnswerError",
    "PermissionDeniedError",
    "PermissionRequest",
    "ProgramNotFoundError",
    "QuotaError",
    "RaceAgent",
    "RaceError",
    "RefusalError",
    "Result",
    "RunDirError",
    "RunError",
    "RunInterruptedError",
    "RunOptions",
    "RunTimeoutError",
    "SchemaError",
    "Session",
    "Tool",
    "TruncatedError",
    "Usage",
    "VerificationError",
    "arace",
    "default_backend",
    "race",
    "with_extra_args",
    "with_input_schema",
    "with_output_schema",
    "with_prompt",
    "with_run_dir",
    "with_stderr",
    "with_stdout",
    "with_timeout",
    "with_use_tty",
]

_LAZY_MODULES = (
    "results",
    "usage",
    "host",
    "options.functional",
    "config",
    "runner",
    "options.keywords",
    "adk",
)  # The cheapest first.

if not TYPE_CHECKING:  # Or type checkers would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        modules = ("runner.race",) if name in ("race", "arace") else _LAZY_MODULES
        for module in modules if name in __all__ else ():
            if found := getattr(importlib.import_module(f".{module}", __name__), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
