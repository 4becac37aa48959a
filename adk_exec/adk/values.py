"""Checked values, as the plain JSON that ADK keeps in state and passes between nodes.

A value of a pydantic type is written with the keys that the type reads, so that it loads as the
same value again. A `serialization_alias` is not applied. If a serializer would lose or change a
field, the JSON is kept as the agent wrote it. A node's input may also use the fields' names, as
ADK's own nodes write them. A function node whose `node_input` has an aliased type needs
`populate_by_name=True` on that type, because ADK reads its input twice.

If a `before_agent_callback` answers in place of the run, its text is checked against the output
schema, saved under `output_key` and passed to the next node. What an `after_agent_callback` says is
one more message, and leaves `output_key` alone.
"""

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
    """Limit this block to `seconds`, and raise `error` for a value that does not fit."""
    try:
        async with asyncio.timeout(seconds or None):
            yield
    except strict_json.DocumentError as problem:
        raise error(f"{subject} {problem}") from None
    except TimeoutError:
        raise RunTimeoutError(f"checking {subject} timed out after {seconds:g} s") from None


def from_answer(schema: Schema, value: Any, text: str) -> Any:
    """Data that loads as this value again. `text` is the JSON that it was loaded from."""
    if schema.is_default_for("output"):
        return value["output"]
    data = schema.plain(value)
    if data is value or data == (written := strict_json.parse(text)):
        return data
    # The type's own data has the defaults, but a serializer may drop or change a field.
    try:
        round_trips = schema.load(strict_json.dump(data)) == value
    except strict_json.DocumentError:
        return written
    return data if round_trips or schema.load(text) != value else written


def from_callback(schema: Schema, message: str) -> Any:
    """Like `from_answer`, for the text that a callback gave in place of a run."""
    if schema.is_default_for("output"):
        return message
    text = inputs.from_message(message, schema)
    return from_answer(schema, schema.load(text), text)
