"""Checked values, as the plain JSON that ADK keeps in state and passes between nodes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from ..contract import inputs, strict_json
from ..contract.schema import Schema
from ..errors import ExecError, RunTimeoutError


@contextlib.asynccontextmanager
async def validating(
    subject: str, error: type[ExecError], seconds: float | None
) -> AsyncIterator[None]:
    """Limit the validation in this block, and raise what does not fit as this error."""
    try:
        async with asyncio.timeout(seconds or None):
            yield
    except strict_json.DocumentError as problem:
        raise error(f"{subject} {problem}") from None
    except TimeoutError:
        raise RunTimeoutError(f"checking {subject} timed out after {seconds:g} s") from None


def of_answer(schema: Schema, value: Any, text: str) -> Any:
    """Data that loads as this value again. `text` is the JSON that it was loaded from."""
    if schema.is_default_for("output"):
        return value["output"]
    data = schema.plain(value)
    if data is value or data == (written := strict_json.parse(text)):
        return data
    # The type's own data has the defaults, but a serializer may drop or change a field.
    try:
        is_faithful = schema.load(strict_json.dump(data)) == value
    except strict_json.DocumentError:
        return written
    return data if is_faithful or schema.load(text) != value else written


def of_message(schema: Schema, said: str) -> Any:
    """The same for what a callback said in the agent's place. Raises DocumentError."""
    if schema.is_default_for("output"):
        return said
    text = inputs.from_message(said, schema)
    return of_answer(schema, schema.load(text), text)
