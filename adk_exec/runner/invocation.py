"""A typed task."""

from __future__ import annotations

import os
from typing import Any

from ..frozen import frozen


@frozen
class Invocation:
    """What is left as None comes from the runner's options.

    With neither `input` nor `input_json`, the run directory's input.json is the input.
    """

    run_dir: str | os.PathLike[str] | None = None
    system_prompt: str | None = None
    input: Any = None
    """Anything that can be written as JSON, pydantic models and dataclasses included."""
    input_schema: Any = None
    output_schema: Any = None
    input_json: str | None = None
    """The input as JSON text, which is passed on digit for digit."""
