"""Schemas, the prompt, input.json and output.json, and validation."""

from .inputs import from_argument
from .schema import DEFAULT_INPUT, DEFAULT_OUTPUT, Schema
from .strict_json import Unfit, read, read_path

__all__ = [
    "DEFAULT_INPUT",
    "DEFAULT_OUTPUT",
    "Schema",
    "Unfit",
    "from_argument",
    "read",
    "read_path",
]
