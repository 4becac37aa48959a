"""An item's task, from the batch's prompt template and the item's row."""

from __future__ import annotations

from ...runner import Invocation


def invocation(template: str | None, input_json: str) -> Invocation:
    return Invocation(input_json=input_json)
