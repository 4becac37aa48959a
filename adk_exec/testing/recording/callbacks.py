"""The replies of the caller's own functions, in the form in which they are compared."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...backends import Turn
from ...contract import DocumentError, strict_json
from ...host import PermissionRequest
from ...options import Options


def returned(value: Any) -> dict[str, Any]:
    try:
        return {"returned": strict_json.parse(strict_json.dump(value))}
    except DocumentError as problem:  # The CLI is told of that as an error too.
        return raised(problem)


def raised(error: Exception) -> dict[str, Any]:
    return {"raised": f"{type(error).__name__}: {error}"}


async def is_approved(options: Options, request: PermissionRequest) -> bool:
    return await Turn("", options, Path(), Path(), {}).is_approved(request)
